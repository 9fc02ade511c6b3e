"""Hides what was deleted from every query of a session, until it is restored or purged.

A deleted project keeps its rows, and a deleted benchmark is renamed to the id of its deletion. A table needs
no code for this: its columns say whether it belongs to a project, a benchmark, a series or a trend.
"""

from typing import Any

from sqlalchemy import ColumnElement, and_, inspect, select, true
from sqlalchemy.orm import ORMExecuteState, Session, with_loader_criteria

from syncpoint.store.tables import (
    Base,
    DeletionRow,
    PeriodChangeRow,
    PointRow,
    ProjectRow,
    RunRow,
    SeriesRow,
    TrendRow,
)

# Plain tables, so that these subqueries are not filtered themselves.
_deletions, _series, _trends = (row.__table__.alias() for row in (DeletionRow, SeriesRow, TrendRow))
_PROJECTS = select(_deletions.c.project_id).where(_deletions.c.is_project)
_BENCHMARKS = select(_deletions.c.id)
_SERIES = select(_series.c.id).where(
    _series.c.project_id.in_(select(_deletions.c.project_id)), _series.c.benchmark.in_(_BENCHMARKS)
)
_TRENDS = select(_trends.c.id).where(_trends.c.series_id.in_(_SERIES))
_BY_FOREIGN_KEY = {"projects.id": _PROJECTS, "series.id": _SERIES, "trends.id": _TRENDS}
# These are read by the thousand, and only through their trend.
_UNFILTERED = (PointRow, RunRow, PeriodChangeRow)


def _is_visible(entity: Any) -> ColumnElement[bool]:
    mapper = inspect(entity).mapper if hasattr(entity, "__table__") else None
    if mapper is None or mapper.class_ in _UNFILTERED:
        return true()
    deleted = {
        name: _BY_FOREIGN_KEY[key.target_fullname]
        for name, column in mapper.columns.items()
        for key in column.foreign_keys
        if key.target_fullname in _BY_FOREIGN_KEY
    }
    if "benchmark" in mapper.columns:
        deleted["benchmark"] = _BENCHMARKS
    if mapper.class_ is ProjectRow:
        deleted["id"] = _PROJECTS
    conditions = []
    for name, ids in deleted.items():
        column = getattr(entity, name)
        is_kept = column.not_in(ids)
        conditions.append(column.is_(None) | is_kept if mapper.columns[name].nullable else is_kept)
    return and_(true(), *conditions)


# One option for all tables, since each further option would add to the cost of every query.
_ONLY_VISIBLE = with_loader_criteria(
    Base, lambda entity: _is_visible(entity), include_aliases=True, propagate_to_loaders=False
)


def hide(state: ORMExecuteState) -> None:
    """Handles a session's `do_orm_execute` event."""
    is_query = state.is_select and not (state.is_column_load or state.is_relationship_load)
    if is_query and not state.session.info.get("shows_deleted"):
        state.statement = state.statement.options(_ONLY_VISIBLE)


def show(session: Session, shown: bool = True) -> None:
    """Lets this session see them from now on."""
    session.info["shows_deleted"] = shown
