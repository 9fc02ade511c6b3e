"""Submits jobs and cancels them."""

import logging
import math
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from syncpoint.contract.data_files import MAX_DATA_BYTES, too_large
from syncpoint.contract.fields import canonical_json
from syncpoint.contract.job import new_job_id
from syncpoint.contract.parsing import invalid
from syncpoint.contract.spec import JobSpec
from syncpoint.contract.suite import Suite
from syncpoint.jobs import dispatch
from syncpoint.store import cancelling, data_files, job_index, owners, projects, sources
from syncpoint.store.database import Database, NotFoundError, insert_if_new
from syncpoint.store.tables import JobRow, ProjectRow, now

_log = logging.getLogger(__name__)

_QUEUED = select(func.count()).where(JobRow.status == "queued")


class KeyReusedError(Exception):
    pass


class QueueFullError(Exception):
    pass


def submit(
    database: Database,
    spec: JobSpec,
    idempotency_key: str | None = None,
    *,
    caller: str | None = None,
    schedule: str | None = None,
    parent: str | None = None,
    may_create_project: bool = True,
    queue_limit: int | None = None,
) -> str:
    """Makes a job for each of the spec's devices, all or none, and returns the id of the first.

    That is an earlier job's id, if the project has seen the key before.
    """
    jobs = {new_job_id(): one for one in spec.for_each_device()}
    first = next(iter(jobs))
    with database.transaction() as session:
        owners.require(session, caller, "submitter")
        project = project_of(session, spec, may_create_project)
        shared = job_columns(spec, project.main_branch, caller) | {
            "project_id": project.id,
            "schedule": schedule,
            "parent": parent,
            "fan_out": first if len(jobs) > 1 else None,
        }
        for job_id, one in jobs.items():
            own = {"id": job_id, "spec": one.document(), "wanted_device": one.device}
            key = idempotency_key if job_id == first else None
            if not insert_if_new(session, JobRow, **shared, **own, idempotency_key=key):
                return _earlier(session, project.id, key, spec)
            job_index.add(session, job_id, spec.pull_request)
        _claim_sources(session, spec)
        if spec.suite:
            _claim_data(session, spec.suite)
        if queue_limit:
            _check_queue(session, project.id, queue_limit)
    for job_id in jobs:
        _log.info("job %s: queued in %s by %s", job_id, spec.project, caller or "the server")
    dispatch.job_submitted.set()
    return first


def project_of(session: Session, spec: JobSpec, may_create: bool) -> ProjectRow:
    project = projects.named(session, spec.project)
    if not (project or may_create):
        raise NotFoundError(
            f"There is no project named {spec.project!r}, and only an admin's job creates one."
        )
    project = project or projects.find_or_create(session, spec.project, spec.branch)
    if not projects.keep(session, project.id):
        return project_of(session, spec, may_create)
    # A pull request may come from a fork.
    if spec.repository and not (project.repository or spec.pull_request):
        project.repository = spec.repository
    return project


def job_columns(spec: JobSpec, main_branch: str, caller: str | None) -> dict[str, Any]:
    submitted = now()
    return {
        "kind": spec.kind,
        "benchmarks": spec.suite.contents if spec.suite else [one.name for one in spec.benchmarks],
        "branch": _branch(spec, main_branch),
        "submitter": spec.submitter or caller,
        "submitted_by": caller,
        "wanted_worker": spec.worker,
        "is_background": spec.background,
        "commit": spec.commit,
        "commit_time": spec.commit_time or submitted,
        "status": "queued",
        "total": len(spec.cases()),
        "created_at": submitted,
        "touched_at": submitted,
    }


def _earlier(session: Session, project_id: int, key: str | None, spec: JobSpec) -> str:
    has_the_key = (JobRow.project_id == project_id) & (JobRow.idempotency_key == key)
    first = session.scalars(select(JobRow.id).where(has_the_key)).one()
    its = select(JobRow.spec).where((JobRow.id == first) | (JobRow.fan_out == first)).order_by(JobRow.number)
    # The project may have had another name then.
    earlier = [document | {"project": spec.project} for document in session.scalars(its)]
    if canonical_json(earlier) != canonical_json([one.document() for one in spec.for_each_device()]):
        raise KeyReusedError(f"Idempotency-Key was already used for a different job, {first}.")
    return first


def _check_queue(session: Session, project_id: int, limit: int) -> None:
    """A full queue still takes a project's jobs up to an equal share, so that a flood locks nobody out."""
    if session.scalars(_QUEUED).one() <= limit:
        return
    own = session.scalars(_QUEUED.where(JobRow.project_id == project_id)).one()
    sharers = session.scalars(_QUEUED.with_only_columns(func.count(JobRow.project_id.distinct()))).one()
    if own > math.ceil(limit / sharers):
        raise QueueFullError(
            f"The queue is at its limit of {limit:,} jobs (SYNCPOINT_QUEUE_LIMIT), "
            "and this project has its share of them. Try again once some have run, or cancel some."
        )


def _claim_sources(session: Session, spec: JobSpec) -> None:
    wanted = {spec.suite.base: "base", spec.suite.source: "source"} if spec.suite else {}
    # In one order, so that two jobs with the same two sources cannot deadlock.
    for source_id in sorted(filter(None, wanted)):
        if not sources.mark_used(session, source_id):
            message = "has not been uploaded, or has expired; send its archive to POST /api/v1/sources first"
            raise invalid(f"suite.{wanted[source_id]}", message)


def _claim_data(session: Session, suite: Suite) -> None:
    sizes, sides = data_files.mark_used(session, suite.data_ids), {"suite.data": suite.data}
    if suite.base and suite.base_layout:
        sides["suite.base_layout.data"] = suite.base_layout.data
    for field, files in sides.items():
        for path, file_id in files.items():
            if file_id not in sizes:
                advice = f"`syncpoint ci` uploads it, and so does PUT /api/v1/data/{file_id}"
                raise invalid(field, f"{path} has not been uploaded, or has expired; {advice}")
        if (size := sum(sizes[file_id] for file_id in files.values())) > MAX_DATA_BYTES:
            raise invalid(field, f"adds up to {too_large(size)}")


def _branch(spec: JobSpec, main_branch: str) -> str:
    """A pull request from a fork often comes from that fork's own main branch."""
    branch = spec.branch or main_branch
    return f"pull/{spec.pull_request}" if spec.pull_request and branch == main_branch else branch


def cancel(database: Database, job_id: str, caller: str | None = None) -> None:
    """A queued job ends now, and a running one once its process is gone. A finished one stays as it is."""
    with database.transaction() as session:
        if cancelling.cancel(session, caller, JobRow.id == job_id):
            _log.info("job %s: cancelled by %s", job_id, caller or "the server")
