"""Removes rows for good, with all that refers to them, in transactions that keep no other writer waiting.

It follows the schema's foreign keys, so a new table needs no code here. After a stop, it can start again.
"""

from sqlalchemy import ColumnElement, Table, delete, select, tuple_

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
    for other in Base.metadata.sorted_tables:
        for key in other.foreign_keys:
            if key.column.table is table and other is not spared:
                remove(database, other, key.parent.in_(select(key.column).where(condition)))
