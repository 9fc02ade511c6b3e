"""Measures each benchmark that asks for it, and then looks for changes that make it faster."""

import dataclasses
import time

from syncpoint.contract.spec import JobSpec
from syncpoint.contract.tuning import Tuning
from syncpoint.runner.job_context import JobContext, Side
from syncpoint.runner.kinds import comparison
from syncpoint.runner.process import preloads
from syncpoint.runner.rounds import lack_of_steps
from syncpoint.runner.tuning.tuner import Tuner

# The first measurement only guides the search. The unchanged code is timed again beside the winners.
_FIRST_BUDGET_SECONDS = 0.5


def run(job: JobContext, spec: JobSpec) -> None:
    job.total = len(cases := spec.cases())
    for case in cases:
        if case.benchmark.tune:
            # Or the first measurement would import them, and then the trials' fork server once more.
            preload = preloads.snippet_imports(case.benchmark.setup, job.directory)
            tune_one(job, Side(case, preload=preload))
        else:
            comparison.run_case(job, case)


def tune_one(job: JobContext, side: Side) -> None:
    job.pool.keep_only(side.runtime)
    benchmark = side.case.benchmark
    # A script's steady run must last long enough to show its periodic work.
    budget = benchmark.budget or (None if benchmark.script else _FIRST_BUDGET_SECONDS)
    # Trials are timed in loops, which a flush of the cache would break up.
    warm = benchmark.model_copy(update={"l2": "warm", "budget": budget})
    side = dataclasses.replace(side, case=dataclasses.replace(side.case, benchmark=warm))
    started = time.monotonic()
    measured = job.measure(side, side.label, is_compared=True)
    result = measured.result
    if reason := not result.error and lack_of_steps(result):
        result.tuning = Tuning(error=reason, finished=True)
    elif not result.error:
        with job.spending_time(), job.confinement.account.scratch_folder() as folder:
            Tuner(job, side, measured, started).run(folder)
    job.add_result(side, result, measured.artifacts)
    if result.tuning and result.tuning.error:
        job.errors.append(f"{side.label}: {result.tuning.error}")
