"""Changes whether lower or higher is better for an imported metric."""

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from syncpoint.contract.imports import ChangedDirection, DirectionChange
from syncpoint.contract.parsing import invalid
from syncpoint.store import audit_log, bulk_insert, points, projects
from syncpoint.store.database import Database, chunks
from syncpoint.store.tables import ChosenDirectionRow, SeriesRow, TrendRow


def change(database: Database, project: str, wanted: DirectionChange, author: str) -> ChangedDirection:
    """Covers all parameters, branches and devices. The next analysis turns regressions into improvements."""
    with database.transaction() as session:
        project_id = projects.find(session, project).id
        projects.lock(session, project_id)
        query = select(TrendRow.id, TrendRow.direction, TrendRow.revision, SeriesRow.kind).join(SeriesRow)
        query = query.where(TrendRow.project_id == project_id, TrendRow.metric == wanted.metric)
        if wanted.benchmark:
            query = query.where(SeriesRow.benchmark == wanted.benchmark)
        if not (found := session.execute(query).all()):
            raise invalid("metric", f"{wanted.benchmark or project} has no metric named {wanted.metric!r}")
        if not (imported := [trend for trend in found if trend.kind == "imported"]):
            raise invalid(
                "metric", "is measured by Syncpoint, and only an imported one's direction can change"
            )
        marks = [(trend.id,) for trend in imported]
        bulk_insert.insert(session, ChosenDirectionRow, ["trend_id"], marks, "ON CONFLICT DO NOTHING")
        changed = [trend for trend in imported if trend.direction != wanted.direction]
        for ids in chunks(trend.id for trend in changed):
            session.execute(update(TrendRow).where(TrendRow.id.in_(ids)).values(direction=wanted.direction))
        # One with no revision has no figure that counts, and is not listed.
        listed = [trend.id for trend in changed if trend.revision]
        points.mark_changed(session, listed)
        if changed:
            detail = f"{wanted.metric}: {wanted.direction} is better"
            audit_log.record(session, project_id, author, "changed_direction", wanted.benchmark, detail)
    return ChangedDirection(**dict(wanted), series=len(listed))


def chosen(session: Session, project_id: int) -> dict[tuple[str, str], str | None]:
    """Returns the directions that people set, by benchmark and metric."""
    query = select(SeriesRow.benchmark, TrendRow.metric, TrendRow.direction).select_from(ChosenDirectionRow)
    query = query.join(TrendRow).join(SeriesRow).where(TrendRow.project_id == project_id)
    return {
        (benchmark, metric): direction for benchmark, metric, direction in session.execute(query.distinct())
    }
