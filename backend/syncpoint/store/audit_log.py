"""Records who changed what. An alert's triage is recorded in its remarks instead."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from syncpoint.contract.actions import Action, ActionKind
from syncpoint.contract.job import Page
from syncpoint.store import projects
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
        if cursor is not None:
            query = query.where(ActionRow.id < cursor)
        rows = session.scalars(query.order_by(ActionRow.id.desc()).limit(limit + 1)).all()
        return Page(
            items=[row.to_document(Action) for row in rows[:limit]],
            next=str(rows[limit - 1].id) if len(rows) > limit else None,
        )
