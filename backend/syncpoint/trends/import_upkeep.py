"""Finishes the imports that a stopped server left, and removes the runs of those that will never count."""

import logging
from datetime import timedelta

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from syncpoint.contract.corrections import UNDO_PERIOD
from syncpoint.store import points, purging, series
from syncpoint.store.database import Database, changed_rows, chunks
from syncpoint.store.tables import Base, ImportRow, PointRow, ProjectRow, RunRow, SeriesRow, TrendRow, now
from syncpoint.store.write_steps import FIGURES_A_STEP, Steps
from syncpoint.trends import import_effects

_log = logging.getLogger(__name__)

# A server that has not touched its import for this long has stopped. If not, its next write is refused.
LONGEST_SILENCE = timedelta(seconds=40)
_TABLES = Base.metadata.tables


def run(database: Database) -> None:
    is_silent = ImportRow.working_at < now() - LONGEST_SILENCE
    is_expired = (ImportRow.state == "undone") & (ImportRow.changed_at < now() - UNDO_PERIOD)
    with database.reading() as session:
        due = session.scalars(
            select(ImportRow).where(is_silent | is_expired | (ImportRow.state == "abandoned"))
        ).all()
    steps = Steps(database)
    for row in due:
        with steps.writing(row.project_id) as session:
            unchanged = update(ImportRow).filter_by(id=row.id, state=row.state, working_at=row.working_at)
            if row.state == "storing":
                _log.warning("Import %s was not finished, so none of it is stored", row.id)
                if not changed_rows(session, unchanged.values(state="abandoned", working_at=None)):
                    continue
            elif not changed_rows(session, unchanged.values(working_at=row.working_at and now())):
                continue
        if row.working_at and row.state != "storing":
            import_effects.settle(steps, row.project_id, [row.id])
        else:
            _purge(steps, row)


def _purge(steps: Steps, row: ImportRow) -> None:
    for group in import_effects.trends_in_steps(steps, row.id):
        own = select(RunRow.trend_id, RunRow.point_key).where(
            RunRow.import_id == row.id, RunRow.trend_id.in_(group)
        )
        while True:
            with steps.reading() as session:
                places = {(trend_id, key) for trend_id, key in session.execute(own.limit(FIGURES_A_STEP))}
            if not places:
                break
            with steps.writing(row.project_id) as session:
                points.remove_hidden(session, row.id, places)
    _remove_empty_trends(steps, row.project_id)
    with steps.writing(row.project_id) as session:
        # A join may have moved some meanwhile. They would count without the import's row, so try again later.
        if session.scalar(select(RunRow.key).filter_by(import_id=row.id).limit(1)):
            return
        if row.state == "undone":
            session.execute(update(ImportRow).filter_by(id=row.id).values(state="purged", scales={}))
        else:
            session.execute(delete(ImportRow).filter_by(id=row.id))
            _remove_project_if_unused(session, row.project_id)


def _remove_project_if_unused(session: Session, project_id: int) -> None:
    """Such a project was created for an import that was never stored."""
    is_bare = (
        (ProjectRow.id == project_id) & ProjectRow.description.is_(None) & ProjectRow.repository.is_(None)
    )
    if not purging.has_dependants(session, _TABLES["projects"], ProjectRow.id == project_id):
        session.connection().execute(delete(ProjectRow).where(is_bare))


def _remove_empty_trends(steps: Steps, project_id: int) -> None:
    # An import that is being stored creates its trends before their runs.
    is_busy = select(ImportRow.id).filter_by(project_id=project_id, state="storing").exists()
    empty = select(TrendRow.id, TrendRow.series_id).join(SeriesRow)
    empty = empty.where(TrendRow.project_id == project_id, SeriesRow.kind == "imported", ~is_busy)
    for table in (PointRow, RunRow):
        empty = empty.where(~select(table.trend_id).where(table.trend_id == TrendRow.id).exists())
    with steps.reading() as session:
        found = session.scalars(empty).all()
    for ids in chunks(found):
        with steps.writing(project_id) as session:
            trends = session.execute(empty.where(TrendRow.id.in_(ids))).all()
            purging.remove_at_once(session, _TABLES["trends"], TrendRow.id.in_([one.id for one in trends]))
            series_ids = {trend.series_id for trend in trends}
            kept = set(session.scalars(select(TrendRow.series_id).where(TrendRow.series_id.in_(series_ids))))
            purging.remove_at_once(session, _TABLES["series"], SeriesRow.id.in_(series_ids - kept))
            series.choose_headlines(session, kept)
