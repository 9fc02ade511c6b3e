"""Tells Postgres of an import at once. It would notice within a minute, but until then it plans for the
tables as they were, and a page can take twenty times as long."""

from sqlalchemy import text
from sqlalchemy.orm import Session

from syncpoint.store.tables import PointRow, ProjectRow, RunRow, SeriesRow, SubmitterRow, TrendRow

_FEWEST_RUNS = 200
# A large table takes longer to sample, and is only ever read by its keys.
_GROWTH = {ProjectRow: 1.2, SeriesRow: 1.2, TrendRow: 1.2, SubmitterRow: 1.2, RunRow: 8, PointRow: 8}
_PAGES = text(
    "SELECT relpages, pg_relation_size(oid) / current_setting('block_size')::int "
    "FROM pg_class WHERE oid = to_regclass(:name)"
)


def note_import(session: Session, runs_added: int) -> None:
    connection = session.connection()
    if connection.dialect.name != "postgresql" or runs_added < _FEWEST_RUNS:
        return
    for table, growth in _GROWTH.items():
        known, actual = connection.execute(_PAGES, {"name": table.__tablename__}).one()
        if actual > known * growth:
            connection.exec_driver_sql(f"ANALYZE (SKIP_LOCKED) {table.__tablename__}")
