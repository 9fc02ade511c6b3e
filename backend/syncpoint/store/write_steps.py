"""Runs a small change to a history in one transaction, and a large one in many short ones."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from syncpoint.store import audit_log, projects
from syncpoint.store.database import Database
from syncpoint.store.tables import ImportRow

Found = TypeVar("Found")

# As many as are written in about a tenth of a second.
FIGURES_A_STEP = 5_000
# SQLite has no queue: a waiting writer tries again every 100 ms, and must find the lock free.
_PAUSE_SECONDS = 0.11
_LONGEST_WITHOUT_PAUSE_SECONDS = 0.5


class Steps:
    def __init__(self, database: Database, session: Session | None = None) -> None:
        """With a session, every step is a part of its transaction."""
        self._database, self._session = database, session
        self.is_one_transaction = session is not None
        self._last_commit = self._last_pause = 0.0

    @contextmanager
    def reading(self) -> Iterator[Session]:
        if self._session:
            yield self._session
        else:
            with self._database.reading() as session:
                yield session

    @contextmanager
    def writing(self, project_id: int | None) -> Iterator[Session]:
        """Locks the project, if one is given."""
        with self._transaction() as session:
            if project_id is not None:
                projects.lock(session, project_id)
            yield session
            session.flush()

    @contextmanager
    def writing_after(
        self, project_id: int, read: Callable[[Session], Found]
    ) -> Iterator[tuple[Session, Found]]:
        """Gives the write what `read` finds, which may take too long to hold the lock for.

        So it reads first, and again under the lock only if an import or a correction came in between.
        """
        if self.is_one_transaction:
            with self.writing(project_id) as session:
                yield session, read(session)
            return
        with self.reading() as session:
            seen, found = _last_changes(session, project_id), read(session)
        with self.writing(project_id) as session:
            yield session, found if _last_changes(session, project_id) == seen else read(session)

    @contextmanager
    def _transaction(self) -> Iterator[Session]:
        if self._session:
            yield self._session
            return
        missing = self._last_commit + _PAUSE_SECONDS - time.monotonic()
        is_due = missing <= 0 or self._last_commit - self._last_pause > _LONGEST_WITHOUT_PAUSE_SECONDS
        if is_due and self._database.engine.dialect.name == "sqlite":
            time.sleep(max(missing, 0))
            self._last_pause = time.monotonic()
        with self._database.transaction() as session:
            yield session
        self._last_commit = time.monotonic()


def _last_changes(session: Session, project_id: int) -> tuple[object, ...]:
    of_imports = select(func.max(ImportRow.changed_at)).where(ImportRow.project_id == project_id)
    return session.scalar(of_imports), audit_log.latest_id(session, project_id)


@contextmanager
def for_figures(database: Database, count: int) -> Iterator[Steps]:
    if count > FIGURES_A_STEP:
        yield Steps(database)
    else:
        with database.transaction() as session:
            yield Steps(database, session)
