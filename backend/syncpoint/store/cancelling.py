"""Cancels any number of jobs in two statements."""

from collections import Counter

from sqlalchemy import ColumnElement, update
from sqlalchemy.orm import Session

from syncpoint.store.returning import returning
from syncpoint.store.tables import JobRow, now
from syncpoint.store.tables.jobs import IS_UNFINISHED

CAN_BE_CANCELLED = IS_UNFINISHED & ~JobRow.cancel_requested


def cancel(session: Session, caller: str | None, *conditions: ColumnElement[bool]) -> Counter[int]:
    """Ends the matching queued jobs, and tells the running ones to stop. Returns their number by project."""
    jobs = update(JobRow).where(*conditions).execution_options(synchronize_session=False)
    # This first write locks the rows, so no job can change state before the second.
    asking = jobs.where(CAN_BE_CANCELLED).values(cancel_requested=True, cancelled_by=caller)
    cancelled = Counter(project_id for (project_id,) in returning(session, asking, JobRow.project_id))
    if cancelled:
        ending = jobs.where(JobRow.status == "queued", JobRow.cancel_requested)
        session.execute(ending.values(status="cancelled", finished_at=now()))
    return cancelled
