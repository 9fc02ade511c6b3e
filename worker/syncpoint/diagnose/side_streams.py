"""Work on another stream that the call's own stream does not wait for."""

from collections.abc import Sequence

from syncpoint.contract.diagnosis import Finding, Line
from syncpoint.diagnose.observation import NANOSECOND, Run, duration, located
from syncpoint.report.units import line_or_call, seconds

# Consecutive kernels can overlap by a moment.
_OVERLAP_NANOSECONDS = 2_000


def findings(runs: Sequence[Run]) -> list[Finding]:
    """It is unjoined if it is still running when a kernel queued after the call has started."""
    unjoined: dict[Line | None, int] = {}
    for run in runs:
        if not run.fence:
            continue
        beside = [work for work in run.work if work.stream != run.fence.stream]
        late = {work.call.statement for work in beside if work.end > run.fence.start + _OVERLAP_NANOSECONDS}
        for line in late - unjoined.keys():
            unjoined[line] = duration(work for work in beside if work.call.statement == line)
    return [
        Finding(
            kind="side_stream",
            message=f"{line_or_call(line)} puts {seconds(time * NANOSECOND)} of work on "
            "another stream, and the call ends without waiting for it. Events on the current stream "
            "miss that work, and later code may read its results too early. wall and busy count it.",
            **located(line),
            fix="Before its results are used, call torch.cuda.current_stream().wait_stream(side).",
            risk="Later work no longer overlaps it. A prefetch that the next call joins is right as it is.",
        )
        for line, time in sorted(unjoined.items(), key=lambda item: -item[1])
    ]
