"""Copies every table from SQLite into an empty Postgres database of the same schema."""

import hashlib
from collections.abc import Iterator
from typing import Any

import psycopg
from sqlalchemy import JSON, Connection, Table, Text, cast, func, select

from syncpoint.settings import StartupError
from syncpoint.store.tables import Base

# The batch is small, since a row may contain an archive of 50 MB.
_ROWS_AT_ONCE = 20


def copy_tables(source: Connection, target: Connection) -> None:
    """Copies within the target's transaction, and reads each table back to verify it."""
    for table in Base.metadata.sorted_tables:
        try:
            _copy(table, source, target)
        except psycopg.Error as error:
            raise StartupError(
                f"Postgres refused the table {table.name}, so nothing was changed: {error}"
            ) from error
        if _digest(table, source) != _digest(table, target):
            raise StartupError(f"The copy of the table {table.name} differs, so nothing was changed.")
    for table in Base.metadata.sorted_tables:
        if (column := table.autoincrement_column) is not None:
            sequence = func.pg_get_serial_sequence(_quoted(target, table.name), column.name)
            target.execute(select(func.setval(sequence, func.coalesce(func.max(column), 0) + 1, False)))
        target.exec_driver_sql(f"ANALYZE {_quoted(target, table.name)}")


def _copy(table: Table, source: Connection, target: Connection) -> None:
    driver = target.connection.driver_connection
    assert isinstance(driver, psycopg.Connection)
    columns = ", ".join(_quoted(target, column.name) for column in table.columns)
    with driver.cursor().copy(f"COPY {_quoted(target, table.name)} ({columns}) FROM STDIN") as copy:
        for row in _rows(table, source):
            copy.write_row(row)


def _rows(table: Table, connection: Connection) -> Iterator[tuple[Any, ...]]:
    # JSON is copied as text, so that JSON's null does not become SQL's.
    columns = [cast(one, Text) if isinstance(one.type, JSON) else one for one in table.columns]
    yield from map(tuple, connection.execute(select(*columns).execution_options(yield_per=_ROWS_AT_ONCE)))


def _digest(table: Table, connection: Connection) -> int:
    """Sums the rows' hashes, since the two databases sort text differently."""
    return sum(map(_row_digest, _rows(table, connection)))


def _row_digest(row: tuple[Any, ...]) -> int:
    # Writing gigabytes of data files as text would take longer than copying them.
    values = [hashlib.sha256(value).digest() if isinstance(value, bytes) else value for value in row]
    return int.from_bytes(hashlib.sha256(repr(values).encode()).digest())


def _quoted(connection: Connection, name: str) -> str:
    return connection.dialect.identifier_preparer.quote(name)
