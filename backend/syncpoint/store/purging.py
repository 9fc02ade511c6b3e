"""Removes rows for good, with all that refers to them, in transactions that keep no other writer waiting.

It follows the schema's foreign keys, so a new table needs no code here. After a stop, it can start again.
"""

from collections.abc import Iterator

from sqlalchemy import ColumnElement, Table, delete, select, tuple_
from sqlalchemy.orm import Session

from syncpoint.store.database import Database
from syncpoint.store.tables import Base

_BATCH_SIZE = 400


def remove(database: Database, table: Table, condition: ColumnElement[bool]) -> None:
    key = list(table.primary_key)
    batch = select(*key).where(condition).limit(_BATCH_SIZE).correlate(None)
    while True:
        with database.engine.connect() as connection:
            if not (rows := connection.execute(batch).all()):
                return
        # No foreign key refers to a table whose key has several columns.
        these = key[0].in_([row[0] for row in rows]) if len(key) == 1 else tuple_(*key).in_(batch)
        remove_dependants(database, table, these)
        with database.engine.begin() as connection:
            connection.execute(delete(table).where(these))


def remove_dependants(
    database: Database, table: Table, condition: ColumnElement[bool], spared: Table | None = None
) -> None:
    for other, refers in _dependants(table, condition):
        if other is not spared:
            remove(database, other, refers)


def remove_at_once(session: Session, table: Table, condition: ColumnElement[bool]) -> None:
    """For a few rows that must go within the caller's transaction."""
    for other, refers in _dependants(table, condition):
        remove_at_once(session, other, refers)
    session.connection().execute(delete(table).where(condition))


def has_dependants(session: Session, table: Table, condition: ColumnElement[bool]) -> bool:
    return any(
        session.connection().scalar(select(select(other).where(refers).exists()))
        for other, refers in _dependants(table, condition)
    )


def _dependants(table: Table, condition: ColumnElement[bool]) -> Iterator[tuple[Table, ColumnElement[bool]]]:
    """Yields each table that refers to this one, with the condition for referring to the matching rows."""
    for other in Base.metadata.sorted_tables:
        for key in other.foreign_keys:
            if key.column.table is table:
                yield other, key.parent.in_(select(key.column).where(condition))
