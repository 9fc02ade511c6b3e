"""Connections to SQLite or Postgres."""

from contextlib import AbstractContextManager
from typing import Any

from sqlalchemy import Executable, create_engine, event, make_url
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError
from sqlalchemy.orm import Session, sessionmaker

from syncpoint.settings import StartupError
from syncpoint.store.tables import Base

_SQLITE_WAIT_SECONDS = 30
_POSTGRES_CONNECT_SECONDS = 5
_EXAMPLES = "postgresql://user:password@host/name or sqlite:////path/to/file.db"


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
    dialect = sqlite if session.get_bind().dialect.name == "sqlite" else postgresql
    statement = dialect.insert(table).values(**values).on_conflict_do_nothing()
    return changed_rows(session, statement.execution_options(preserve_rowcount=True)) == 1


def changed_rows(session: Session, statement: Executable) -> int:
    return session.connection().execute(statement).rowcount
