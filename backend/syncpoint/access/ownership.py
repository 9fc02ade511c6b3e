"""Holds a project's token to that project, when a thing is asked for by its id."""

import re

from sqlalchemy import bindparam, select

from syncpoint.store.database import Database, NotFoundError
from syncpoint.store.tables import AlertRow, JobRow, PointRow, ProjectRow, TrendRow

_PROJECT = select(ProjectRow.name)
_OWNERS = {
    "job": _PROJECT.join(JobRow).where(JobRow.id == bindparam("id")),
    "alert": _PROJECT.join(AlertRow).where(AlertRow.id == bindparam("id")),
    "point": _PROJECT.join(TrendRow).join(PointRow).where(PointRow.id == bindparam("id")),
}


def must_be_in(database: Database, project: str, kind: str, its_id: str) -> None:
    """Another project's is answered as one that does not exist."""
    if (key := its_id if kind == "job" else _row_id(its_id)) is not None:
        with database.reading() as session:
            if session.connection().scalar(_OWNERS[kind], {"id": key}) == project:
                return
    raise NotFoundError(f"The project {project!r} has no {kind} with the id {its_id!r}.")


def _row_id(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,10}", text) and int(text) < 2**31 else None
