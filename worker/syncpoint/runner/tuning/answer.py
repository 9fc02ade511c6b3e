"""Chooses the winners from the search and its confirmations, and describes them and every trial."""

import math

from syncpoint.contract.tuning import Offer, Trial, Tuning
from syncpoint.protocol.text import storable
from syncpoint.runner.tuning.confirmation import LEAST_OFFERED_GAIN, Confirmation
from syncpoint.runner.tuning.editor import Editor
from syncpoint.runner.tuning.trials import Trials
from syncpoint.tuning.search import LEAST_GAIN, UNCHANGED, Combination, Search
from syncpoint.tuning.snippet import SnippetProgram

_UNCHECKED = "It is not the fastest, so its results were not checked."
_UNCONFIRMED = "Its gain is too small to offer, or was not confirmed."


class Answer:
    def __init__(self, editor: Editor, trials: Trials, search: Search, started: float) -> None:
        self._editor, self._trials, self._search, self._started = editor, trials, search, started
        self.confirmed: dict[Combination, Confirmation] = {}

    def winners(self) -> list[Combination]:
        """Returns the best at each precision, if it is clearly faster than its rival."""
        best = (self._search.best.get(lowers, UNCHANGED) for lowers in (False, True))
        return [one for one in best if not self._reason(one) and (one in self.confirmed or self._leads(one))]

    def rival(self, changes: Combination) -> Combination:
        """A lower precision gets no credit for what the same one gains, even if that is not confirmed."""
        same = self._search.best.get(False, UNCHANGED)
        record = self._trials.records[same]
        is_usable = not (record.failure or self._trials.verdict(same).problem) and (record.ratio or 1) < 1
        return same if is_usable and self._search.lowers(changes) else UNCHANGED

    def fill(self, tuning: Tuning) -> None:
        ended = [changes for changes, one in self._trials.records.items() if one.timed or one.failure]
        offers = {self._search.lowers(changes): self._offer(changes) for changes in self.winners()}
        tuning.tried = [self._trial(changes, bool(offers)) for changes in ended]
        tuning.keeps_precision, tuning.lowers_precision = offers.get(False), offers.get(True)

    def _leads(self, changes: Combination) -> bool:
        """Says whether it is worth confirming.

        It and its rival were timed at different moments. A host's drift then moves the ratios of code that
        the GPU limits, and the times of code that the host limits, so a lead in either counts.
        """
        pair = (changes, self.rival(changes))
        ratios = [self._trials.records[one].ratio or 1 for one in pair]
        times = [self._trials.seconds(one) or 0 for one in pair]
        return any(own * (1 + LEAST_OFFERED_GAIN) < other for own, other in (ratios, times))

    def _ratio(self, changes: Combination) -> float | None:
        found = self.confirmed.get(changes)
        return found.ratio().value if found else self._trials.records[changes].ratio

    def _reason(self, changes: Combination) -> str | None:
        record, confirmed = self._trials.records[changes], self.confirmed.get(changes)
        refuted = confirmed.problem if confirmed else None
        if reason := record.failure or self._trials.verdict(changes).problem or refuted:
            return storable(reason)
        if (self._ratio(changes) or 1) > 1 - LEAST_GAIN:
            return "It is no faster."
        return _UNCHECKED if record.differences is None else None

    def _trial(self, changes: Combination, has_an_offer: bool) -> Trial:
        reason = self._reason(changes) or (None if has_an_offer else _UNCONFIRMED)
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
            baseline, candidate, low, high, _ = found.ratio()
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
