"""Finds benchmarks that seem to have been renamed: one name stopped as another started."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from syncpoint.contract.corrections import SuggestedJoin
from syncpoint.contract.fields import canonical_json
from syncpoint.store import projects
from syncpoint.store.database import Database, chunks
from syncpoint.store.tables import ProjectRow, SeriesRow, TrendRow, now
from syncpoint.store.tables.history import IS_ARCHIVED

# Each stopped name is compared with each new one, on every view of the project's page.
_MOST_STOPPED, _MOST_STARTED = 20, 100
_FEWEST_POINTS = 3
# In units of the old name's mean gap between points.
_MISSED_GAPS, _MOST_GAPS_BETWEEN = 1.5, 3
_ALLOWED_PAUSE = timedelta(days=5)


class _Span(NamedTuple):
    name: str
    first: datetime
    last: datetime
    points: int
    overdue_at: datetime | None

    @property
    def gap(self) -> timedelta:
        return (self.last - self.first) / (self.points - 1)


def of_project(database: Database, project_name: str) -> list[SuggestedJoin]:
    """Looks at the main branch. Each name is in one pair at most, and similar names are paired first."""
    with database.reading() as session:
        project = projects.find(session, project_name)
        spans = _spans(session, project)
        latest = max((span.last for span in spans), default=now())
        stopped = [span for span in spans if span.points >= _FEWEST_POINTS and _has_stopped(span, latest)]
        stopped = sorted(stopped, key=lambda span: span.last)[-_MOST_STOPPED:]
        pairs = [
            (old, new)
            for old in stopped
            for new in [new for new in spans if _follows(old, new)][:_MOST_STARTED]
        ]
        shapes = _shapes(session, project, {span.name for pair in pairs for span in pair})
    pairs = _first_to_follow([(old, new) for old, new in pairs if shapes[old.name] & shapes[new.name]])
    paired: set[str] = set()
    suggestions = []
    for old, new in sorted(pairs, key=lambda pair: -_similarity(pair[0].name, pair[1].name)):
        if paired.isdisjoint((old.name, new.name)):
            paired |= {old.name, new.name}
            suggestions.append(
                SuggestedJoin(old=old.name, new=new.name, stopped_at=old.last, started_at=new.first)
            )
    return suggestions


def _first_to_follow(pairs: list[tuple[_Span, _Span]]) -> list[tuple[_Span, _Span]]:
    """A name that started well after another candidate is a new benchmark, however alike it looks."""
    starts: dict[str, datetime] = {}
    for old, new in pairs:
        starts[old.name] = min(new.first, starts.get(old.name, new.first))
    return [(old, new) for old, new in pairs if new.first - starts[old.name] <= _MOST_GAPS_BETWEEN * old.gap]


def _has_stopped(old: _Span, latest: datetime) -> bool:
    """A benchmark that runs less often than the others has not stopped."""
    return latest - old.last > _MISSED_GAPS * old.gap or bool(old.overdue_at and old.overdue_at < now())


def _follows(old: _Span, new: _Span) -> bool:
    """Both names may have the commit of the rename."""
    starts_then = old.last <= new.first <= old.last + max(_MOST_GAPS_BETWEEN * old.gap, _ALLOWED_PAUSE)
    return starts_then and new.last > old.last and _has_stopped(old, new.last)


def _of_main_branch(project: ProjectRow) -> Select[str]:
    return (
        select(SeriesRow.benchmark)
        .join(TrendRow)
        .where(SeriesRow.project_id == project.id, SeriesRow.branch == project.main_branch)
        .where(SeriesRow.schedule.is_(None), TrendRow.is_headline, TrendRow.points > 0, ~IS_ARCHIVED)
    )


def _spans(session: Session, project: ProjectRow) -> list[_Span]:
    """Returns only the names that ended before another began, and those that began after one ended."""
    trends, first, last = (
        _of_main_branch(project),
        func.min(TrendRow.first_time),
        func.max(TrendRow.latest_time),
    )
    ends = trends.with_only_columns(func.max(TrendRow.first_time), func.min(TrendRow.latest_time))
    last_start, first_end = session.execute(ends).one()
    if not (last_start and first_end and first_end <= last_start):
        return []
    query = trends.add_columns(first, last, func.max(TrendRow.points), func.max(TrendRow.overdue_at))
    query = query.group_by(SeriesRow.benchmark).having((last <= last_start) | (first >= first_end))
    return [
        span
        for span in map(_Span._make, session.execute(query.order_by(first, SeriesRow.benchmark)))
        if span.first
    ]


def _shapes(session: Session, project: ProjectRow, names: Collection[str]) -> dict[str, set[str]]:
    """Returns what must be the same for two names' series to be joined."""
    columns = (
        SeriesRow.params,
        SeriesRow.env,
        SeriesRow.device,
        SeriesRow.kind,
        TrendRow.metric,
        TrendRow.unit,
    )
    query = _of_main_branch(project).add_columns(SeriesRow.options, *columns)
    shapes = defaultdict[str, set[str]](set)
    for chunk in chunks(names):
        for name, options, *rest in session.execute(query.where(SeriesRow.benchmark.in_(chunk))):
            shapes[name].add(canonical_json([options | {"file": None}, *rest]))
    return shapes


@lru_cache(maxsize=_MOST_STOPPED * _MOST_STARTED)
def _similarity(old: str, new: str) -> float:
    return SequenceMatcher(None, old, new).ratio()
