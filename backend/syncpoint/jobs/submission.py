"""What a client does to a job: submit it, and cancel it."""

from sqlalchemy import select, update

from syncpoint.contract.job import new_job_id
from syncpoint.contract.spec import JobSpec, canonical_json
from syncpoint.jobs.broker import Broker
from syncpoint.store import projects
from syncpoint.store.database import Database, insert_if_new
from syncpoint.store.tables import JobRow, now


class KeyReusedError(Exception):
    pass


def submit(database: Database, broker: Broker, spec: JobSpec, idempotency_key: str | None = None) -> str:
    """Returns the job's id: that of the earlier job, if the project has seen the key before."""
    job_id, submitted = new_job_id(), now()
    document = spec.document()
    with database.transaction() as session:
        project = projects.find_or_create(session, spec.project)
        is_new = insert_if_new(
            session,
            JobRow,
            id=job_id,
            project_id=project.id,
            idempotency_key=idempotency_key,
            spec=document,
            benchmarks=[benchmark.name for benchmark in spec.benchmarks],
            branch=spec.branch or project.main_branch,
            commit=spec.commit,
            commit_time=spec.commit_time or submitted,
            status="queued",
            total=len(spec.cases()),
            created_at=submitted,
            touched_at=submitted,
        )
        if not is_new:
            earlier = session.scalars(
                select(JobRow).where(
                    JobRow.project_id == project.id, JobRow.idempotency_key == idempotency_key
                )
            ).one()
            if canonical_json(earlier.spec) != canonical_json(document):
                raise KeyReusedError(f"Idempotency-Key was already used for a different job, {earlier.id}.")
            return earlier.id
    # After the commit, or a worker could look for the job before it exists.
    broker.wake_a_worker(job_id)
    return job_id


def cancel(database: Database, job_id: str) -> None:
    """A queued job ends now, and a running one once its process is gone. A finished one stays as it is."""
    job = update(JobRow).where(JobRow.id == job_id)
    with database.transaction() as session:
        # This first write locks the row, so the job cannot change state before the second.
        session.execute(job.where(JobRow.status.in_(("queued", "running"))).values(cancel_requested=True))
        session.execute(job.where(JobRow.status == "queued").values(status="cancelled", finished_at=now()))
