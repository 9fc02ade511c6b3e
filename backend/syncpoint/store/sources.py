"""Stores each uploaded source tree once, under the hash of its contents."""

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from syncpoint.contract.suite import Source
from syncpoint.sources.archive import Tree
from syncpoint.store.database import Database, NotFoundError, changed_rows, insert_if_new
from syncpoint.store.tables import SourceRow, now


def add(database: Database, archive: bytes) -> Source:
    """Stores the archive. Raises ArchiveError if it is invalid."""
    source = Tree.from_archive(archive).describe()
    with database.transaction() as session:
        if not mark_used(session, source.id):
            insert_if_new(session, SourceRow, **source.model_dump(), archive=archive)
    return source


def mark_used(session: Session, source_id: str) -> bool:
    """Postpones the source's expiry, and returns whether it exists."""
    return (
        changed_rows(session, update(SourceRow).where(SourceRow.id == source_id).values(used_at=now())) == 1
    )


def exists(database: Database, source_id: str) -> bool:
    with database.reading() as session:
        return session.scalar(select(SourceRow.id).where(SourceRow.id == source_id)) is not None


def find(database: Database, source_id: str) -> Source:
    with database.transaction() as session:
        return _row(session, source_id).to_document(Source)


def tree(database: Database, source_id: str) -> Tree:
    with database.transaction() as session:
        archive = _row(session, source_id).archive
    return Tree.from_archive(archive)


def _row(session: Session, source_id: str) -> SourceRow:
    if row := session.get(SourceRow, source_id):
        return row
    raise NotFoundError(f"There is no source with the id {source_id!r}. It may have expired.")
