"""Many rows at once. SQLAlchemy takes longer to prepare each row than a database does to store it."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

from sqlalchemy import Double
from sqlalchemy.orm import Session

from syncpoint.store.tables import Base, UtcDateTime

Item = TypeVar("Item")
Rows = Sequence[tuple[Any, ...]]

# Both databases limit the parameters of one statement.
_MOST_LISTED = 1_000


def chunks(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    """Each short enough for an IN."""
    return (items[start : start + _MOST_LISTED] for start in range(0, len(items), _MOST_LISTED))


def upsert(session: Session, table: type[Base], key: Sequence[str], names: Sequence[str], rows: Rows) -> None:
    changes = ", ".join(f'"{name}" = excluded."{name}"' for name in names if name not in key)
    insert_many(session, table, names, rows, f"ON CONFLICT ({_listed(key)}) DO UPDATE SET {changes}")


def insert_many(
    session: Session, table: type[Base], names: Sequence[str], rows: Rows, on_conflict: str = ""
) -> None:
    """In their order. Only the names of our own columns go into the SQL, and their defaults do not apply."""
    if not rows:
        return
    connection, types = session.connection(), [table.__table__.columns[name].type for name in names]
    columns = []
    for values, kind in zip(map(list, zip(*rows, strict=True)), types, strict=True):
        if convert := kind.dialect_impl(connection.dialect).bind_processor(connection.dialect):
            # The rows of one commit share their time.
            values = list(map(cache(convert) if isinstance(kind, UtcDateTime) else convert, values))
        if isinstance(kind, Double) and int in set(map(type, values)):
            # A count is a whole number, and an array cannot hold both kinds.
            values = [value if value is None else float(value) for value in values]
        columns.append(values)
    insert = f"INSERT INTO {table.__tablename__} ({_listed(names)})"
    if connection.dialect.name == "sqlite":
        statement = f"{insert} VALUES ({', '.join('?' * len(names))}) {on_conflict}"
        connection.exec_driver_sql(statement, list(zip(*columns, strict=True)))
    else:
        # One statement of arrays is several times faster than a statement a row.
        arrays = ", ".join(f"%b::{kind.compile(connection.dialect)}[]" for kind in types)
        connection.exec_driver_sql(f"{insert} SELECT * FROM unnest({arrays}) {on_conflict}", tuple(columns))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)
