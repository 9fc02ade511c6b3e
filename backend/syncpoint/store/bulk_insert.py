"""Inserts many rows with few statements.

`executemany` gives up the GIL for each row, and beside a busy thread waits 5 ms to get it back. For
10,000 rows, that would keep SQLite locked for most of a minute.
"""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any

from sqlalchemy.orm import Session

from syncpoint.store.tables import Base

_MOST_ROWS = 1_000


def insert(
    session: Session, table: type[Base], keys: Sequence[str], rows: Sequence[Sequence[Any]], ending: str = ""
) -> None:
    """Inserts the rows in order. Each has a value for each of the columns' `keys`. `ending` is plain SQL."""
    if not rows:
        return
    connection = session.connection()
    dialect, columns = connection.dialect, [table.__table__.c[key] for key in keys]
    by_column: list[Sequence[Any]] = list(zip(*rows, strict=True))
    for index, column in enumerate(columns):
        if convert := column.type.dialect_impl(dialect).bind_processor(dialect):
            by_column[index] = list(map(cache(convert), by_column[index]))
    values = tuple(chain.from_iterable(zip(*by_column, strict=True)))
    names = ", ".join(dialect.identifier_preparer.quote(column.name) for column in columns)
    one_row = f"({', '.join(['?' if dialect.paramstyle == 'qmark' else '%s'] * len(keys))})"
    step = min(_MOST_ROWS, dialect.insertmanyvalues_max_parameters // len(keys)) * len(keys)
    for start in range(0, len(values), step):
        some = values[start : start + step]
        marks = ", ".join([one_row] * (len(some) // len(keys)))
        connection.exec_driver_sql(
            f"INSERT INTO {table.__tablename__} ({names}) VALUES {marks} {ending}", some
        )
