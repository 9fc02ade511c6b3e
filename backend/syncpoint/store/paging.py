"""Pages through rows by their id, newest first."""

from collections.abc import Callable
from typing import TypeVar

from sqlalchemy import Select
from sqlalchemy.orm import InstrumentedAttribute, Session

from syncpoint.contract.job import Page

Row = TypeVar("Row")
Item = TypeVar("Item")


def newest(
    session: Session,
    query: Select[Row],
    id_column: InstrumentedAttribute[int],
    cursor: int | None,
    limit: int,
    describe: Callable[[Row], Item],
) -> Page[Item]:
    if cursor is not None:
        query = query.where(id_column < cursor)
    rows = session.scalars(query.order_by(id_column.desc()).limit(limit + 1)).all()
    last = str(getattr(rows[limit - 1], id_column.key)) if len(rows) > limit else None
    return Page(items=list(map(describe, rows[:limit])), next=last)
