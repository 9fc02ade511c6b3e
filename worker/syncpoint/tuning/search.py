"""Chooses the combinations to try, and keeps the best at the same precision and the best at a lower one.

Changes often pay only together: in bfloat16 a step becomes launch-bound, and only then does a CUDA graph
help. So the search starts from everything that is likely to help, and then takes away what does not.
"""

import contextlib
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Protocol

from syncpoint.tuning.changes import Change

Combination = frozenset[str]
UNCHANGED = Combination()
# A change must take this much off a call, or it adds nothing.
LEAST_GAIN = 0.03
# A lower precision is given up if a call takes less than this share of the time without it.
_HARMFUL_RATIO = 0.6
# A call that takes this many times its kernels gains nothing from faster ones.
_IDLE_GPU_RATIO = 2


class OutOfTimeError(Exception):
    """The budget has no room for a further trial."""


class Trials(Protocol):
    def ratio(self, changes: Combination, reference: Combination) -> float | None:
        """Returns its time over the reference's, or None if it failed or changed the results."""

    def seconds(self, changes: Combination) -> float | None:
        """Returns what a call takes, if it has been timed."""

    def keeps_results(self, changes: Combination) -> bool:
        """May take a further process, so it is asked only of one that would become the best."""


class Search:
    def __init__(
        self, changes: Sequence[Change], limited_by: str | None, busy: float | None, trials: Trials
    ) -> None:
        """`busy` is how long the unchanged code's kernels run, if that is known."""
        self._busy = busy or math.inf
        self._changes, self._trials = {change.name: change for change in changes}, trials
        self.limit = "gpu" if limited_by in ("gpu", None) else "host"
        # By whether it lowers the precision. Until it is pruned, one may be slower than the unchanged code.
        self.best: dict[bool, Combination] = {}
        # By combination and change: the time without it, over the time with it.
        self.parts: dict[tuple[Combination, str], float] = {}
        self._banned, self._proven = set[str](), set[str]()
        self._tried = {UNCHANGED}
        # One that kept the results and gained nothing. It may once compiling has taken the host away.
        self._idle_precision: str | None = None
        self.is_complete = False

    def run(self) -> None:
        with contextlib.suppress(OutOfTimeError):
            self._start()
            order = (True, False) if self.limit == "gpu" else (False, True)
            self._refine(order)
            uncompiled = dict(self.best)
            for name, lowers in itertools.product(self._named("slow"), order):
                self._add_each(lowers, [name])
            # If compiling has moved the limit, a change that was idle may now pay, and another no longer.
            if self.best != uncompiled:
                self._refine(order)
            self.is_complete = True

    def lowers(self, changes: Combination) -> bool:
        return any(self._changes[name].precision for name in changes)

    def _start(self) -> None:
        likely = self._named("likely")
        kept = [name for name in likely if not self._changes[name].precision]
        lowering = [name for name in likely if name not in kept]
        # The first trial goes for what the diagnosis blames, so that a gain shows early.
        if self.limit == "gpu" and lowering:
            self._try_as_many_as_work([*kept, lowering[0]])
        self._try_as_many_as_work(kept)
        for name in lowering:
            if not any(self._are_rivals(name, other) for other in self._proven):
                self._try_as_many_as_work([*kept, name])

    def _refine(self, order: Sequence[bool]) -> None:
        for lowers in order:
            # One that is added and then dropped gained by chance, and may have been in a later one's way.
            for _ in range(2):
                before = self.best.get(lowers, UNCHANGED)
                self._add_each(lowers, self._named("likely", "possible"))
                added = self.best.get(lowers, UNCHANGED) - before
                self._prune(lowers)
                if added <= self.best.get(lowers, added):
                    break
        for name, lowers in itertools.product(self._named("costly"), order):
            self._add_last(lowers, name)

    def _try_as_many_as_work(self, names: Iterable[str]) -> None:
        """Drops the most suspect change until the rest works. The last one dropped was then at fault."""
        left, dropped = self._valid(Combination(names) - self._banned), None
        while left and not self._consider(left):
            # A lower precision comes early, and then those that are applied last, which change the most.
            order = list(self._changes)
            dropped = max(
                left,
                key=lambda name: (
                    name not in self._proven,
                    self._changes[name].may_fail,
                    bool(self._changes[name].precision),
                    order.index(name),
                ),
            )
            left = self._valid(left - {dropped})
        if dropped:
            self._banned.add(dropped)

    def _add_each(self, lowers: bool, names: Iterable[str]) -> None:
        for name in names:
            best = self.best.get(lowers, self.best.get(False, UNCHANGED))
            if lowers and lowers not in self.best and self._changes[name].stage == "slow":
                best |= {self._idle_precision} if self._idle_precision else set()
            if self._is_in_vain(self._changes[name], best):
                continue
            changes = self._valid({name, *(one for one in best if not self._are_rivals(name, one))})
            is_new = name in changes and name not in self._banned and changes not in self._tried
            if is_new and self.lowers(changes) == lowers and not self._consider(changes) and not lowers:
                self._banned.add(name)

    def _add_last(self, lowers: bool, name: str) -> None:
        """The others' parts stand, since each trial without one of them would pay for this change again."""
        before = self.best.get(lowers)
        self._add_each(lowers, [name])
        if before and (after := self.best[lowers]) != before:
            self.parts |= {(after, one): self.parts[before, one] for one in before}
        self._prune(lowers)

    def _is_in_vain(self, change: Change, best: Combination) -> bool:
        """Compiling also shortens the host's part."""
        is_idle = (self._trials.seconds(best) or 0) > _IDLE_GPU_RATIO * self._busy
        return is_idle and change.helps == "gpu" and change.stage != "slow"

    def _prune(self, lowers: bool) -> None:
        """Drops each change that adds nothing, and notes the part of each that does."""
        kept: dict[str, float] = {}
        while (best := self.best.get(lowers)) and (
            unknown := [name for name in self._changes if name in best and (best, name) not in self.parts]
        ):
            # If the lower precision adds nothing, the rest need not be looked at.
            name = max(unknown, key=lambda name: bool(self._changes[name].precision))
            without = self._valid(best - {name})
            self._tried.add(without)
            ratio = self._trials.ratio(without, best)
            if ratio and ratio < 1 + LEAST_GAIN and self._trials.keeps_results(without):
                del self.best[lowers]
                if self.lowers(without) == lowers:
                    self.best[lowers] = without
                    # The others' parts stand, unless this one was doing harm.
                    if ratio > 1 - LEAST_GAIN:
                        self.parts |= {(without, one): part for one, part in kept.items()}
                    else:
                        kept = {}
                else:
                    self._idle_precision = name if ratio > _HARMFUL_RATIO else None
                    self._consider(without)
            else:
                # 0 stands for one that the others do not work without.
                self.parts[best, name] = kept[name] = ratio or 0

    def _consider(self, changes: Combination) -> bool:
        """Makes it the best of its kind if it is. Returns False if it fails or changes the results."""
        lowers = self.lowers(changes)
        best = self.best.get(lowers)
        if changes == best:
            return True
        self._tried.add(changes)
        if not (ratio := self._trials.ratio(changes, best or UNCHANGED)):
            return False
        if best is None or ratio < 1 - LEAST_GAIN:
            if not self._trials.keeps_results(changes):
                return False
            self.best[lowers] = changes
            self._proven |= changes
        return True

    def _named(self, *stages: str) -> list[str]:
        """Returns first those that shorten what limits the call."""
        chosen = [change for change in self._changes.values() if change.stage in stages]
        return [change.name for change in sorted(chosen, key=lambda change: change.helps != self.limit)]

    def _are_rivals(self, name: str, other: str) -> bool:
        return name != other and bool(set(self._changes[name].groups) & set(self._changes[other].groups))

    def _valid(self, names: Iterable[str]) -> Combination:
        given = Combination(names)
        needs = {name: self._changes[name].needs_any for name in given}
        return Combination(name for name in given if not needs[name] or given & set(needs[name]))
