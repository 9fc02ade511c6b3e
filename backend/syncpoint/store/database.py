"""Connections to SQLite or Postgres."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from sqlalchemy import Executable, create_engine, event, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError
from sqlalchemy.orm import Session, sessionmaker

from syncpoint.settings import StartupError
from syncpoint.store.tables import Base

_SQLITE_WAIT_SECONDS = 30
_POSTGRES_CONNECT_SECONDS = 5
# Both databases limit the parameters of one statement.
_MOST_LISTED = 1_000
_EXAMPLES = "postgresql://user:password@host/name or sqlite:////path/to/file.db"


Item = TypeVar("Item")


class NotFoundError(LookupError):
    pass


class Database:
    def __init__(self, url: str) -> None:
        try:
            parsed = make_url(url)
        except (ArgumentError, ValueError):
            raise StartupError(f"SYNCPOINT_DATABASE_URL should look like {_EXAMPLES}.") from None
        if parsed.get_backend_name() in ("postgres", "postgresql"):
            self.engine = create_engine(
                parsed.set(drivername="postgresql+psycopg"),
                pool_pre_ping=True,
                connect_args={"connect_timeout": _POSTGRES_CONNECT_SECONDS},
            )
        elif parsed.get_backend_name() == "sqlite" and parsed.database not in (None, "", ":memory:"):
            self.engine = create_engine(parsed, connect_args={"timeout": _SQLITE_WAIT_SECONDS})
            event.listen(
                self.engine, "connect", lambda connection, _: connection.execute("PRAGMA foreign_keys=ON")
            )
        else:
            raise StartupError(f"SYNCPOINT_DATABASE_URL should look like {_EXAMPLES}.")
        self._sessions = sessionmaker(self.engine, expire_on_commit=False)

    def transaction(self) -> AbstractContextManager[Session]:
        return self._sessions.begin()


def insert_if_new(session: Session, table: type[Base], **values: Any) -> bool:
    """Safe against another process that inserts the same row at the same moment."""
    statement = _insert(session, table).values(**values).on_conflict_do_nothing()
    return changed_rows(session, statement.execution_options(preserve_rowcount=True)) == 1


def insert_new(session: Session, table: type[Base], rows: list[dict[str, Any]]) -> None:
    if rows:
        session.connection().execute(_insert(session, table).on_conflict_do_nothing(), rows)


def upsert(session: Session, table: type[Base], key: Sequence[str], rows: list[dict[str, Any]]) -> None:
    if rows:
        statement = _insert(session, table)
        changes = {name: statement.excluded[name] for name in rows[0] if name not in key}
        session.connection().execute(statement.on_conflict_do_update(index_elements=key, set_=changes), rows)


def _insert(session: Session, table: type[Base]) -> sqlite.Insert | postgresql.Insert:
    return (sqlite.insert if session.get_bind().dialect.name == "sqlite" else postgresql.insert)(table)


def chunks(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    """Each short enough for an IN."""
    return (items[start : start + _MOST_LISTED] for start in range(0, len(items), _MOST_LISTED))


def changed_rows(session: Session, statement: Executable) -> int:
    return session.connection().execute(statement).rowcount
