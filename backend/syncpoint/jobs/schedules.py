"""Repeats a job, with the same code each time, so that what changes is the machine."""

import logging

from sqlalchemy import delete, select, update

from syncpoint.contract.job import new_job_id
from syncpoint.contract.narrowing import device_of
from syncpoint.contract.parsing import invalid
from syncpoint.contract.project import NewSchedule, Schedule, interval
from syncpoint.contract.spec import JobSpec
from syncpoint.jobs import derive, reading, submission
from syncpoint.store import data_files, projects, sources
from syncpoint.store.database import Database, NotFoundError, changed_rows, insert_if_new
from syncpoint.store.tables import JobRow, ScheduleRow, now

_log = logging.getLogger(__name__)
_UNFINISHED = ("queued", "running")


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
    results = reading.job(database, new.job, with_samples=False, with_diagnosis=False).results
    with database.transaction() as session:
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
        is_it = (ScheduleRow.id == schedule_id) & (
            ScheduleRow.project_id == projects.find(session, project).id
        )
        if not changed_rows(session, delete(ScheduleRow).where(is_it)):
            raise NotFoundError(f"{project} has no schedule with the id {schedule_id!r}.")


def run_due(database: Database) -> None:
    """Runs that were missed while the server was down become one, and none queues behind its predecessor."""
    with database.transaction() as session:
        active = select(ScheduleRow).where(ScheduleRow.project.has(archived=False))
        due = session.scalars(active.where(ScheduleRow.next_at <= now())).all()
    for schedule in due:
        try:
            job_id = _submit(database, schedule)
        except ValueError as error:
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
        database, spec, key, caller=schedule.created_by, schedule=schedule.name, parent=schedule.job_id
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
    )
