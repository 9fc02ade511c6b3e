"""Tunes one combination of a benchmark's parameters: surveys it, searches, and confirms the winners."""

import dataclasses
import time
from collections.abc import Sequence
from pathlib import Path

from syncpoint.compare import noise
from syncpoint.contract.tuning import DEFAULT_BUDGET_SECONDS, Tuning
from syncpoint.protocol.text import storable
from syncpoint.protocol.tuning import Check
from syncpoint.report import tuning as words
from syncpoint.report.units import share
from syncpoint.runner.job_context import JobContext, Measured, Side
from syncpoint.runner.process import preloads
from syncpoint.runner.tuning.answer import Answer
from syncpoint.runner.tuning.confirmation import USUAL_ROUNDS, Confirmation
from syncpoint.runner.tuning.editor import Editor
from syncpoint.runner.tuning.processes import Processes, TrialError
from syncpoint.runner.tuning.trials import Trials
from syncpoint.tuning.changes import Facts, offered
from syncpoint.tuning.search import UNCHANGED, Combination, Search

# For the best so far, the trial, its check, and an earlier trial. Each may take this share of the memory.
_PROCESSES, _FULLEST_SHARE = 4, 0.24
# What a round's loops take, beside the start of its processes.
_ROUND_SECONDS = 2
_TIMEOUT_SHARE = 0.85
_NOTABLE_PERIODIC_SHARE = 0.02
_OUT_OF_TIME = (
    "The budget ran out before all had been tried. Raise --budget, or a job's tune_budget and timeout."
)
_APART = "The trials did not fit in memory together, so they were timed in turn, and less precisely."
_HOST_SPEED = (
    "The unchanged code is limited by the CPU, and the CUDA graph by the GPU. So with a faster or a less "
    "busy CPU the speed-up is smaller, while the new time stays the same."
)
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
            [side.runtime] * _PROCESSES, side.preload, preloads.common_imports(imports, imports)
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
        limited_by, busy = (
            result.diagnosis.limited_by if result.diagnosis else None,
            result.metrics.get("busy"),
        )
        self._search = Search(editor.changes, limited_by, busy.median if busy else None, self._trials)
        self._answer = Answer(editor, self._trials, self._search, self._started)

    def _search_and_confirm(self) -> None:
        trials, answer, notes = self._trials, self._answer, self._tuning.notes
        self._search.run()
        self._report()
        trials.find_own_errors()
        # One that fails can make way for another.
        while unconfirmed := [one for one in answer.winners() if one not in answer.confirmed]:
            self._confirm(unconfirmed)
            self._report()
        answer.fill(self._tuning)
        self._job.lost_gpu |= trials.lost_gpu
        notes += [] if self._search.is_complete else [_OUT_OF_TIME]
        notes += [] if trials.fit_together or not self._tuning.tried else [_APART]
        if self._search.limit == "host" and any("cuda_graph" in one for one in answer.winners()):
            notes.append(_HOST_SPEED)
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
        reserved = USUAL_ROUNDS * (starts + _ROUND_SECONDS * len(winners)) if winners else 0
        return self._end - time.monotonic() - min(reserved, (self._end - self._started) / 2)

    def _confirm(self, winners: Sequence[Combination]) -> None:
        """They share their rounds. If one fails, the other is left to be confirmed anew."""
        trials, floor = self._trials, noise.interleaved(self._result)
        if not trials.fit_together:
            floor = noise.solo("wall", self._result) * 2**0.5
        running, number = [Confirmation(one, self._answer.rival(one), floor) for one in winners], 0
        while running:
            began, number = time.monotonic(), number + 1
            self._job.say(f"{self._side.label}: confirming the best in fresh processes, round {number}")
            sides = list(dict.fromkeys(side for one in running for side in one.sides))
            try:
                times = trials.fresh_round(sides, backwards=number % 2 == 0)
            except TrialError as error:
                for changes in [error.changes] if error.changes else sides[1:]:
                    trials.records[
                        changes
                    ].failure = f"It failed when it was run again: {error.failure.message}"
                return
            next_end = 2 * time.monotonic() - began
            for one in list(running):
                one.add_round(times)
                # Only the job's timeout cuts the necessary rounds short. The budget ends the further ones.
                if one.is_settled or next_end > (self._end if one.has_enough else self._last_moment):
                    running.remove(one)
                    self._answer.confirmed[one.changes] = one

    def _titles(self, changes: Combination) -> str:
        return words.titles(change.name for change in self._editor.chosen(changes))

    def _report(self) -> None:
        self._answer.fill(self._tuning)
        self._tuning.seconds = time.monotonic() - self._started
        self._job.observer.result(self._job.done, self._side.case, self._result, self._measured.artifacts)
