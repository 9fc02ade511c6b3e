"""Tunes one combination of a benchmark's parameters: surveys it, searches, and confirms the winners."""

import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path

from syncpoint.compare import noise, ratios
from syncpoint.compare.judgement import decide
from syncpoint.contract.tuning import DEFAULT_BUDGET_SECONDS, Tuning
from syncpoint.protocol.text import storable
from syncpoint.protocol.tuning import Check
from syncpoint.report import tuning as words
from syncpoint.report.units import share
from syncpoint.runner.job_context import JobContext, Measured, Side
from syncpoint.runner.process import preloads
from syncpoint.runner.tuning.answer import LEAST_OFFERED_GAIN, Answer
from syncpoint.runner.tuning.editor import Editor
from syncpoint.runner.tuning.processes import Processes, TrialError
from syncpoint.runner.tuning.trials import Trials
from syncpoint.tuning.changes import Facts, offered
from syncpoint.tuning.search import UNCHANGED, Combination, Search

# For the best so far, the trial, its check, and an earlier trial. Each may take this share of the memory.
_PROCESSES, _FULLEST_SHARE = 4, 0.24
# A confirmation has the first number of rounds, or the second if the ratio is below this, or up to the third.
_ROUNDS, _FEWEST_ROUNDS, _MOST_ROUNDS, _CLEAR_RATIO = 3, 2, 6, 0.75
# What a round's loops take, beside the start of its processes.
_ROUND_SECONDS = 2
_TIMEOUT_SHARE = 0.85
_NOTABLE_PERIODIC_SHARE = 0.02
_OUT_OF_TIME = "The budget ran out before all had been tried. Raise tune_budget, and the job's timeout."
_APART = "The trials did not fit in memory together, so they were timed in turn, and less precisely."
_PERIODIC = (
    "The gains are those of a step without periodic work, such as evaluation. That work is {} of the "
    "unchanged loop, and was neither timed nor checked."
)


class Tuner:
    def __init__(self, job: JobContext, side: Side, measured: Measured, started: float) -> None:
        """`started` is when the unchanged code's measurement began."""
        self._job, self._side, self._measured, self._started = job, side, measured, started
        self._benchmark, self._result = side.case.benchmark, measured.result
        self._result.tuning = self._tuning = Tuning()
        self._editor = Editor(side, job.device)
        self._last_moment = time.monotonic() + job.seconds_left / (job.total - job.done) * _TIMEOUT_SHARE
        self._end = min(started + (self._benchmark.tune_budget or DEFAULT_BUDGET_SECONDS), self._last_moment)

    def run(self, folder: Path) -> None:
        """Leaves its findings in the result's `tuning`, which it also reports after each trial."""
        job, side, imports = self._job, self._side, self._measured.observations.imports
        servers = job.servers(
            [side.env] * _PROCESSES, side.preload, preloads.common_imports(imports, imports)
        )
        processes = Processes(job, side, servers, self._editor)
        try:
            self._prepare(processes, folder)
        except TrialError as error:
            self._tuning.error = storable(f"Its results could not be recorded: {error.failure.message}")
        else:
            self._search_and_confirm()
        finally:
            processes.keep_only()
        self._tuning.finished, self._tuning.seconds = True, time.monotonic() - self._started

    def _prepare(self, processes: Processes, folder: Path) -> None:
        """Records the unchanged code's results, and finds the changes that could apply to it."""
        benchmark, result, editor, began = self._benchmark, self._result, self._editor, time.monotonic()
        by_optimizer = bool(result.script and result.script.step and result.script.step.optimizer_steps)
        check = Check(str(folder / "reference.pt"), benchmark.rtol, benchmark.atol, by_optimizer)
        self._job.say(f"{self._side.label}: recording its results")
        with processes.within(self._last_moment - began):
            process = processes.start(UNCHANGED, dataclasses.replace(check, is_reference=True))
            editor.survey = processes.check(process).survey or editor.survey
        # Otherwise it goes on to be timed beside the trials.
        if editor.survey.is_random:
            processes.end(process)
        facts = Facts(result, editor.survey, editor.program(UNCHANGED))
        editor.changes, self._tuning.not_tried = offered(facts, benchmark.tune_without)
        self._trials = Trials(processes, editor, check, time.monotonic() - began, self._before_trial)
        shares = self._measured.observations.memory_shares or {}
        self._trials.fit_together = max(shares.values(), default=0) < _FULLEST_SHARE
        self._search = Search(
            editor.changes, result.diagnosis.limited_by if result.diagnosis else None, self._trials
        )
        self._answer = Answer(editor, self._trials, self._search, self._started)

    def _search_and_confirm(self) -> None:
        trials, answer, notes = self._trials, self._answer, self._tuning.notes
        self._search.run()
        self._report()
        trials.find_own_errors()
        # One that is not confirmed can make way for another.
        while unconfirmed := [one for one in answer.winners() if one not in answer.confirmed]:
            self._confirm(unconfirmed)
            self._report()
        answer.fill(self._tuning)
        self._job.lost_gpu |= trials.lost_gpu
        notes += [] if self._search.is_complete else [_OUT_OF_TIME]
        notes += [] if trials.fit_together or not self._tuning.tried else [_APART]
        periodic = sum(work.share for work in self._result.script.periodic) if self._result.script else 0
        if periodic > _NOTABLE_PERIODIC_SHARE and self._tuning.best:
            notes.append(_PERIODIC.format(share(periodic)))

    def _before_trial(self, changes: Combination) -> float:
        """Reports the trials so far, and returns the seconds left, less what the confirmations will take."""
        self._report()
        best = f" (the best so far is {words.speed_up(offer.ratio)})" if (offer := self._tuning.best) else ""
        self._job.say(f"{self._side.label}: trying {self._titles(changes)}{best}")
        winners = self._answer.winners()
        starts = sum(self._trials.records[one].start_seconds for one in (UNCHANGED, *winners))
        reserved = _ROUNDS * (starts + _ROUND_SECONDS * len(winners)) if winners else 0
        return self._end - time.monotonic() - min(reserved, (self._end - self._started) / 2)

    def _confirm(self, winners: Sequence[Combination]) -> None:
        """They share each round's unchanged code. If one fails, the other is left unconfirmed."""
        answer, floor = self._answer, noise.interleaved(self._result)
        if not self._trials.fit_together:
            floor = noise.solo("wall", self._result) * 2**0.5
        pairs = {changes: list[ratios.Paired]() for changes in winners}
        for number in range(1, _MOST_ROUNDS + 1):
            began = time.monotonic()
            titles = ", and ".join(map(self._titles, pairs))
            self._job.say(f"{self._side.label}: confirming {titles}, round {number}")
            try:
                found = self._trials.fresh_round(list(pairs), backwards=number % 2 == 0)
            except TrialError as error:
                reason = f"It failed when it was run again: {error.failure.message}"
                answer.refuted |= dict.fromkeys([error.changes] if error.changes else pairs, reason)
                return
            next_end = 2 * time.monotonic() - began
            for changes, pair in zip(list(pairs), found, strict=True):
                pairs[changes].append(pair)
                ratio = ratios.of_pairs(pairs[changes], floor)
                verdict = decide(ratio.value, ratio.low, ratio.high, LEAST_OFFERED_GAIN).verdict
                has_enough = number >= (_FEWEST_ROUNDS if ratio.high < _CLEAR_RATIO else _ROUNDS)
                # Only the job's timeout cuts the necessary rounds short. The budget ends the further ones.
                is_last = number == _MOST_ROUNDS or next_end > (
                    self._end if has_enough else self._last_moment
                )
                if is_last or (has_enough and verdict != "unsure"):
                    del pairs[changes]
                    answer.confirmed[changes] = ratio
                    if verdict != "faster":
                        answer.refuted[changes] = "Fresh processes did not confirm a clear gain."
            if not pairs:
                return

    def _titles(self, changes: Combination) -> str:
        return words.titles(change.name for change in self._editor.chosen(changes))

    def _report(self) -> None:
        self._answer.fill(self._tuning)
        self._tuning.seconds = time.monotonic() - self._started
        self._job.observer.result(self._job.done, self._side.case, self._result, self._measured.artifacts)
