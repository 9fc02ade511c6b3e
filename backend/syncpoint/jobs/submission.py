"""What a client does to a job: submit it, and cancel it."""

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from syncpoint.contract.fields import canonical_json
from syncpoint.contract.job import new_job_id
from syncpoint.contract.parsing import invalid
from syncpoint.contract.spec import JobSpec
from syncpoint.jobs.broker import Broker
from syncpoint.store import projects, sources
from syncpoint.store.database import Database, insert_if_new
from syncpoint.store.tables import JobRow, now


class KeyReusedError(Exception):
    pass


def submit(
    database: Database,
    broker: Broker,
    spec: JobSpec,
    idempotency_key: str | None = None,
    *,
    caller: str | None = None,
    schedule: str | None = None,
) -> str:
    """Returns the job's id: that of the earlier job, if the project has seen the key before."""
    job_id, submitted = new_job_id(), now()
    document = spec.document()
    with database.transaction() as session:
        _check_uploaded(session, spec)
        project = projects.find_or_create(session, spec.project, spec.branch)
        if spec.repository and not project.repository:
            project.repository = spec.repository
        is_new = insert_if_new(
            session,
            JobRow,
            id=job_id,
            project_id=project.id,
            idempotency_key=idempotency_key,
            spec=document,
            benchmarks=spec.suite.paths if spec.suite else [benchmark.name for benchmark in spec.benchmarks],
            branch=_branch(spec, project.main_branch),
            submitter=spec.submitter or caller,
            schedule=schedule,
            wanted_device=spec.device,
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


def _check_uploaded(session: Session, spec: JobSpec) -> None:
    for field in ("source", "base") if spec.suite else ():
        if (source_id := getattr(spec.suite, field)) and not sources.exists(session, source_id):
            message = "has not been uploaded; send its archive to POST /api/v1/sources first"
            raise invalid(f"suite.{field}", message)


def _branch(spec: JobSpec, main_branch: str) -> str:
    """A pull request from a fork often comes from that fork's own main branch."""
    branch = spec.branch or main_branch
    return f"pull/{spec.pull_request}" if spec.pull_request and branch == main_branch else branch


def cancel(database: Database, job_id: str) -> None:
    """A queued job ends now, and a running one once its process is gone. A finished one stays as it is."""
    job = update(JobRow).where(JobRow.id == job_id)
    with database.transaction() as session:
        # This first write locks the row, so the job cannot change state before the second.
        session.execute(job.where(JobRow.status.in_(("queued", "running"))).values(cancel_requested=True))
        session.execute(job.where(JobRow.status == "queued").values(status="cancelled", finished_at=now()))
