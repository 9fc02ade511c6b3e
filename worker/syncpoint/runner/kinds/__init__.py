"""Maps each `JobSpec.kind` to the function that runs it. A new kind is one file here and one line below.

A function sets `job.total`, and calls `job.add_result` for each result. It raises `JobError` if the job as
a whole cannot run.
"""

from collections.abc import Callable

from syncpoint.contract.spec import JobKind, JobSpec
from syncpoint.runner.job_context import JobContext
from syncpoint.runner.kinds import benchmark, comparison, suite, tuning

KINDS: dict[JobKind, Callable[[JobContext, JobSpec], None]] = {
    "benchmark": benchmark.run,
    "comparison": comparison.run,
    "suite": suite.run,
    "tuning": tuning.run,
}
