"""Inserts many rows with few statements.

`executemany` gives up the GIL for each row, and beside a busy thread waits 5 ms to get it back. For
10,000 rows, that would keep SQLite locked for most of a minute.
"""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any

from sqlalchemy import Dialect, Float
from sqlalchemy.orm import Session
from sqlalchemy.types import TypeEngine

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
    names = ", ".join(dialect.identifier_preparer.quote(column.name) for column in columns)
    start = f"INSERT INTO {table.__tablename__} ({names})"
    by_column = [
        _for_the_driver(column.type, dialect, values)
        for column, values in zip(columns, zip(*rows, strict=True), strict=True)
    ]
    if dialect.name == "postgresql":
        # An array for each column, since psycopg takes longer to find a placeholder than to send its value.
        arrays = ", ".join(f"CAST(%s AS {column.type.compile(dialect)}[])" for column in columns)
        connection.exec_driver_sql(f"{start} SELECT * FROM unnest({arrays}) {ending}", tuple(by_column))
        return
    values = tuple(chain.from_iterable(zip(*by_column, strict=True)))
    step = min(_MOST_ROWS, dialect.insertmanyvalues_max_parameters // len(keys)) * len(keys)
    for some in (values[first : first + step] for first in range(0, len(values), step)):
        marks = ", ".join([f"({', '.join('?' * len(keys))})"] * (len(some) // len(keys)))
        connection.exec_driver_sql(f"{start} VALUES {marks} {ending}", some)


def _for_the_driver(kind: TypeEngine[Any], dialect: Dialect, values: Sequence[Any]) -> list[Any]:
    if isinstance(kind, Float):
        # psycopg refuses a list with both whole numbers and others.
        return [value if value is None else float(value) for value in values]
    convert = kind.dialect_impl(dialect).bind_processor(dialect)
    return list(map(cache(convert), values) if convert else values)
