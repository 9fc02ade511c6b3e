"""Measures a candidate and its baseline, and runs more rounds until the verdict is clear or time is up."""

import dataclasses
import time
from collections import Counter
from collections.abc import Sequence

from syncpoint.compare.judgement import MOST_PROCESSES, Judgement, NextRound
from syncpoint.compare.measurements import Measurements
from syncpoint.contract.benchmark import Case
from syncpoint.contract.comparison import Comparison, Method
from syncpoint.contract.result import Note
from syncpoint.contract.spec import JobSpec
from syncpoint.protocol.requests import Preload
from syncpoint.protocol.text import storable
from syncpoint.runner.job_context import BASELINE, CANDIDATE, JobContext, Measured, Side
from syncpoint.runner.kinds.benchmark import measure_one
from syncpoint.runner.kinds.ranking import rank_one
from syncpoint.runner.output_check import OutputChecker, are_comparable
from syncpoint.runner.process import preloads
from syncpoint.runner.process.server import ForkServerError
from syncpoint.runner.rounds import (
    HANG_RATIO,
    TIME_MARGIN,
    RoundError,
    Rounds,
    lack_of_steps,
    overfull_memory,
)

# The default budget is the larger of these seconds and this multiple of the first two processes' time.
_BUDGET_SECONDS, _BUDGET_RATIO = 30, 4
_NOT_INTERLEAVED = "so wall was taken one after the other, and its interval is wider."
_NO_TIME = "The job's timeout left too little time to finish this comparison."
_WITHOUT_BUSY = 'To gate without it, set its threshold to "off".'


def run(job: JobContext, spec: JobSpec) -> None:
    job.total = len(cases := spec.cases())
    for case in cases:
        run_case(job, case)


def run_case(job: JobContext, case: Case) -> None:
    """Ranks, compares or only measures the case, as its `against` asks."""
    if case.baselines:
        rank_one(job, case)
    elif case.baseline:
        candidate = Side(case, extensions=job.folder / "head")
        compare_one(job, Side(case.baseline, extensions=job.folder / "base"), candidate)
    else:
        measure_one(job, Side(case))


def compare_one(job: JobContext, baseline: Side, candidate: Side) -> None:
    job.pool.keep_only(baseline.runtime, candidate.runtime)
    # A cold cache on one side only would look like a change in the code.
    its_benchmark = baseline.case.benchmark.model_copy(update={"l2": candidate.case.benchmark.l2})
    baseline = dataclasses.replace(baseline, case=dataclasses.replace(baseline.case, benchmark=its_benchmark))
    # The sides swap fork servers, so they need the same imports. These can differ if the benchmark has
    # moved to another file.
    if baseline.preload != candidate.preload:
        baseline, candidate = (dataclasses.replace(side, preload=Preload()) for side in (baseline, candidate))
    started = time.monotonic()
    new = job.measure(candidate, candidate.label, is_compared=True)
    result = new.result
    if not result.error:
        old = job.measure(baseline, f"{candidate.label}, baseline", is_compared=True)
        if old.result.is_skipped:
            message = f"It was not compared, since the base did not measure it. {old.result.error}"
            result.notes.append(Note(kind="base_skipped", message=message))
        elif old.result.error:
            result.comparison = _failed("The baseline failed", old.result.error, old.result.traceback)
        elif reason := lack_of_steps(result) or lack_of_steps(old.result):
            result.comparison = _failed("The two could not be compared", reason)
        else:
            result.comparison = _Comparer(job, (baseline, candidate), old, new, started).run()
            result.baseline = old.result.as_baseline()
        if result.comparison and baseline.tree and candidate.tree:
            result.comparison.build = candidate.tree.environment.build
            result.comparison.warnings += baseline.tree.environment.warnings
    job.add_result(candidate, result, new.artifacts)


class _Comparer:
    """Chooses and runs the rounds that follow each side's first measurement."""

    def __init__(
        self, job: JobContext, sides: Sequence[Side], old: Measured, new: Measured, started: float
    ) -> None:
        self._job, self._sides, self._label = job, sides, sides[CANDIDATE].label
        self._benchmark = sides[CANDIDATE].case.benchmark
        self._measurements = Measurements(old.result, new.result)
        self._preload = preloads.common_imports(old.observations.imports, new.observations.imports)
        full = overfull_memory([old, new])
        self._why_not_interleaved = full and f"The two do not fit in the {full}'s memory together"
        self._round_seconds = time.monotonic() - started
        budget = self._benchmark.compare_budget or max(_BUDGET_SECONDS, self._round_seconds * _BUDGET_RATIO)
        # Leave the later combinations their share of the job's time.
        self._budget_end = time.monotonic() + min(budget, job.seconds_left / (job.total - job.done))
        self._rounds_run = Counter[str]()
        self._is_out_of_time = False

    def run(self) -> Comparison:
        job, sides = self._job, self._sides
        try:
            with job.confinement.account.scratch_folder() as folder:
                servers = job.servers(
                    [side.runtime for side in sides], sides[CANDIDATE].preload, self._preload
                )
                outputs = OutputChecker(job, sides, servers, folder)
                self._run_rounds(Rounds(job, sides, servers, outputs), are_comparable(*sides))
                comparison = self._conclusion()
                comparison.outputs = outputs.check(*sides)
                return comparison
        except RoundError as error:
            job.observer.output(error.output)
            job.lost_gpu |= error.failure.is_gpu_lost
            what = f"The {'baseline' if error.side == BASELINE else 'benchmark'} failed when it was run again"
            return self._undecided(_failed(what, error.failure.message, error.failure.traceback))
        except ForkServerError as error:
            return self._undecided(_failed("A further process failed", job.server_failed(error).message))

    def _run_rounds(self, rounds: Rounds, must_save_outputs: bool) -> None:
        while kind := self._next_round(must_save_outputs):
            started, must_save_outputs = time.monotonic(), False
            self._rounds_run[kind] += 1
            interleaves = kind == "interleaved" and not self._why_not_interleaved
            doing = "interleaved runs" if interleaves else "each side alone"
            self._job.say(f"{self._label}: {doing}, round {self._rounds_run[kind]}")
            try:
                if interleaves:
                    self._measurements.add_interleaved(*rounds.interleaved())
                else:
                    with_wall, with_busy = bool(self._why_not_interleaved), "busy" in self._measurements.solo
                    self._measurements.add_solo(*rounds.solo(with_wall, with_busy))
            except RoundError as error:
                # A timeout with plenty of time left means that the benchmark hung.
                was_short_of_time = self._job.seconds_left <= self._round_seconds * HANG_RATIO
                if error.failure.kind == "timeout" and was_short_of_time:
                    self._is_out_of_time = True
                    return
                if not (interleaves and "contention" in error.failure.causes):
                    raise
                cause = storable(error.failure.message).rstrip(".")
                self._why_not_interleaved = f"The two could not run at once ({cause})"
                self._measurements.interleaved.clear()
            finally:
                self._round_seconds = time.monotonic() - started
                self._job.seconds_left -= self._round_seconds

    def _next_round(self, must_save_outputs: bool) -> str | None:
        # Rounds are counted here, since one can add nothing, as when the profiler loses records.
        wanted = [
            one for one in self._judgement().next_rounds() if self._rounds_run[one.kind] < MOST_PROCESSES
        ]
        if not self._measurements.interleaved and not self._why_not_interleaved:
            wanted.insert(0, NextRound("interleaved", is_required=True))
        elif must_save_outputs:
            wanted.append(NextRound("solo", is_required=True))
        if time.monotonic() + self._round_seconds > self._budget_end:
            wanted = [one for one in wanted if one.is_required]
        if wanted and self._job.seconds_left < self._round_seconds * TIME_MARGIN:
            self._is_out_of_time = True
            return None
        # The kind with fewer rounds goes first, so that two unclear metrics share the budget.
        wanted.sort(key=lambda one: (not one.is_required, self._rounds_run[one.kind]))
        return wanted[0].kind if wanted else None

    def _judgement(self) -> Judgement:
        method: Method = "turns" if self._measurements.interleaved else "apart"
        return Judgement(self._measurements, self._benchmark.thresholds, self._benchmark.allow_stalls, method)

    def _conclusion(self) -> Comparison:
        judgement = self._judgement()
        comparison = judgement.comparison
        if comparison.verdict != "slower":
            if self._is_out_of_time and judgement.has_unconfirmed_slowdown:
                return self._undecided(_failed("It looks slower, but that could not be confirmed", _NO_TIME))
            if reason := judgement.why_untraced:
                comparison.error = f"busy is gated, and could not be measured. {reason} {_WITHOUT_BUSY}"
                comparison.verdict = "unsure"
        if self._why_not_interleaved:
            comparison.warnings.append(f"{self._why_not_interleaved}, {_NOT_INTERLEAVED}")
        if self._is_out_of_time:
            comparison.warnings.append(_NO_TIME)
        return comparison

    def _undecided(self, failed: Comparison) -> Comparison:
        """Adds both sides' figures, as far as they were measured, but no verdicts."""
        comparison = self._judgement().comparison
        for change in comparison.metrics.values():
            change.verdict = change.verdict and "unsure"
        return comparison.model_copy(update=failed.model_dump(include={"verdict", "error", "traceback"}))


def _failed(what: str, message: str, traceback: str | None = None) -> Comparison:
    return Comparison(
        verdict="unsure", error=f"{what}: {storable(message)}", traceback=traceback and storable(traceback)
    )
