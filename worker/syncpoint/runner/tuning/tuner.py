"""Tunes one combination of a benchmark's parameters: surveys it, searches, and confirms the winners."""

import dataclasses
import itertools
import math
import time
from pathlib import Path

from syncpoint.compare import noise, ratios
from syncpoint.compare.judgement import decide
from syncpoint.contract.spec import SuiteBenchmark
from syncpoint.contract.tuning import DEFAULT_BUDGET_SECONDS, Offer, Trial, Tuning
from syncpoint.protocol import requests
from syncpoint.protocol.text import storable
from syncpoint.protocol.tuning import Check, Edits, Survey
from syncpoint.report import tuning as words
from syncpoint.report.units import share
from syncpoint.runner.job_context import JobContext, Measured, Side
from syncpoint.runner.process import preloads
from syncpoint.runner.tuning.processes import Processes, TrialError
from syncpoint.runner.tuning.trials import Plan, Trials
from syncpoint.tuning import changes as candidates
from syncpoint.tuning.program import Program, ScriptProgram
from syncpoint.tuning.search import LEAST_GAIN, UNCHANGED, Combination, Search
from syncpoint.tuning.snippet import SnippetProgram

# The unchanged code, the best so far, the trial, and its check.
_SERVERS = 4
# An offer must be faster by this much, as must a lower precision than the same one.
_LEAST_OFFERED_GAIN = 0.05
# A confirmation has the first number of rounds, or the second if the gain is this large, or up to the third.
_ROUNDS, _FEWEST_ROUNDS, _MOST_ROUNDS, _CLEAR_RATIO = 3, 2, 6, 0.75
_ROUND_SECONDS = 2
_TIMEOUT_SHARE, _FULLEST_SHARE, _NOTABLE_PERIODIC_SHARE = 0.85, 0.24, 0.02
_OUT_OF_TIME = (
    "The budget ran out before everything had been tried. Raise tune_budget, and the job's timeout."
)
_APART = (
    "The trials did not fit in memory together, so they were timed one after the other, and less precisely."
)


class Tuner:
    def __init__(self, job: JobContext, side: Side, measured: Measured, started: float) -> None:
        """`started` is when the unchanged code's measurement began."""
        self._job, self._side, self._measured, self._started = job, side, measured, started
        self._benchmark, self._result = side.case.benchmark, measured.result
        self._result.tuning = self._tuning = Tuning()
        fair_share = job.seconds_left / (job.total - job.done) * _TIMEOUT_SHARE
        self._last_moment = time.monotonic() + fair_share
        self._end = min(started + (self._benchmark.tune_budget or DEFAULT_BUDGET_SECONDS), self._last_moment)
        self._survey = Survey()
        self._changes: dict[str, candidates.Change] = {}
        # What the confirmations measured, and why any combination is not offered after all.
        self._confirmed: dict[Combination, ratios.Ratio] = {}
        self._refuted: dict[Combination, str] = {}

    def run(self, folder: Path) -> None:
        """Leaves its findings in the result's `tuning`, which it also reports after each trial."""
        job, imports = self._job, self._measured.observations.imports
        servers = job.servers(
            [self._side.env] * _SERVERS, self._side.preload, preloads.common_imports(imports, imports)
        )
        processes = Processes(job, self._side, servers, self._task)
        try:
            self._search_and_confirm(processes, folder)
        finally:
            processes.keep_only()
        self._tuning.finished, self._tuning.seconds = True, time.monotonic() - self._started

    def _search_and_confirm(self, processes: Processes, folder: Path) -> None:
        benchmark, result, began = self._benchmark, self._result, time.monotonic()
        step = result.script and result.script.step
        check = Check(
            str(folder / "reference.pt"),
            False,
            None,
            benchmark.rtol,
            benchmark.atol,
            bool(step and step.optimizer_steps),
        )
        try:
            self._record_reference(processes, check)
        except TrialError as error:
            self._tuning.error = (
                f"The unchanged code failed when it was run again: {storable(error.failure.message)}"
            )
            return
        facts = candidates.Facts(result, self._survey, self._program(UNCHANGED))
        offered, self._tuning.not_tried = candidates.offered(facts, benchmark.tune_without)
        self._changes = {change.name: change for change in offered}
        plan = Plan(
            self._survey,
            check,
            self._changes,
            self._round_calls,
            self._seconds_for_trials,
            self._announce,
            self._report,
        )
        shares = self._measured.observations.memory_shares or {}
        fit_together = max(shares.values(), default=0) < _FULLEST_SHARE
        self._trials = Trials(processes, plan, time.monotonic() - began, fit_together)
        self._search = Search(
            offered, result.diagnosis.limited_by if result.diagnosis else None, self._trials
        )
        self._search.run()
        # One that is not confirmed can make way for another.
        while changes := next((one for one in self._winners() if one not in self._confirmed), None):
            self._confirm(changes)
            self._report()
        self._job.lost_gpu |= self._trials.lost_gpu
        self._describe()
        self._add_notes()

    def _record_reference(self, processes: Processes, check: Check) -> None:
        self._job.say(f"{self._side.label}: recording its results")
        with processes.within(self._last_moment - time.monotonic()):
            process = processes.start(UNCHANGED, dataclasses.replace(check, is_reference=True), 1)
            self._survey = processes.check(process).survey or Survey()
        # Otherwise it serves as the first trial's baseline.
        if self._survey.is_random:
            processes.end(process)

    def _program(self, changes: Combination) -> Program:
        benchmark, survey = self._benchmark, self._survey
        program = Program(survey, "the code that makes the model")
        if benchmark.script:
            program = ScriptProgram(survey, "")
        elif isinstance(benchmark, SuiteBenchmark):
            program = Program(survey, f"{benchmark.function}() in {benchmark.file}")
        elif not benchmark.model:
            code = (benchmark.setup, benchmark.stmt or "", self._side.case.params)
            program = SnippetProgram(survey, *code, self._result.device_type)
        for name in self._ordered(changes):
            self._changes[name].apply(program)
        return program

    def _task(self, changes: Combination, check: Check | None) -> requests.Trial:
        benchmark = self._side.benchmark(self._job.device)
        if not changes:
            return requests.Trial(benchmark, Edits(), check)
        if isinstance(program := self._program(changes), SnippetProgram):
            return requests.Trial(
                dataclasses.replace(benchmark, code=requests.Snippet(*program.texts())), Edits(), check
            )
        return requests.Trial(benchmark, program.edits(), check)

    def _round_calls(self, changes: Combination) -> int:
        given = [values.get("num_workers", 1) for _, values in self._program(changes).edits().arguments]
        return max([1, *given, *(made.arguments["num_workers"] for made in self._survey.loaders)])

    def _ordered(self, changes: Combination) -> list[str]:
        return [name for name in self._changes if name in changes]

    def _winners(self) -> list[Combination]:
        """Returns the best at each precision that is clearly faster than what comes before it."""
        winners, to_beat = [], 1.0
        for lowers in (False, True):
            changes = self._search.best.get(lowers) or self._first_gain(lowers)
            ratio = self._ratio(changes)
            if ratio and ratio < to_beat / (1 + _LEAST_OFFERED_GAIN) and changes not in self._refuted:
                winners.append(changes)
                to_beat = ratio
        return winners

    def _first_gain(self, lowers: bool) -> Combination:
        """A trial is reported before the search has taken note of it."""
        if lowers in self._search.best or self._search.has_ended:
            return UNCHANGED
        accepted = (one for one in self._trials.records if self._search.lowers(one) == lowers)
        return next((one for one in accepted if one and not self._reason(one)), UNCHANGED)

    def _seconds_for_trials(self) -> float:
        """Keeps back what the winners' confirmations will take."""
        records = self._trials.records
        rounds = sum(
            _ROUNDS
            * (
                records[one].start_seconds
                - records[one].compilation / 2
                + records[UNCHANGED].start_seconds
                + _ROUND_SECONDS
            )
            for one in self._winners()
        )
        return self._end - time.monotonic() - min(rounds, (self._end - self._started) / 2)

    def _confirm(self, changes: Combination) -> None:
        floor, pairs = noise.interleaved(self._result), list[ratios.Paired]()
        if not self._trials.fit_together:
            floor = noise.solo("wall", self._result) * 2**0.5
        for order in itertools.islice(itertools.cycle([(0, 1), (1, 0)]), _MOST_ROUNDS):
            began = time.monotonic()
            titles = words.titles(self._ordered(changes))
            self._job.say(f"{self._side.label}: confirming {titles}, round {len(pairs) + 1}")
            try:
                pairs.append(self._trials.fresh_round(changes, order))
            except TrialError as error:
                self._refuted[changes] = f"It failed when it was run again: {error.failure.message}"
                return
            ratio = ratios.of_pairs(pairs, floor)
            verdict = decide(ratio.value, ratio.low, ratio.high, _LEAST_OFFERED_GAIN).verdict
            has_enough = len(pairs) >= (_FEWEST_ROUNDS if ratio.high < _CLEAR_RATIO else _ROUNDS)
            # Only the job's timeout cuts the necessary rounds short. The budget ends the further ones.
            next_end = 2 * time.monotonic() - began
            if (has_enough and verdict != "unsure") or next_end > (
                self._end if has_enough else self._last_moment
            ):
                break
        self._confirmed[changes] = ratio
        if verdict != "faster":
            self._refuted[changes] = "Fresh processes did not confirm a clear gain."

    def _ratio(self, changes: Combination) -> float | None:
        found = self._confirmed.get(changes)
        return found.value if found else self._trials.records[changes].ratio

    def _announce(self, changes: Combination) -> None:
        best = f" (the best so far is {words.speed_up(offer.ratio)})" if (offer := self._tuning.best) else ""
        self._job.say(f"{self._side.label}: trying {words.titles(self._ordered(changes))}{best}")

    def _report(self) -> None:
        self._describe()
        self._job.observer.result(self._job.done, self._side.case, self._result, self._measured.artifacts)

    def _describe(self) -> None:
        tuning = self._tuning
        tuning.tried = [
            self._trial(changes) for changes, one in self._trials.records.items() if one.timed or one.failure
        ]
        offers = {self._search.lowers(changes): self._offer(changes) for changes in self._winners()}
        tuning.keeps_precision, tuning.lowers_precision = offers.get(False), offers.get(True)
        tuning.seconds = time.monotonic() - self._started

    def _reason(self, changes: Combination) -> str | None:
        record = self._trials.records[changes]
        if reason := record.failure or self._trials.verdict(changes).problem or self._refuted.get(changes):
            return storable(reason)
        if (self._ratio(changes) or 1) > 1 - LEAST_GAIN:
            return "It is no faster."
        return (
            "It is not the fastest, so its results were not checked." if record.differences is None else None
        )

    def _trial(self, changes: Combination) -> Trial:
        reason = self._reason(changes)
        return Trial(
            changes=self._ordered(changes),
            ratio=self._ratio(changes),
            accepted=not reason,
            reason=reason,
            errors=self._trials.verdict(changes).errors,
            seconds=self._trials.records[changes].ended - self._started,
        )

    def _offer(self, changes: Combination) -> Offer:
        trials, names, found = self._trials, self._ordered(changes), self._confirmed.get(changes)
        record, unchanged, verdict = (
            trials.records[changes],
            trials.records[UNCHANGED],
            trials.verdict(changes),
        )
        assert record.timed
        figures = {name: math.exp(getattr(record.timed, name)) for name in ("baseline", "candidate")}
        if found:
            figures = {name: getattr(found, name) for name in ("baseline", "candidate", "low", "high")}
        program, parts = self._program(changes), self._search.parts
        setup, stmt = program.texts() if isinstance(program, SnippetProgram) else (None, None)
        return Offer(
            changes=names,
            ratio=figures["candidate"] / figures["baseline"],
            **figures,
            precision=trials.precision(changes),
            parts={name: parts[changes, name] for name in names if (changes, name) in parts},
            errors=verdict.errors,
            caveats=[
                one for one in (verdict.unchecked, *(self._changes[name].risk for name in names)) if one
            ],
            memory=record.memory,
            baseline_memory=unchanged.memory,
            compilation=record.compilation if record.compilation > unchanged.compilation else 0,
            warm_up=record.warm_up_seconds,
            setup=setup,
            stmt=stmt,
            additions=[] if setup else program.additions(),
        )

    def _add_notes(self) -> None:
        notes, script = self._tuning.notes, self._result.script
        notes += [] if self._search.is_complete else [_OUT_OF_TIME]
        notes += [] if self._trials.fit_together or not self._changes else [_APART]
        periodic = sum(work.share for work in script.periodic) if script else 0
        if periodic > _NOTABLE_PERIODIC_SHARE and self._tuning.best:
            notes.append(
                f"The gains are those of a step without periodic work, such as evaluation. That work is "
                f"{share(periodic)} of the unchanged loop, and was neither timed nor checked."
            )
