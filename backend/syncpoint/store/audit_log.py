"""Records who changed what. An alert's triage is recorded in its remarks instead."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from syncpoint.contract.actions import Action, ActionKind
from syncpoint.contract.job import Page
from syncpoint.store import paging, projects
from syncpoint.store.database import Database
from syncpoint.store.tables import ActionRow


def record(
    session: Session,
    project_id: int | None,
    author: str,
    kind: ActionKind,
    benchmark: str | None,
    detail: str | None = None,
) -> None:
    session.add(
        ActionRow(project_id=project_id, author=author, kind=kind, benchmark=benchmark, detail=detail)
    )


def newest(database: Database, project: str | None, cursor: int | None, limit: int) -> Page[Action]:
    """Without a project, returns those that belong to none."""
    with database.reading() as session:
        project_id = projects.find(session, project).id if project else None
        query = select(ActionRow).where(ActionRow.project_id == project_id)
        return paging.newest(session, query, ActionRow.id, cursor, limit, lambda row: row.to_document(Action))


def latest_id(session: Session, project_id: int) -> int | None:
    """It changes with each rename, join, merge, deletion, exclusion or other correction in the project."""
    return session.scalar(select(func.max(ActionRow.id)).where(ActionRow.project_id == project_id))
