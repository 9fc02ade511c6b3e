"""Gathers a call's stalls by where they happen, and prices them."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from syncpoint.contract.diagnosis import Line, WaitedFor
from syncpoint.diagnose import fixes, frames, idle
from syncpoint.diagnose.observation import NANOSECOND, Place, Run, duration, located
from syncpoint.diagnose.replay import Replay
from syncpoint.diagnose.waits import Wait, count, waited_for

# Of a call in a loop: for one stall, and for all the harmless ones together.
HARMLESS_SHARE = 0.03
_HARMLESS_TOTAL_SHARE = 0.06
_NOTABLY_SLOWER = 1.1


@dataclass(frozen=True)
class Pace:
    """From the timing, which no observation slowed. Seconds a call."""

    period: float
    is_of_loop: bool
    on_gpu: float
    host: float


@dataclass(eq=False)
class Site:
    """The stalls that one change of the code would remove."""

    example: Wait
    fix: fixes.Fix | None
    by_run: dict[Run, list[Wait]] = field(default_factory=dict)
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
    alone: Mapping[Run, list[Wait]], shown: Run, looped: Mapping[Run, list[Wait]], pace: Pace
) -> list[Site]:
    """The costliest first."""
    found: dict[Hashable, Site] = {}
    identify = _Identities()
    for run, waits in alone.items():
        for wait in waits:
            key, fix = identify(wait)
            site = found.setdefault(key, Site(wait, fix))
            site.by_run.setdefault(run, []).append(wait)
    blame = cache(lambda run: waited_for(run, alone[run]))
    for site in found.values():
        # The figures are those of the call that the tables show, unless the stall is missing from some.
        runs = [shown] if len(site.by_run) == len(alone) else list(alone)
        own = [(run, wait) for run in runs for wait in site.by_run.get(run, [])]
        site.example = max(
            (wait for _, wait in own), key=lambda wait: (bool(wait.full_place), wait.end - wait.start)
        )
        site.count = sum(count(site.by_run.get(run, [])) for run in runs) / len(runs)
        scale = NANOSECOND / len(runs)
        site.wait = sum(wait.end - wait.start for _, wait in own) * scale
        site.waited_for = longest_waited([blame(run)[wait] for run, wait in own], scale)
        copies = [wait.copy for _, wait in own if wait.copy and "Pageable" in wait.copy.name]
        site.pageable_copying = duration(copies) * scale
    if found:
        runs_for_price = looped if any(looped.values()) else {shown: alone[shown]}
        site_of = {wait: found.get(identify(wait)[0]) for waits in runs_for_price.values() for wait in waits}
        _price(list(found.values()), runs_for_price, site_of, pace)
    return sorted(found.values(), key=lambda site: (-site.saving, -site.wait))


def longest_waited(blames: Sequence[Mapping[Line, int]], scale: float) -> list[WaitedFor]:
    total = Counter[Line]()
    for blame in blames:
        total.update(blame)
    return [
        WaitedFor(**located(line), seconds=time * scale) for line, time in total.most_common() if time > 0
    ]


class _Identities:
    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[Hashable, fixes.Fix | None]] = {}

    def __call__(self, wait: Wait) -> tuple[Hashable, fixes.Fix | None]:
        circumstances = (
            wait.cause,
            wait.place,
            wait.full_place,
            wait.operators,
            wait.copy and wait.copy.name,
        )
        if circumstances not in self._known:
            self._known[circumstances] = self._identify(wait)
        return self._known[circumstances]

    @staticmethod
    def _identify(wait: Wait) -> tuple[Hashable, fixes.Fix | None]:
        place = wait.full_place or wait.place
        fix = fixes.for_stall(
            wait, [f"{frame.file}:{frame.function}" for frame in frames.library_frames(place)]
        )
        if wait.is_of_any_launch:
            return (wait.cause, wait.statement), fix
        frame = frames.library_frame(place)
        within = (frame.file, frame.function) if frame and not frame.file.startswith("torch/") else None
        return (wait.cause, wait.blamed, place and _way_to(place), within, fix or wait.operators[:1]), fix


def _way_to(place: Place) -> Hashable:
    """In a repository each way to a line stands apart, since the gate may allow one and not another."""
    if place.statement and place.statement.file:
        return tuple((one.file, one.line) for one in place.stack if one.is_users)
    return place.helper


def _price(
    all_sites: list[Site], runs: Mapping[Run, list[Wait]], site_of: Mapping[Wait, Site | None], pace: Pace
) -> None:
    ordered = list(runs)
    work = [op for run in ordered for op in run.work]
    waits = [wait for run in ordered for wait in runs[run] if site_of[wait]]
    start, end = ordered[0].start, ordered[-1].end
    replay, host_scale = Replay(work, waits, start, end), 1.0
    spans, gaps = {wait: (wait.start, wait.end) for wait in waits}, idle.starved(work, start)
    # Observing slows the host, and a slower host waits less, so its stalls would seem too cheap.
    timed = pace.period / NANOSECOND * len(ordered)
    if end - start > timed * _NOTABLY_SLOWER:
        host_scale = replay.host_scale_for(timed)
        _, spans, gaps = replay.play(host_scale)
    caused = idle.idle_caused(spans, gaps)
    # The last call of a loop is there only to follow the one before.
    priced = ordered[:-1] or ordered
    for run in priced:
        for wait in runs[run]:
            if site := site_of[wait]:
                site.idle += caused[wait] * NANOSECOND / len(priced)
    # No stalls can cost more than the GPU was idle when it was timed.
    spare, observed = max(0.0, pace.period - pace.on_gpu), sum(site.idle for site in all_sites)
    scale = min(1.0, spare / observed) if observed else 1.0
    for site in all_sites:
        site.idle *= scale

    small = [site for site in all_sites if site.saving < HARMLESS_SHARE * pace.period]
    if small and len(small) < len(all_sites):
        without_any = replay.play(host_scale, kept=()).nanoseconds
        for site in small:
            with_it = replay.play(host_scale, {wait for wait in waits if site_of[wait] is site}).nanoseconds
            site.idle_if_alone = min(observed, (with_it - without_any) * NANOSECOND / len(ordered)) * scale
    total = 0.0
    for site in sorted(small, key=lambda site: site.saving):
        if site.idle_if_alone < HARMLESS_SHARE * pace.period:
            total += site.saving
            site.harmless = total < _HARMLESS_TOTAL_SHARE * pace.period
