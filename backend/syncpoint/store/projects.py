"""Projects, by name."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from syncpoint.contract.job import MAIN_BRANCH
from syncpoint.store.database import Database, NotFoundError, insert_if_new
from syncpoint.store.tables import ProjectRow


def find(session: Session, name: str) -> ProjectRow:
    if project := session.scalar(select(ProjectRow).where(ProjectRow.name == name)):
        return project
    raise NotFoundError(f"There is no project named {name!r}.")


def find_or_create(session: Session, name: str) -> ProjectRow:
    try:
        return find(session, name)
    except NotFoundError:
        insert_if_new(session, ProjectRow, name=name, main_branch=MAIN_BRANCH)
        return find(session, name)


def names(database: Database) -> list[str]:
    with database.transaction() as session:
        return list(session.scalars(select(ProjectRow.name).order_by(ProjectRow.name)))
