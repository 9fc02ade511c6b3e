"""Stores a finished job that was measured elsewhere, as a worker would have stored it."""

import logging
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from syncpoint.contract.comparison import overall, worst_mismatch
from syncpoint.contract.job import new_job_id
from syncpoint.contract.parsing import invalid
from syncpoint.contract.upload import CheckedUpload
from syncpoint.jobs import submission
from syncpoint.store import job_index, projects, results
from syncpoint.store.database import Database, insert_if_new
from syncpoint.store.tables import JobRow

_log = logging.getLogger(__name__)

# Every list of jobs reads it. A worker's errors are far shorter.
_LONGEST_ERROR = 100_000


def add(database: Database, upload: CheckedUpload, caller: str, may_create_project: bool) -> tuple[str, bool]:
    """Returns the stored job's id, and whether it is new. The id is the job's own, unless that is taken."""
    job, spec = upload.job, upload.spec
    if len(job.error or "") > _LONGEST_ERROR:
        raise invalid("job.error", f"is longer than the limit of {_LONGEST_ERROR:,} characters")
    with database.transaction() as session:
        project = submission.project_of(session, spec, may_create_project)
        # So that a retry which overtakes the first upload waits for it, and then finds it.
        projects.lock(session, project.id)
        key = f"measured elsewhere {job.id}"
        if earlier := _earlier(session, project.id, key, upload):
            return earlier, False
        columns = submission.job_columns(spec, project.main_branch, caller) | _outcome(upload)
        job_id = job.id
        while not insert_if_new(
            session, JobRow, **columns, id=job_id, project_id=project.id, idempotency_key=key
        ):
            job_id = new_job_id()
        job_index.add(session, job_id, spec.pull_request)
        row = session.scalars(select(JobRow).where(JobRow.id == job_id)).one()
        for position, (case, result) in enumerate(zip(upload.cases, job.results, strict=False)):
            artifacts = {"timeline": upload.timelines[position]} if position in upload.timelines else {}
            results.add(session, row, position, case, result, artifacts)
    _log.info("job %s: measured elsewhere, and stored in %s by %s", job_id, spec.project, caller)
    return job_id, True


def _earlier(session: Session, project_id: int, key: str, upload: CheckedUpload) -> str | None:
    """Also finds a job that this server ran itself, whose document somebody has sent back."""
    is_it = (JobRow.idempotency_key == key) | (JobRow.id == upload.job.id)
    row = session.scalar(select(JobRow).where(JobRow.project_id == project_id, is_it))
    if row and (row.finished_at, row.done) != (upload.job.finished_at, len(upload.job.results)):
        raise submission.KeyReusedError(
            f"The project already has a different job with the id {upload.job.id}."
        )
    return row.id if row else None


def _outcome(upload: CheckedUpload) -> dict[str, Any]:
    job, spec = upload.job, upload.spec
    comparisons = [result.comparison for result in job.results if result.comparison]
    columns = job.model_dump(
        include={
            "status",
            "error",
            "output",
            "device",
            "unmeasured_changes",
            "created_at",
            "started_at",
            "finished_at",
        }
    )
    if job.found:
        columns["discovery"] = job.model_dump(include={"found", "new", "removed"})
        columns["benchmarks"] = list(dict.fromkeys(case.name for case in job.found))
    return columns | {
        "measured_elsewhere": True,
        "spec": spec.document(),
        # A result that is sent late still takes its place in the history by when it was measured.
        "commit_time": spec.commit_time or job.commit_time,
        "verdict": overall(one.verdict for one in comparisons),
        "outputs": worst_mismatch(result.mismatch for result in job.results),
        "done": len(job.results),
        "total": len(upload.cases),
    }
