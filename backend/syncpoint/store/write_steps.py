"""Runs a small change to a history in one transaction, and a large one in many short ones."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.orm import Session

from syncpoint.store import projects
from syncpoint.store.database import Database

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
    def _transaction(self) -> Iterator[Session]:
        if self._session:
            yield self._session
            return
        missing = self._last_commit + _PAUSE_SECONDS - time.monotonic()
        if missing <= 0 or self._last_commit - self._last_pause > _LONGEST_WITHOUT_PAUSE_SECONDS:
            time.sleep(max(missing, 0))
            self._last_pause = time.monotonic()
        with self._database.transaction() as session:
            yield session
        self._last_commit = time.monotonic()


@contextmanager
def for_figures(database: Database, count: int) -> Iterator[Steps]:
    if count > FIGURES_A_STEP:
        yield Steps(database)
    else:
        with database.transaction() as session:
            yield Steps(database, session)
