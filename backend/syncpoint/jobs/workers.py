"""Which workers are alive. The embedded broker answers no ping, so they sign in through the database."""

from datetime import timedelta

from sqlalchemy import ColumnElement, delete, select, update

from syncpoint.store.database import Database, changed_rows, insert_if_new
from syncpoint.store.tables import WorkerRow, now

PULSE_SECONDS = 5
_ALIVE_FOR = timedelta(seconds=3 * PULSE_SECONDS)


def is_alive() -> ColumnElement[bool]:
    return WorkerRow.seen_at > now() - _ALIVE_FOR


def seen(database: Database, name: str, device: str) -> None:
    with database.transaction() as session:
        if not changed_rows(session, update(WorkerRow).where(WorkerRow.name == name).values(seen_at=now())):
            insert_if_new(session, WorkerRow, name=name, device=device, seen_at=now())


def forget(database: Database, name: str) -> None:
    with database.transaction() as session:
        session.execute(delete(WorkerRow).where((WorkerRow.name == name) | ~is_alive()))


def live_devices(database: Database) -> list[str]:
    with database.transaction() as session:
        return list(session.scalars(select(WorkerRow.device).where(is_alive()).order_by(WorkerRow.device)))
