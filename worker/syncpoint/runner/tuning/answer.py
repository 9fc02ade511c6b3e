"""Chooses the winners from the search and its confirmations, and describes them and every trial."""

import math

from syncpoint.compare.ratios import Ratio
from syncpoint.contract.tuning import Offer, Trial, Tuning
from syncpoint.protocol.text import storable
from syncpoint.runner.tuning.editor import Editor
from syncpoint.runner.tuning.trials import Trials
from syncpoint.tuning.search import LEAST_GAIN, UNCHANGED, Combination, Search
from syncpoint.tuning.snippet import SnippetProgram

# An offer must be faster by this much, as must a lower precision than the same one.
LEAST_OFFERED_GAIN = 0.05
_UNCHECKED = "It is not the fastest, so its results were not checked."


class Answer:
    def __init__(self, editor: Editor, trials: Trials, search: Search, started: float) -> None:
        self._editor, self._trials, self._search, self._started = editor, trials, search, started
        # What the confirmations measured, and why any combination is not offered after all.
        self.confirmed: dict[Combination, Ratio] = {}
        self.refuted: dict[Combination, str] = {}

    def winners(self) -> list[Combination]:
        """Returns the best at each precision that is clearly faster than what comes before it."""
        winners, to_beat = [], 1.0
        for lowers in (False, True):
            changes = self._search.best.get(lowers, UNCHANGED)
            if (
                not self._reason(changes)
                and (ratio := self._ratio(changes) or 1) * (1 + LEAST_OFFERED_GAIN) < to_beat
            ):
                winners.append(changes)
                to_beat = ratio
        return winners

    def fill(self, tuning: Tuning) -> None:
        ended = [changes for changes, one in self._trials.records.items() if one.timed or one.failure]
        tuning.tried = list(map(self._trial, ended))
        offers = {self._search.lowers(changes): self._offer(changes) for changes in self.winners()}
        tuning.keeps_precision, tuning.lowers_precision = offers.get(False), offers.get(True)

    def _ratio(self, changes: Combination) -> float | None:
        found = self.confirmed.get(changes)
        return found.value if found else self._trials.records[changes].ratio

    def _reason(self, changes: Combination) -> str | None:
        record = self._trials.records[changes]
        if reason := record.failure or self._trials.verdict(changes).problem or self.refuted.get(changes):
            return storable(reason)
        if (self._ratio(changes) or 1) > 1 - LEAST_GAIN:
            return "It is no faster."
        return _UNCHECKED if record.differences is None else None

    def _trial(self, changes: Combination) -> Trial:
        reason = self._reason(changes)
        return Trial(
            changes=[change.name for change in self._editor.chosen(changes)],
            ratio=self._ratio(changes),
            accepted=not reason,
            reason=reason,
            errors=self._trials.verdict(changes).errors,
            seconds=self._trials.records[changes].ended - self._started,
        )

    def _offer(self, changes: Combination) -> Offer:
        record, unchanged = self._trials.records[changes], self._trials.records[UNCHANGED]
        assert record.timed
        baseline, candidate = math.exp(record.timed.baseline), math.exp(record.timed.candidate)
        low = high = None
        if found := self.confirmed.get(changes):
            baseline, candidate, low, high, _ = found
        chosen, program = self._editor.chosen(changes), self._editor.program(changes)
        setup, stmt = program.texts() if isinstance(program, SnippetProgram) else (None, None)
        verdict = self._trials.verdict(changes)
        return Offer(
            changes=[change.name for change in chosen],
            ratio=candidate / baseline,
            low=low,
            high=high,
            baseline=baseline,
            candidate=candidate,
            precision=self._trials.precision(changes),
            parts={name: part for (whole, name), part in self._search.parts.items() if whole == changes},
            errors=verdict.errors,
            caveats=list(
                filter(None, [verdict.unchecked, *program.caveats(), *(change.risk for change in chosen)])
            ),
            memory=record.memory,
            baseline_memory=unchanged.memory,
            compilation=record.compilation if record.compilation > unchanged.compilation else 0,
            warm_up=record.warm_up_seconds,
            setup=setup,
            stmt=stmt,
            additions=[] if setup else program.additions(),
        )
