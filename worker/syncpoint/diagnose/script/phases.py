"""Splits a step into data, upload, forward, backward, optimizer and the rest."""

import statistics
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import cast, get_args

from syncpoint.contract.script import PhaseName, PhaseTime
from syncpoint.diagnose.analysis import Analysis
from syncpoint.protocol.script import Step
from syncpoint.protocol.trace import NANOSECOND, SYNCHRONIZE, ApiCall, ProfiledCall, total_nanoseconds

_HOOKED = ("data", "restart", "forward", "backward", "optimizer", "other")


def split(ordinary: Sequence[Step], analysis: Analysis | None) -> list[PhaseTime]:
    """The hooks time all but the uploads, which only a profile shows. Those are taken out of the rest."""
    host = {name: statistics.fmean(getattr(step, name) for step in ordinary) for name in _HOOKED}
    host["data"] += host.pop("restart")
    gpu = defaultdict[str, float](float)
    if analysis:
        for phase, call in _with_phases(analysis.typical):
            gpu[phase] += total_nanoseconds(call.work) * NANOSECOND
        # In a loop, an upload that blocks also waits for the step before.
        calls = analysis.profile.looped[1:] or analysis.profile.isolated
        uploading = statistics.median(
            total_nanoseconds(call for phase, call in _with_phases(one) if phase == "upload") for one in calls
        )
        host["upload"] = min(host["other"], uploading * NANOSECOND)
        host["other"] -= host["upload"]
    return [
        PhaseTime(name=name, host=host[name], gpu=gpu[name] if analysis else None)
        for name in get_args(PhaseName)
        if name in host
    ]


def _with_phases(profiled: ProfiledCall) -> Iterator[tuple[PhaseName, ApiCall]]:
    starts, previous = [start for start, _ in profiled.phases], None
    for call in profiled.api_calls:
        position = bisect_right(starts, (call.start + call.end) // 2)
        phase = profiled.phases[position - 1][1] if position else "other"
        # torch makes a blocking copy as an asynchronous one, and then a synchronize on the same line.
        ends_upload = previous and SYNCHRONIZE.match(call.name) and call.frame is previous.frame
        is_upload = any(op.name.startswith("Memcpy HtoD") for op in call.work)
        if phase == "other" and (is_upload or ends_upload):
            phase = "upload"
        previous = call if is_upload else None
        yield cast(PhaseName, "data" if phase == "restart" else phase), call
