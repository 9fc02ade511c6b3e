"""Lists a project's imports, undoes one, and restores it."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session, aliased

from syncpoint.contract.alerts import UNRESOLVED
from syncpoint.contract.corrections import UNDO_PERIOD
from syncpoint.contract.imports import Import, UndoneImport
from syncpoint.contract.job import Page
from syncpoint.contract.parsing import invalid
from syncpoint.report import imports as words
from syncpoint.store import audit_log, projects, write_steps
from syncpoint.store.database import Database, NotFoundError
from syncpoint.store.series import Scale
from syncpoint.store.tables import AlertRow, ImportRow, PointRow, RunRow, TrendRow, now
from syncpoint.store.tables.points import is_counted
from syncpoint.trends import import_effects

_IS_LISTED = ImportRow.state.in_(("stored", "undone", "purged"))


def describe(row: ImportRow) -> Import:
    is_stored, until = row.state == "stored", row.changed_at + UNDO_PERIOD
    return row.to_document(
        Import,
        status="stored" if is_stored else "replaced" if row.replaced_by else "undone",
        undone_at=None if is_stored else row.changed_at,
        undo_until=until if row.state == "undone" and until > now() else None,
    )


def newest(database: Database, project: str, cursor: int | None, limit: int) -> Page[Import]:
    with database.reading() as session:
        query = select(ImportRow).where(
            ImportRow.project_id == projects.find(session, project).id, _IS_LISTED
        )
        if cursor is not None:
            query = query.where(ImportRow.id < cursor)
        rows = session.scalars(query.order_by(ImportRow.id.desc()).limit(limit + 1)).all()
    return Page(
        items=list(map(describe, rows[:limit])), next=str(rows[limit - 1].id) if len(rows) > limit else None
    )


def _row(session: Session, project: str, import_id: int) -> ImportRow:
    own = select(ImportRow).filter_by(id=import_id, project_id=projects.find(session, project).id)
    if row := session.scalar(own.where(_IS_LISTED).execution_options(populate_existing=True)):
        return row
    raise NotFoundError(f"{project} has no import with the id {import_id}.")


def find(database: Database, project: str, import_id: int) -> UndoneImport:
    """Returns the import, with what undoing it would take along."""
    with database.reading() as session:
        row = _row(session, project, import_id)
        emptied = alerts = 0
        if row.state == "stored":
            trends, sibling = import_effects.trends_of(row.id), aliased(TrendRow)
            others = select(PointRow.id).join(sibling, sibling.id == PointRow.trend_id)
            others = others.where(PointRow.import_id.is_distinct_from(row.id), is_counted(PointRow))
            series = select(TrendRow.series_id).where(TrendRow.id.in_(trends)).distinct().subquery()
            has_others = others.where(sibling.series_id == series.c.series_id).exists()
            emptied = session.scalars(select(func.count()).select_from(series).where(~has_others)).one()
            unresolved = select(func.count(AlertRow.id)).where(AlertRow.status.in_(UNRESOLVED))
            alerts = session.scalars(unresolved.where(AlertRow.trend_id.in_(trends))).one()
    return UndoneImport(**dict(describe(row)), emptied_series=emptied, alerts=alerts)


def hide(row: ImportRow, author: str, replaced_by: int | None = None) -> None:
    row.state, row.undone_by, row.replaced_by = "undone", author, replaced_by
    row.changed_at = row.working_at = now()


def undo(database: Database, project: str, import_id: int, author: str) -> UndoneImport:
    """Removes the figures that the import added. Undoing it again changes nothing."""
    before = find(database, project, import_id)
    with write_steps.for_figures(database, before.added) as steps:
        with steps.reading() as session:
            project_id = projects.find(session, project).id
        with steps.writing(project_id) as session:
            if is_stored := (row := _row(session, project, import_id)).state == "stored":
                hide(row, author)
                audit_log.record(session, project_id, author, "undid_import", None, _summary(row))
        if is_stored:
            import_effects.settle(steps, project_id, [import_id])
    return before.model_copy(update=dict(describe(row)))


def restore(database: Database, project: str, import_id: int, author: str) -> Import:
    """Brings back an undone or replaced import, unless that would blend it with one that took its place."""
    with database.reading() as session:
        row = _row(session, project, import_id)
    if row.state == "stored":
        return describe(row)
    with write_steps.for_figures(database, row.added) as steps:
        with steps.reading() as session:
            _check_nothing_took_its_place(session, row)
            scales = _former_scales(session, row)
        with steps.writing(row.project_id) as session:
            if (row := _row(session, project, import_id)).state == "stored":
                return describe(row)
            if not describe(row).undo_until:
                days = UNDO_PERIOD.days
                raise invalid("import", f"was undone more than {days} days ago, and is gone; import it again")
            row.state, row.undone_by, row.replaced_by, row.scales = "stored", None, None, {}
            row.changed_at = row.working_at = now()
            import_effects.set_scales(session, row.project_id, scales)
            audit_log.record(session, row.project_id, author, "restored_import", None, _summary(row))
        import_effects.settle(steps, row.project_id, [import_id])
    return describe(row)


def _summary(row: ImportRow) -> str:
    one = describe(row)
    return f"Import {one.id} ({words.source(one)}): {words.contents(one)}"


def _check_nothing_took_its_place(session: Session, row: ImportRow) -> None:
    later = select(ImportRow).filter_by(project_id=row.project_id, state="stored")
    later = later.where(ImportRow.changed_at >= row.changed_at, ImportRow.added > 0)
    own, other = aliased(RunRow), aliased(RunRow)
    meets = select(other.import_id).select_from(own).where(own.import_id == row.id)
    meets = meets.join(other, (other.point_key == own.point_key) & (other.trend_id == own.trend_id))
    is_rival = (ImportRow.id == row.replaced_by) | ImportRow.id.in_(meets)
    if row.digest:
        is_rival |= ImportRow.digest == row.digest
    if rival := session.scalar(later.where(is_rival).limit(1)):
        problem = f"{words.label(describe(rival))} has since stored the same file or points"
        raise invalid("import", f"{problem}, and restoring this one would blend the two; undo that one first")


def _former_scales(session: Session, row: ImportRow) -> dict[int, tuple[Scale, Scale]]:
    """Returns the present and the former scale of the import's trends that have another unit now."""
    scales = {}
    own = select(TrendRow.id, TrendRow.metric, TrendRow.unit, TrendRow.direction)
    for trend in (
        session.execute(own.where(TrendRow.id.in_(import_effects.trends_of(row.id)))) if row.scales else ()
    ):
        present = Scale(trend.unit, trend.direction)
        if (former := Scale(*row.scales.get(str(trend.id), present))) == present:
            continue
        if not import_effects.has_other_runs(session, trend.id, [row.id]):
            scales[trend.id] = present, former
        elif former.unit not in (None, present.unit):
            problem = f"has {trend.metric} in {former.unit}, and that history is now in {present.unit}"
            raise invalid("import", f"{problem}; undo the later imports first")
    return scales
