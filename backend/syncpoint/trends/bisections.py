"""Stores the bisections that clients run, and puts each one's answer on its alert."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from syncpoint.contract.bisection import Bisection, BisectionSummary, BisectionUpdate
from syncpoint.contract.parsing import invalid
from syncpoint.report import bisection as words
from syncpoint.store import projects
from syncpoint.store.database import Database, NotFoundError
from syncpoint.store.tables import AlertRow, BisectionRow, JobRow, RemarkRow, now
from syncpoint.trends import alerts


def save(session: Session, project: str, bisection_id: str, update: BisectionUpdate, caller: str) -> bool:
    """Returns whether this finished it. Sending the same again changes nothing."""
    project_id, document = projects.find(session, project).id, update.model_dump(mode="json")
    projects.lock(session, project_id)
    if not (row := session.get(BisectionRow, bisection_id)):
        session.add(row := BisectionRow(id=bisection_id, project_id=project_id, started_by=caller))
    elif (row.project_id, row.started_by) != (project_id, caller):
        raise invalid("id", "is that of somebody else's bisection")
    elif row.document == document:
        return False
    elif row.document["status"] != "running":
        raise invalid("id", "is that of a bisection that has ended")
    row.document, row.updated_at = document, now()
    if update.alert:
        _show_on_alert(session, project_id, bisection_id, update)
    return update.status != "running"


def _show_on_alert(session: Session, project_id: int, bisection_id: str, update: BisectionUpdate) -> None:
    alert = session.get(AlertRow, update.alert)
    if not alert or alert.project_id != project_id:
        raise invalid("alert", "is none of this project's")
    summary = BisectionSummary(id=bisection_id, status=update.status, message=words.headline(update))
    alert.bisection = summary.model_dump()
    if update.status not in ("running", "cancelled"):
        # A remark keeps the answer if the alert is bisected again.
        session.add(RemarkRow(alert_id=alert.id, text=summary.message))


def find(database: Database, project: str, bisection_id: str) -> Bisection:
    with database.reading() as session:
        row = session.get(BisectionRow, bisection_id)
        if not row or row.project_id != projects.find(session, project).id:
            raise NotFoundError(f"{project} has no bisection with the id {bisection_id!r}.")
        return _describe(row, project)


def latest(database: Database, project: str, limit: int) -> list[Bisection]:
    with database.reading() as session:
        own = select(BisectionRow).where(BisectionRow.project_id == projects.find(session, project).id)
        rows = session.scalars(own.order_by(BisectionRow.created_at.desc()).limit(limit))
        return [_describe(row, project) for row in rows]


def command_for(session: Session, alert_id: int) -> str | None:
    """Returns None unless the alert is about a repository, and commits may lie between its two points."""
    alert = alerts.row(session, alert_id)
    suite = (session.scalar(select(JobRow.spec).where(JobRow.id == alert.job_id)) or {}).get("suite")
    if (
        suite
        and alert.commit
        and alert.previous_commit not in (None, alert.commit, suite.get("parent_commit"))
    ):
        return f"syncpoint bisect --alert {alert.id}"
    return None


def _describe(row: BisectionRow, project: str) -> Bisection:
    stored = {name: getattr(row, name) for name in ("id", "started_by", "created_at", "updated_at")}
    return Bisection.model_validate(row.document | stored | {"project": project})
