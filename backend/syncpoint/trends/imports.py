"""Lists a project's imports, undoes one, and restores it."""

from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import Session, aliased

from syncpoint.contract.alerts import UNRESOLVED
from syncpoint.contract.corrections import UNDO_PERIOD
from syncpoint.contract.imports import Import, UndoneImport
from syncpoint.contract.job import Page
from syncpoint.contract.parsing import invalid
from syncpoint.imports.dates import are_swapped
from syncpoint.imports.units import unit_factor
from syncpoint.report import imports as words
from syncpoint.store import audit_log, deleted_rows, paging, projects, write_steps
from syncpoint.store.database import Database, NotFoundError
from syncpoint.store.series import Scale
from syncpoint.store.tables import AlertRow, ChosenDirectionRow, ImportRow, PointRow, RunRow, TrendRow, now
from syncpoint.store.tables.points import is_counted
from syncpoint.trends import import_effects

_IS_LISTED = ImportRow.state.in_(("stored", "undone", "purged"))
# A correction shows in the first of them, and points with many runs have millions.
_MOST_PAIRS_COMPARED = 100_000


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
        return paging.newest(session, query, ImportRow.id, cursor, limit, describe)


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
        with steps.writing(None) as session:
            project_id = projects.find_and_lock(session, project).id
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

    def check(session: Session) -> dict[int, tuple[Scale, Scale]]:
        if (own := _row(session, project, import_id)).state != "undone":
            return {}
        # A deleted benchmark may come back too.
        deleted_rows.show(session)
        _check_nothing_took_its_place(session, own)
        scales = _former_scales(session, own)
        deleted_rows.show(session, False)
        return scales

    with write_steps.for_figures(database, row.added) as steps:
        with steps.writing_after(row.project_id, check) as (session, scales):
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
    is_rival: ColumnElement[bool] = ImportRow.id.in_(
        filter(None, (row.replaced_by, _corrector(session, row.id, later)))
    )
    if row.digest:
        is_rival |= ImportRow.digest == row.digest
    if rival := session.scalar(later.where(is_rival).limit(1)):
        problem = f"{words.label(describe(rival))} has since stored the same file, or a correction of it"
        raise invalid("import", f"{problem}, and restoring this one would blend the two; undo that one first")


def _corrector(session: Session, import_id: int, later: Select[ImportRow]) -> int | None:
    """Returns one of the later imports that has a figure of this one, with another unit or date order."""
    own, other = aliased(RunRow), aliased(RunRow)
    meets = (other.point_key == own.point_key) & (other.trend_id == own.trend_id)
    pairs = (
        select(other.import_id, TrendRow.unit, own.value, other.value, own.time, other.time)
        .select_from(own)
        .join(other, meets & (other.superseded == own.superseded))
        .join(TrendRow, TrendRow.id == own.trend_id)
        .where(own.import_id == import_id, other.import_id.in_(later.with_only_columns(ImportRow.id)))
        .where((own.value != other.value) | (own.time != other.time))
    )
    for other_id, unit, value, other_value, *times in session.execute(
        pairs.limit(_MOST_PAIRS_COMPARED)
    ).all():
        if are_swapped(*times) if value == other_value else unit_factor(value, other_value, unit):
            return other_id
    return None


def _former_scales(session: Session, row: ImportRow) -> dict[int, tuple[Scale, Scale]]:
    """Returns the present and the former scale of the import's trends that have another unit now."""
    scales = {}
    is_chosen = TrendRow.id.in_(select(ChosenDirectionRow.trend_id)).label("is_chosen")
    own = select(TrendRow.id, TrendRow.metric, TrendRow.unit, TrendRow.direction, is_chosen)
    for trend in (
        session.execute(own.where(TrendRow.id.in_(import_effects.trends_of(row.id)))) if row.scales else ()
    ):
        present = Scale(trend.unit, trend.direction)
        unit, direction = row.scales.get(str(trend.id), present)
        if (former := Scale(unit, present.direction if trend.is_chosen else direction)) == present:
            continue
        if not import_effects.has_other_runs(session, trend.id, [row.id]):
            scales[trend.id] = present, former
        elif former.unit not in (None, present.unit):
            problem = f"has {trend.metric} in {former.unit}, and that history is now in {present.unit}"
            raise invalid("import", f"{problem}; undo the later imports first")
    return scales
