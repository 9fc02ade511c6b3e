"""Measures each combination of a job's benchmarks once."""

from syncpoint.contract.spec import JobSpec
from syncpoint.runner.job_context import JobContext, Side


def run(job: JobContext, spec: JobSpec) -> None:
    job.total = len(cases := spec.cases())
    for case in cases:
        measure_one(job, Side(case))


def measure_one(job: JobContext, side: Side) -> None:
    job.pool.keep_only(side.runtime)
    measured = job.measure(side, side.label, is_compared=False)
    job.add_result(side, measured.result, measured.artifacts)
