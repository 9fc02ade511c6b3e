"""Stores each uploaded source tree once, under the hash of its contents."""

import threading
from collections.abc import Collection

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from syncpoint.contract.suite import Source
from syncpoint.sources.archive import File, Listing, Member, Tree, opened, packed
from syncpoint.store.database import Database, NotFoundError, changed_rows, insert_if_new
from syncpoint.store.tables import SourceRow, now

# Loading an archive takes a few times its size in memory, so pages load one at a time.
_ONE_ARCHIVE = threading.Lock()


def add(database: Database, archive: bytes) -> Source:
    """Stores the archive. Raises ArchiveError if it is invalid."""
    source = Listing.from_archive(archive).source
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
    return Tree.from_archive(_archive(database, source_id))


def listing(database: Database, source_id: str) -> Listing:
    with _ONE_ARCHIVE:
        return Listing.from_archive(_archive(database, source_id))


def read(database: Database, source_id: str, paths: Collection[str]) -> dict[str, File]:
    """Check their sizes in the listing first."""
    with _ONE_ARCHIVE, opened(_archive(database, source_id)) as members:
        return {member.path: member.read() for member in members if member.path in paths}


def add_edited(database: Database, source_id: str, path: str, content: bytes) -> Source:
    """Stores a copy of the source in which one file has other content."""
    with _ONE_ARCHIVE:
        with opened(_archive(database, source_id)) as members:
            edited = packed(
                Member.of(path, File(content, one.kind)) if one.path == path else one for one in members
            )
        return add(database, edited)


def _archive(database: Database, source_id: str) -> bytes:
    with database.transaction() as session:
        return _row(session, source_id).archive


def _row(session: Session, source_id: str) -> SourceRow:
    if row := session.get(SourceRow, source_id):
        return row
    raise NotFoundError(f"There is no source with the id {source_id!r}. It may have expired.")
