"""Groups stalls by where they happen, and works out what each group costs."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from syncpoint.contract.diagnosis import WaitedFor
from syncpoint.diagnose import frames
from syncpoint.diagnose.stalls import advice, idle
from syncpoint.diagnose.stalls.detect import Stall, count
from syncpoint.protocol.trace import CLOCK_TOLERANCE, NANOSECOND, Line, ProfiledCall, total_nanoseconds
from syncpoint.report.units import seconds, share

# Shares of a call in a loop: for one stall, and for all the harmless ones together.
HARMLESS_SHARE = 0.03
_HARMLESS_TOTAL_SHARE = 0.06
_NOTABLY_SLOWER = 1.1

_StallsByCall = Mapping[ProfiledCall, list[Stall]]


class CallTimes(NamedTuple):
    """Seconds a call, from the timing, which no profiler slowed."""

    # `loop`, or `wall` if that is shorter or there is no `loop`.
    period: float
    is_of_loop: bool
    on_gpu: float
    host: float
    # For a script, `period` leaves out the work that only some steps have, and so is not its `loop`.
    is_of_step: bool = False

    @property
    def unit(self) -> str:
        return "step" if self.is_of_step else "call"

    def per_call(self, time: float) -> str:
        """Words a time and its share of a call, as in "8.48 ms a call (77%)"."""
        return f"{seconds(time)} a {self.unit} ({share(min(1, time / self.period))})"


@dataclass(eq=False)
class StallSite:
    """The stalls that one change of the code would remove. Its figures are for one call."""

    example: Stall
    fix: advice.Fix | None
    by_call: dict[ProfiledCall, list[Stall]] = field(default_factory=dict)
    count: float = 0
    wait: float = 0
    waited_for: list[WaitedFor] = field(default_factory=list)
    idle: float = 0
    # The idle time that would follow it if it were the only stall.
    idle_if_alone: float = 0
    pageable_copying: float = 0
    harmless: bool = False

    @property
    def saving(self) -> float:
        return self.idle + self.pageable_copying


def sites(
    isolated: _StallsByCall, typical: ProfiledCall, looped: _StallsByCall, times: CallTimes
) -> list[StallSite]:
    """Returns the most expensive first."""
    found: dict[Hashable, StallSite] = {}
    identities: dict[Hashable, tuple[Hashable, advice.Fix | None]] = {}

    def identify(stall: Stall) -> tuple[Hashable, advice.Fix | None]:
        # A call can have thousands of stalls that differ only in their times.
        facts = (stall.cause, stall.frame, stall.full_frame, stall.operators, stall.copy and stall.copy.name)
        if facts not in identities:
            identities[facts] = _identify(stall)
        return identities[facts]

    for profiled, stalls in isolated.items():
        for stall in stalls:
            key, fix = identify(stall)
            found.setdefault(key, StallSite(stall, fix)).by_call.setdefault(profiled, []).append(stall)
    awaited = cache(lambda profiled: awaited_work(profiled, isolated[profiled]))
    for site in found.values():
        # The figures are those of the call that the tables show, unless some calls lack the stall.
        calls = [typical] if len(site.by_call) == len(isolated) else list(isolated)
        own = {stall: profiled for profiled in calls for stall in site.by_call.get(profiled, [])}
        site.example = max(own, key=lambda stall: (bool(stall.full_frame), stall.end - stall.start))
        site.count = sum(count(site.by_call.get(profiled, [])) for profiled in calls) / len(calls)
        scale = NANOSECOND / len(calls)
        site.wait = sum(stall.end - stall.start for stall in own) * scale
        site.waited_for = longest_awaited([awaited(own[stall])[stall] for stall in own], scale)
        copies = [stall.copy for stall in own if stall.copy and "Pageable" in stall.copy.name]
        site.pageable_copying = total_nanoseconds(copies) * scale
    if found:
        loop = looped if any(looped.values()) else {typical: isolated[typical]}
        site_of = {
            stall: own_site
            for stalls in loop.values()
            for stall in stalls
            if (own_site := found.get(identify(stall)[0]))
        }
        _add_idle_times(list(found.values()), loop, site_of, times)
    return sorted(found.values(), key=lambda site: (-site.saving, -site.wait))


def awaited_work(profiled: ProfiledCall, stalls: Sequence[Stall]) -> dict[Stall, Counter[Line]]:
    """Returns, for each stall, the nanoseconds of it in which each line's work ran."""
    ends = [stall.end for stall in stalls]
    found = {stall: Counter[Line]() for stall in stalls}
    for op in profiled.work:
        index, line = bisect_left(ends, op.start), op.call.statement
        while line and index < len(stalls) and (stall := stalls[index]).start < op.end:
            index += 1
            # Work on another stream that outlasts the stall was not what it waited for.
            if op.end <= stall.end + CLOCK_TOLERANCE or stall.cause == "queue_full" or op is stall.copy:
                found[stall][line] += min(op.end, stall.end) - max(op.start, stall.start)
    return found


def longest_awaited(awaited: Sequence[Counter[Line]], scale: float) -> list[WaitedFor]:
    total = Counter[Line]()
    for one in awaited:
        total.update(one)
    return [
        WaitedFor(file=line.file, line=line.number, seconds=time * scale)
        for line, time in total.most_common()
        if time > 0
    ]


def _identify(stall: Stall) -> tuple[Hashable, advice.Fix | None]:
    """Returns the key of the stall's site, and its fix."""
    frame, fix = stall.full_frame or stall.frame, advice.fix_for(stall)
    if stall.hits_any_launch:
        return (stall.cause, stall.statement), fix
    library = frames.library_frame(frame)
    within = (library.file, library.function) if library and not library.file.startswith("torch/") else None
    path: Hashable = frame and frame.helper
    # In a repository each path to a line is a site of its own, since the gate may allow one and not another.
    if frame and frame.statement and frame.statement.file:
        path = tuple((one.file, one.line) for one in frame.stack if one.is_users)
    return (stall.cause, stall.blamed, path, within, fix or stall.operators[:1]), fix


def _add_idle_times(
    all_sites: list[StallSite], loop: _StallsByCall, site_of: Mapping[Stall, StallSite], times: CallTimes
) -> None:
    calls, stalls = list(loop), list(site_of)
    work = [op for profiled in calls for op in profiled.work]
    start, end = calls[0].start, calls[-1].end
    replay, host_scale = idle.Replay(work, stalls, start, end), 1.0
    spans, gaps = {stall: (stall.start, stall.end) for stall in stalls}, idle.starved(work, start)
    # Profiling slows the host, and a slower host waits less, so its stalls would seem too cheap.
    timed = times.period / NANOSECOND * len(calls)
    if end - start > timed * _NOTABLY_SLOWER:
        host_scale = replay.host_scale_for(timed)
        _, spans, gaps = replay.play(host_scale)
    caused = idle.idle_caused(spans, gaps)
    # The last call of a loop is there only to follow the one before.
    counted = calls[:-1] or calls
    for profiled in counted:
        for stall in loop[profiled]:
            if stall in site_of:
                site_of[stall].idle += caused[stall] * NANOSECOND / len(counted)
    # The stalls cannot cost more than the GPU was idle when it was timed.
    spare, observed = max(0.0, times.period - times.on_gpu), sum(site.idle for site in all_sites)
    scale = min(1.0, spare / observed) if observed else 1.0
    for site in all_sites:
        site.idle *= scale

    small = [site for site in all_sites if site.saving < HARMLESS_SHARE * times.period]
    if small and len(small) < len(all_sites):
        without_any = replay.play(host_scale, kept=()).nanoseconds
        for site in small:
            with_it = replay.play(host_scale, {one for one in stalls if site_of[one] is site}).nanoseconds
            site.idle_if_alone = min(observed, (with_it - without_any) * NANOSECOND / len(calls)) * scale
    total = 0.0
    for site in sorted(small, key=lambda site: site.saving):
        if site.idle_if_alone < HARMLESS_SHARE * times.period:
            total += site.saving
            site.harmless = total < _HARMLESS_TOTAL_SHARE * times.period
