"""Jobs as `syncpoint measure` would give them on a GPU, made of recordings."""

from datetime import UTC, datetime

from syncpoint.contract.job import Job, Progress, new_job_id
from syncpoint.contract.spec import JobSpec
from tests.support import recordings


def recorded(*benchmarks, **fields):
    """Returns the job and its timelines. `fields` are those of its spec."""
    spec = JobSpec(**{"project": "local"} | fields, benchmarks=[one["benchmark"] for one in benchmarks])
    results, timelines = zip(*map(recordings.build, benchmarks), strict=True)
    now = datetime.now(UTC)
    job = Job(
        id=new_job_id(),
        status="succeeded",
        error=None,
        project=spec.project,
        branch=spec.branch or "main",
        commit=spec.commit,
        commit_time=spec.commit_time or now,
        benchmarks=[one.name for one in spec.benchmarks],
        device=results[0].device,
        worker=None,
        progress=Progress(done=len(results), total=len(results), message=""),
        created_at=now,
        started_at=now,
        finished_at=now,
        spec=spec.document(),
        output="",
        results=list(results),
    )
    return job, {position: one for position, one in enumerate(timelines) if one}
