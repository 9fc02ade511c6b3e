"""Which workers are alive. The embedded broker answers no ping, so they sign in through the database."""

from datetime import timedelta

from sqlalchemy import ColumnElement, delete, func, literal, select, update

from syncpoint.store.database import Database, changed_rows, insert_if_new
from syncpoint.store.tables import JobRow, WorkerRow, now

PULSE_SECONDS = 5
_ALIVE_FOR = timedelta(seconds=3 * PULSE_SECONDS)


def is_alive() -> ColumnElement[bool]:
    return WorkerRow.seen_at > now() - _ALIVE_FOR


def is_suited_to(device: str) -> ColumnElement[bool]:
    """Of jobs: whether a worker with this device may take them."""
    wanted, name = func.lower(JobRow.wanted_device), device.lower()
    if name.startswith("cpu ("):
        return wanted.is_(None) | (wanted == "cpu")
    # Unlike LIKE, this gives no meaning to a user's % or _.
    is_in_name = func.replace(literal(name), wanted, "") != name
    return wanted.is_(None) | wanted.in_(("gpu", "cuda")) | is_in_name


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
