"""Repeats a job, with the same code each time, so that what changes is the machine."""

import logging

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from syncpoint.contract.job import new_job_id
from syncpoint.contract.narrowing import device_of
from syncpoint.contract.parsing import invalid
from syncpoint.contract.project import NewSchedule, Schedule, interval
from syncpoint.contract.spec import JobSpec
from syncpoint.jobs import derive, reading, submission
from syncpoint.store import audit_log, data_files, owners, projects, sources
from syncpoint.store.database import Database, NotFoundError, changed_rows, insert_if_new
from syncpoint.store.tables import JobRow, ScheduleRow, now

_log = logging.getLogger(__name__)
_UNFINISHED = ("queued", "running")
_IS_RUNNING = ScheduleRow.stopped_because.is_(None)


def add(database: Database, project: str, new: NewSchedule, caller: str) -> Schedule:
    with database.transaction() as session:
        project_id = projects.find(session, project).id
        job = session.scalar(select(JobRow).where(JobRow.id == new.job, JobRow.project_id == project_id))
        if job is None:
            raise invalid("job", f"is not the id of a job in {project}")
        if "suite" in job.spec and not sources.mark_used(session, job.spec["suite"]["source"]):
            raise invalid("job", "cannot be repeated, since its source has expired or was never uploaded")
        data = set(job.spec.get("suite", {}).get("data", {}).values())
        if data - data_files.mark_used(session, data).keys():
            raise invalid("job", "cannot be repeated, since its data files have expired")
        if job.measured_elsewhere and JobSpec.model_validate(job.spec).runs_unstored_code:
            raise invalid("job", "cannot be repeated, since its script's files were never uploaded")
    results = reading.device_results(database, reading.summary(database, new.job))
    with database.transaction() as session:
        owners.require(session, caller, "submitter")
        schedule_id = new_job_id()
        if not insert_if_new(
            session,
            ScheduleRow,
            id=schedule_id,
            project_id=project_id,
            name=new.name,
            job_id=new.job,
            device=device_of(results),
            every=new.every,
            next_at=new.start or now(),
            created_by=caller,
        ):
            raise invalid("name", f"{project} already has a schedule named {new.name!r}")
        return _describe(session.get_one(ScheduleRow, schedule_id))


def of_project(database: Database, project: str) -> list[Schedule]:
    with database.transaction() as session:
        its = select(ScheduleRow).where(ScheduleRow.project_id == projects.find(session, project).id)
        found = [_describe(row) for row in session.scalars(its.order_by(ScheduleRow.name))]
    return [each.model_copy(update={"held_up": _why_held_up(database, each)}) for each in found]


def remove(database: Database, project: str, schedule_id: str) -> None:
    with database.transaction() as session:
        changed_rows(
            session, delete(ScheduleRow).where(ScheduleRow.id == _find(session, project, schedule_id).id)
        )


def resume(database: Database, project: str, schedule_id: str, caller: str) -> Schedule:
    """Starts a stopped schedule again in the caller's name, since its former owner may have left."""
    with database.transaction() as session:
        owners.require(session, caller, "submitter")
        row = _find(session, project, schedule_id)
        if row.stopped_because:
            detail = f"{row.created_by} to {caller}: the schedule {row.name}"
            audit_log.record(session, row.project_id, caller, "handed_over", None, detail)
            row.created_by, row.stopped_because = caller, None
        return _describe(row)


def _find(session: Session, project: str, schedule_id: str) -> ScheduleRow:
    row = session.get(ScheduleRow, schedule_id)
    if row is None or row.project_id != projects.find(session, project).id:
        raise NotFoundError(f"{project} has no schedule with the id {schedule_id!r}.")
    return row


def run_due(database: Database) -> None:
    """Runs that were missed while the server was down become one, and none queues behind its predecessor."""
    with database.transaction() as session:
        active = select(ScheduleRow).where(ScheduleRow.project.has(archived=False), _IS_RUNNING)
        due = session.scalars(active.where(ScheduleRow.next_at <= now())).all()
    for schedule in due:
        try:
            job_id = _submit(database, schedule)
        except owners.OwnerError as error:
            _stop(database, schedule, str(error))
            continue
        except (ValueError, NotFoundError) as error:
            _log.warning("schedule %s: this run is skipped: %s", schedule.name, error)
            job_id = schedule.last_job_id
        every = interval(schedule.every)
        next_at = schedule.next_at + every * ((now() - schedule.next_at) // every + 1)
        with database.transaction() as session:
            session.execute(
                update(ScheduleRow)
                .where(ScheduleRow.id == schedule.id, ScheduleRow.next_at == schedule.next_at)
                .values(next_at=next_at, last_job_id=job_id)
            )
            is_stopped = session.scalar(select(~_IS_RUNNING).where(ScheduleRow.id == schedule.id))
        # An admin stopped it while this run was being submitted.
        if is_stopped and job_id and job_id != schedule.last_job_id:
            submission.cancel(database, job_id)


def _stop(database: Database, schedule: ScheduleRow, reason: str) -> None:
    """One that has been handed over meanwhile stays due, and runs in its new owner's name."""
    unchanged = (ScheduleRow.id == schedule.id) & (ScheduleRow.created_by == schedule.created_by)
    with database.transaction() as session:
        changed_rows(
            session, update(ScheduleRow).where(unchanged, _IS_RUNNING).values(stopped_because=reason)
        )


def _submit(database: Database, schedule: ScheduleRow) -> str | None:
    with database.transaction() as session:
        if session.scalar(select(JobRow.status).where(JobRow.id == schedule.last_job_id)) in _UNFINISHED:
            _log.warning("schedule %s: its last job has not finished, so this run is skipped", schedule.name)
            return schedule.last_job_id
        document = session.scalars(select(JobRow.spec).where(JobRow.id == schedule.job_id)).one()
    # The key keeps it to one job, if several servers find it due or this one stops half way.
    key = f"schedule {schedule.id} {schedule.next_at.isoformat()}"
    spec = derive.scheduled(
        JobSpec.model_validate(document | {"project": schedule.project.name}), schedule.device
    )
    return submission.submit(
        database,
        spec,
        key,
        caller=schedule.created_by,
        schedule=schedule.name,
        parent=schedule.job_id,
        may_create_project=False,
    )


def _why_held_up(database: Database, schedule: Schedule) -> str | None:
    try:
        job = reading.summary(database, schedule.last_job) if schedule.last_job else None
    except NotFoundError:
        # It has expired.
        return None
    last_due = schedule.next_at - interval(schedule.every)
    if job is None or job.status not in _UNFINISHED or last_due <= job.created_at:
        return None
    cause = f"Runs are left out until the last one, which is still {job.status}, finishes or is cancelled."
    return f"{cause} {job.progress.message}" if job.status == "queued" else cause


def _describe(row: ScheduleRow) -> Schedule:
    return Schedule(
        id=row.id,
        name=row.name,
        job=row.job_id,
        every=row.every,
        next_at=row.next_at,
        last_job=row.last_job_id,
        created_by=row.created_by,
        device=row.device,
        stopped_because=row.stopped_because,
    )
