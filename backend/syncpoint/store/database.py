"""Connects to SQLite or Postgres, and provides the statements that differ between the two."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import islice
from typing import Any, TypeVar

from sqlalchemy import Executable, create_engine, event, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError
from sqlalchemy.orm import Session, sessionmaker

from syncpoint.settings import StartupError
from syncpoint.store import deleted_rows
from syncpoint.store.tables import Base

Item = TypeVar("Item")

# The first version with NULLS LAST and FILTER.
_OLDEST_SQLITE = (3, 30)
_SQLITE_WAIT_SECONDS = 30
# A connection for every thread of a server, so that waiting writers never block a reader.
_SQLITE_POOL = {"pool_size": 10, "max_overflow": 50, "pool_use_lifo": True}
# SQLite before 3.32 allows 999 parameters in a statement, which leaves room for two lists of this length.
_CHUNK_SIZE = 450
_EXAMPLES = "postgresql://user:password@host/name or sqlite:////path/to/file.db"


class NotFoundError(LookupError):
    pass


class Database:
    def __init__(self, url: str, longest_pause_seconds: int | None = None) -> None:
        """Postgres ends a transaction that is idle for longer than `longest_pause_seconds`."""
        try:
            parsed = make_url(url)
        except (ArgumentError, ValueError):
            raise StartupError(f"SYNCPOINT_DATABASE_URL should look like {_EXAMPLES}.") from None
        if parsed.get_backend_name() in ("postgres", "postgresql"):
            # Imported here, so that SQLite's users do not pay for the driver's memory.
            from syncpoint.store import postgres

            self.engine = postgres.engine(parsed, longest_pause_seconds)
            reader = postgres.engine(parsed, isolation_level="AUTOCOMMIT")
        elif parsed.get_backend_name() == "sqlite" and parsed.database not in (None, "", ":memory:"):
            _check_sqlite_version()
            # Its driver starts no transaction for a read anyway.
            reader = self.engine = create_engine(
                parsed, connect_args={"timeout": _SQLITE_WAIT_SECONDS}, **_SQLITE_POOL
            )
            event.listen(
                self.engine, "connect", lambda connection, _: connection.execute("PRAGMA foreign_keys=ON")
            )
        else:
            raise StartupError(f"SYNCPOINT_DATABASE_URL should look like {_EXAMPLES}.")
        self._sessions = sessionmaker(self.engine, expire_on_commit=False)
        self._readers, self._reading_engine = sessionmaker(reader, autoflush=False), reader
        for sessions in (self._sessions, self._readers):
            event.listen(sessions, "do_orm_execute", deleted_rows.hide)

    def close(self) -> None:
        for engine in (self.engine, self._reading_engine):
            engine.dispose()

    def transaction(self) -> AbstractContextManager[Session]:
        return self._sessions.begin()

    def reading(self) -> AbstractContextManager[Session]:
        """Opens a session for code that only reads. On Postgres it starts no transaction."""
        return self._readers()


def _check_sqlite_version() -> None:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise StartupError(
            f"This Python uses SQLite {sqlite3.sqlite_version}, and Syncpoint needs "
            f"{'.'.join(map(str, _OLDEST_SQLITE))} or later. Use a Python that brings its own, such as "
            "conda's or uv's, or set SYNCPOINT_DATABASE_URL to a Postgres database."
        )


def chunks(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Splits the items into lists that are short enough for an IN clause."""
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, _CHUNK_SIZE)), [])


def dialect_insert(session: Session, table: type[Base]) -> sqlite.Insert | postgresql.Insert:
    """Returns an INSERT that can take an ON CONFLICT clause."""
    return sqlite.insert(table) if session.get_bind().dialect.name == "sqlite" else postgresql.insert(table)


def insert_if_new(session: Session, table: type[Base], **values: Any) -> bool:
    """Inserts the row unless it exists, and says whether it did. Concurrent callers are safe."""
    statement = dialect_insert(session, table).on_conflict_do_nothing()
    return (
        session.connection().execute(statement.execution_options(preserve_rowcount=True), values).rowcount
        == 1
    )


def upsert(session: Session, table: type[Base], key: Sequence[str], rows: Iterable[dict[str, Any]]) -> None:
    """Inserts the rows in order. A row whose `key` columns match an existing row updates that row."""
    insert = dialect_insert(session, table)
    for chunk in chunks(rows):
        changes = {name: insert.excluded[name] for name in chunk[0] if name not in key}
        statement = insert.on_conflict_do_update(
            index_elements=[insert.table.c[name] for name in key], set_=changes
        )
        session.connection().execute(statement, chunk)


def changed_rows(session: Session, statement: Executable) -> int:
    return session.connection().execute(statement).rowcount


def is_out_of_space(cause: BaseException) -> bool:
    """Says whether the driver's own error means a full disk."""
    return (
        getattr(cause, "sqlite_errorname", None) == "SQLITE_FULL"
        or getattr(cause, "sqlstate", None) == "53100"
    )
