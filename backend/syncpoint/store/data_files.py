"""Stores each data file once, under its SHA-256.

The database is all that servers and workers share, so the content is there too. It is split into chunks,
each written in a transaction of its own, so that no process holds a file and no other writer waits for one.
A file exists only once its row in `data_files` names the upload that its chunks belong to.
"""

import hashlib
import secrets
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from sqlalchemy import delete, func, insert, select, update
from sqlalchemy.orm import Session

from syncpoint.contract.data_files import DataFile
from syncpoint.contract.parsing import invalid
from syncpoint.store.database import Database, NotFoundError, chunks, upsert
from syncpoint.store.returning import returning
from syncpoint.store.tables import DataChunkRow, DataFileRow, now

CHUNK_BYTES = 2**21
_SILENT_UPLOAD = timedelta(hours=1)
# SQLite has no queue: a writer that waits only tries again now and then, so the lock must often be free.
_SQLITE_PAUSE_PER_SECOND_LOCKED = 0.5
_sqlite_turn = threading.Lock()


class Upload:
    """Takes one file's content, piece by piece. Call `discard` last, whatever has happened."""

    def __init__(self, database: Database, file_id: str) -> None:
        self._database, self._id, self._upload = database, file_id, secrets.token_hex(16)
        self._digest, self._size, self._chunks = hashlib.sha256(), 0, 0

    def add(self, content: bytes) -> None:
        self._digest.update(content)
        with _chunk_transaction(self._database) as session:
            row = {"upload": self._upload, "position": self._chunks, "content": content}
            session.connection().execute(insert(DataChunkRow), row)
        self._size += len(content)
        self._chunks += 1

    def finish(self) -> DataFile:
        if (found := self._digest.hexdigest()) != self._id:
            raise invalid("body", f"has the SHA-256 {found} and not {self._id}, so nothing was stored")
        with self._database.transaction() as session:
            if (
                session.scalar(select(func.count()).where(DataChunkRow.upload == self._upload))
                != self._chunks
            ):
                raise invalid("body", "paused for so long that its start has expired; send it again")
            # It takes the place of any earlier copy, which may be damaged.
            row = {"id": self._id, "size": self._size, "upload": self._upload, "used_at": now()}
            upsert(session, DataFileRow, ["id"], [row])
        return DataFile(id=self._id, size=self._size)

    def discard(self) -> None:
        """Deletes the chunks, unless they have become the file's."""
        with self._database.reading() as session:
            kept = session.scalar(select(DataFileRow.upload).where(DataFileRow.id == self._id))
        if kept != self._upload:
            _delete_chunks(self._database, self._upload)


def mark_used(session: Session, file_ids: Iterable[str]) -> dict[str, int]:
    """Postpones the files' expiry, and returns the size of each that exists."""
    sizes: dict[str, int] = {}
    for some in chunks(sorted(set(file_ids))):
        these = DataFileRow.id.in_(some)
        # In one order, so that two jobs with the same files cannot deadlock.
        session.execute(select(DataFileRow.id).where(these).order_by(DataFileRow.id).with_for_update()).all()
        marking = update(DataFileRow).where(these).values(used_at=now())
        sizes |= {row.id: row.size for row in returning(session, marking, DataFileRow.id, DataFileRow.size)}
    return sizes


def sizes(database: Database, file_ids: Iterable[str]) -> dict[str, int]:
    """Returns the size of each file that exists."""
    with database.reading() as session:
        return {
            row.id: row.size
            for some in chunks(file_ids)
            for row in session.execute(
                select(DataFileRow.id, DataFileRow.size).where(DataFileRow.id.in_(some))
            )
        }


def chunk(database: Database, file_id: str, position: int) -> bytes:
    its = select(DataChunkRow.content).join(DataFileRow, DataFileRow.upload == DataChunkRow.upload)
    with database.reading() as session:
        content = session.scalar(its.where(DataFileRow.id == file_id, DataChunkRow.position == position))
    if content is None:
        raise NotFoundError(f"The database lacks a part of the data file {file_id}.")
    return content


def delete_unused_chunks(database: Database) -> None:
    """Deletes those of expired or replaced files, and of uploads during which the service stopped."""
    unused = select(DataChunkRow.upload).except_(select(DataFileRow.upload)).subquery()
    silent = (
        select(DataChunkRow.upload)
        .where(DataChunkRow.upload.in_(select(unused)))
        .group_by(DataChunkRow.upload)
        .having(func.max(DataChunkRow.created_at) < now() - _SILENT_UPLOAD)
    )
    with database.reading() as session:
        uploads = session.scalars(silent).all()
    for upload in uploads:
        _delete_chunks(database, upload)


def _delete_chunks(database: Database, upload: str) -> None:
    is_its = DataChunkRow.upload == upload
    with database.reading() as session:
        positions = session.scalars(select(DataChunkRow.position).where(is_its)).all()
    for position in positions:
        with _chunk_transaction(database) as session:
            session.connection().execute(
                delete(DataChunkRow).where(is_its, DataChunkRow.position == position)
            )


@contextmanager
def _chunk_transaction(database: Database) -> Iterator[Session]:
    """On SQLite, these run one at a time and leave gaps for other writers, such as a worker's lease."""
    if database.engine.dialect.name != "sqlite":
        with database.transaction() as session:
            yield session
        return
    with _sqlite_turn:
        started = time.monotonic()
        with database.transaction() as session:
            yield session
        time.sleep((time.monotonic() - started) * _SQLITE_PAUSE_PER_SECOND_LOCKED)
