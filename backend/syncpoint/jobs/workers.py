"""Which workers are alive, and which jobs they may take.

The embedded broker has no remote control, so workers sign in through the database.
"""

import platform
import secrets
from dataclasses import asdict, dataclass, field
from datetime import timedelta
from importlib.metadata import version

from sqlalchemy import bindparam, delete, select, update
from sqlalchemy.orm import aliased

from syncpoint.contract.narrowing import EXACTLY
from syncpoint.store import audit_log
from syncpoint.store.database import Database, NotFoundError, changed_rows, insert_if_new
from syncpoint.store.tables import JobRow, UtcDateTime, WorkerPauseRow, WorkerRow, now

HEARTBEAT_SECONDS = 5
_ALIVE_FOR = timedelta(seconds=3 * HEARTBEAT_SECONDS)
_LOST_IS_SHOWN_FOR = timedelta(days=1)

_ALIVE_SINCE = bindparam("alive_since", callable_=lambda: now() - _ALIVE_FOR, type_=UtcDateTime)
IS_ALIVE = (WorkerRow.seen_at > _ALIVE_SINCE) & ~WorkerRow.has_stopped
IS_PAUSED = WorkerRow.name.in_(select(WorkerPauseRow.name).correlate(None))
IS_ABLE = IS_ALIVE & ~WorkerRow.is_stopping & WorkerRow.problem.is_(None)
TAKES_JOBS = IS_ABLE & ~IS_PAUSED
IS_BUSY = select(JobRow.id).where(JobRow.status == "running", JobRow.worker_id == WorkerRow.id).exists()


@dataclass(frozen=True)
class WorkerInfo:
    """A worker as it describes itself.

    The name lasts through restarts, so that a job can ask for it. The id is one process's.
    """

    name: str
    device: str
    has_gpu: bool = True
    host: str = field(default_factory=platform.node)
    id: str = field(default_factory=lambda: secrets.token_hex(8))


def suits(worker: WorkerInfo | WorkerRow, wanted_device: str | None, wanted_worker: str | None) -> bool:
    if wanted_worker and wanted_worker.lower() != worker.name.lower():
        return False
    if not wanted_device:
        return True
    has, wanted = _words(worker.device), _words(wanted_device)
    # A variant's name adds words at the end (Ti, NVL), so the brand in front may still be left out.
    if (model := wanted.removeprefix(f" {EXACTLY} ")) and model != wanted:
        return has.endswith(f" {model}")
    return (wanted in (" gpu ", " cuda ") or wanted in has) if worker.has_gpu else wanted == " cpu "


def _words(name: str) -> str:
    """With a space on either side, so that only whole words match: an A10 is no A100."""
    return f" {name.lower().replace('-', ' ')} "


def seen(
    database: Database,
    worker: WorkerInfo,
    is_stopping: bool = False,
    problem: str | None = None,
    misses_messages: bool = False,
) -> None:
    """Records a worker's heartbeat, and signs it in if it is new."""
    state = asdict(worker) | {
        "is_stopping": is_stopping,
        "problem": problem,
        "misses_messages": misses_messages,
    }
    with database.transaction() as session:
        own = update(WorkerRow).where(WorkerRow.id == worker.id)
        if not changed_rows(session, own.values(**state, seen_at=now())):
            insert_if_new(
                session, WorkerRow, **state, version=version("syncpoint"), started_at=now(), seen_at=now()
            )


def sign_out(database: Database, worker: WorkerInfo) -> None:
    """A paused worker stays listed, since its pause will hold again when it returns."""
    is_own = WorkerRow.id == worker.id
    with database.transaction() as session:
        changed_rows(session, delete(WorkerRow).where(is_own, ~IS_PAUSED))
        changed_rows(session, update(WorkerRow).where(is_own).values(has_stopped=True))


def forget(database: Database, name: str, admin: str) -> bool:
    """Removes the lost and stopped workers of that name. Returns False if there are only live ones."""
    is_named = WorkerRow.name == name
    with database.transaction() as session:
        removed = changed_rows(session, delete(WorkerRow).where(is_named, ~IS_ALIVE))
        if not session.scalar(select(WorkerRow.id).where(is_named).limit(1)):
            if not removed:
                raise unknown(name)
            changed_rows(session, delete(WorkerPauseRow).where(WorkerPauseRow.name == name))
        if removed:
            audit_log.record(session, None, admin, "forgot", None, name)
        return bool(removed)


def unknown(name: str) -> NotFoundError:
    return NotFoundError(f"There is no worker named {name!r}.")


def forget_lost(database: Database) -> None:
    """Removes silent workers once another has taken their name, or after a day unless they are paused."""
    other = aliased(WorkerRow)
    is_replaced = select(other.id).where(other.name == WorkerRow.name, other.seen_at > WorkerRow.seen_at)
    is_old = WorkerRow.seen_at < now() - _LOST_IS_SHOWN_FOR
    is_forgotten = ~IS_ALIVE & (is_replaced.exists() | (is_old & ~IS_PAUSED))
    with database.transaction() as session:
        if ids := session.scalars(select(WorkerRow.id).where(is_forgotten)).all():
            session.execute(delete(WorkerRow).where(WorkerRow.id.in_(ids)))


def ready(database: Database) -> list[WorkerRow]:
    with database.reading() as session:
        return list(session.scalars(select(WorkerRow).where(TAKES_JOBS).order_by(WorkerRow.name)))


def paused(database: Database) -> list[WorkerRow]:
    """Returns those that would be ready if they were resumed."""
    with database.reading() as session:
        return list(session.scalars(select(WorkerRow).where(IS_ABLE, IS_PAUSED).order_by(WorkerRow.name)))


def live_devices(database: Database) -> list[str]:
    with database.reading() as session:
        return sorted(session.scalars(select(WorkerRow.device).where(IS_ABLE)))
