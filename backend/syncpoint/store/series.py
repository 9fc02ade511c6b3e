"""Identifies a series, and creates its row and one trend for each of its metrics."""

import hashlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

from sqlalchemy import insert, select, update
from sqlalchemy.orm import Session, lazyload

from syncpoint.contract.fields import canonical_json
from syncpoint.contract.history import SeriesKind
from syncpoint.contract.metrics import HEADLINES, SCRIPT_HEADLINE
from syncpoint.contract.parsing import invalid
from syncpoint.report.units import assignments, case_label, printable
from syncpoint.store import bulk_insert, points
from syncpoint.store.database import chunks
from syncpoint.store.tables import (
    ArchivedBenchmarkRow,
    PointRow,
    ProjectRow,
    SeriesRow,
    SubmitterRow,
    TrendRow,
)
from syncpoint.store.tables.points import is_counted

# For a query that has the trend.
HAS_POINTS = select(PointRow.id).where(PointRow.trend_id == TrendRow.id, is_counted(PointRow)).exists()


@dataclass(frozen=True)
class SeriesKey:
    """Results belong to one series if they agree in all of these fields."""

    project_id: int
    benchmark: str
    params: dict[str, Any]
    branch: str
    device: str
    kind: SeriesKind
    options: dict[str, Any] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    # A schedule repeats old code, which must not alternate with the branch's new code.
    schedule: str | None = None

    @cached_property
    def id(self) -> str:
        """Hashes the fields. Stored series depend on this exact form."""
        case = canonical_json([self.benchmark, self.params, self.options, self.env])
        parts: list[object] = [self.project_id, case, self.branch, self.device]
        if self.kind == "imported" or self.schedule:
            parts += [self.kind == "imported", self.schedule]
        return hashlib.sha256(canonical_json(parts).encode()).hexdigest()[:20]


class Scale(NamedTuple):
    unit: str | None
    direction: str | None

    def joined(self, later: "Scale", subject: str) -> "Scale":
        """Fills in what is still unknown from a later point, which must not contradict what is known."""
        for name, old, new in zip(self._fields, self, later, strict=True):
            if old and new and old != new:
                raise invalid(name, f"{subject} has the {name} {old!r}, and cannot also have {new!r}")
        return Scale(self.unit or later.unit, self.direction or later.direction)


class StoredTrend(NamedTuple):
    id: int
    scale: Scale


def stored_trends(session: Session, series_ids: Collection[str]) -> dict[tuple[str, str], StoredTrend]:
    """By series id and metric. For thousands of series, this is far quicker than `trends_of`."""
    columns = select(TrendRow.series_id, TrendRow.metric, TrendRow.id, TrendRow.unit, TrendRow.direction)
    return {
        (series_id, metric): StoredTrend(trend_id, Scale(unit, direction))
        for ids in chunks(series_ids)
        for series_id, metric, trend_id, unit, direction in session.execute(
            columns.where(TrendRow.series_id.in_(ids))
        )
    }


def ensure(
    session: Session,
    keys: Collection[SeriesKey],
    metrics: Mapping[tuple[str, str], Scale],
    submitter: str | None,
) -> dict[tuple[str, str], int]:
    """Creates what is missing, and returns the trend ids by series id and metric. Lock the project first."""
    by_id = {key.id: key for key in keys}
    known = stored_trends(session, by_id)
    with_trends = {series_id for series_id, _ in known}
    if unknown := [row_of(one) for one in by_id.values() if one.id not in with_trends]:
        session.connection().execute(insert(SeriesRow), unknown)
    if submitter and keys:
        rows = [(key.id, submitter, key.project_id) for key in keys]
        columns = ("series_id", "name", "project_id")
        bulk_insert.insert(session, SubmitterRow, columns, rows, "ON CONFLICT DO NOTHING")
    for key, scale in metrics.items():
        if key in known and scale != known[key].scale:
            _fill_in(session, session.get_one(TrendRow, known[key].id), scale, by_id[key[0]])
    new = [
        {"series_id": series_id, "project_id": by_id[series_id].project_id, "metric": metric}
        | scale._asdict()
        | {"is_headline": False}
        for (series_id, metric), scale in metrics.items()
        if (series_id, metric) not in known
    ]
    if new:
        session.connection().execute(insert(TrendRow), new)
        known = stored_trends(session, by_id)
        choose_headlines(session, by_id)
    return {key: known[key].id for key in metrics}


def key_of(row: SeriesRow) -> SeriesKey:
    return SeriesKey(**{part.name: getattr(row, part.name) for part in fields(SeriesKey)})


def is_archived(session: Session, project_id: int, benchmark: str) -> bool:
    """Says whether the benchmark or its whole project is archived."""
    own = select(ArchivedBenchmarkRow.benchmark).filter_by(project_id=project_id, benchmark=benchmark)
    return bool(session.scalar(select(ProjectRow.archived | own.exists()).where(ProjectRow.id == project_id)))


def row_of(series: SeriesKey) -> dict[str, Any]:
    settings = assignments(series.params | series.options | series.env)
    label = f"{series.benchmark} {settings} {series.schedule or ''}".casefold()
    # Padding sorts numbers by size, so that 256 comes before 1024.
    padded = re.sub(r"(?<![.\d])\d+", lambda digits: digits[0].zfill(12), label)
    return {part.name: getattr(series, part.name) for part in fields(series)} | {
        "id": series.id,
        "search_text": printable(f"{label} {series.device.casefold()}"),
        "sort_key": printable(padded).encode()[:1_000],
    }


def trends_of(session: Session, series_ids: Collection[str]) -> dict[tuple[str, str], TrendRow]:
    query = select(TrendRow).options(lazyload(TrendRow.series))
    return {
        (trend.series_id, trend.metric): trend
        for chunk in chunks(series_ids)
        for trend in session.scalars(query.where(TrendRow.series_id.in_(chunk)))
    }


def _fill_in(session: Session, trend: TrendRow, stated: Scale, series: SeriesKey) -> None:
    stored = Scale(trend.unit, trend.direction)
    scale = stored.joined(stated, f"{trend.metric} of {case_label(series.benchmark, series.params)}")
    if scale != stored:
        trend.unit, trend.direction = scale
        points.mark_changed(session, [trend.id])


def choose_headlines(session: Session, series_ids: Collection[str]) -> None:
    """Marks the trend that represents each series in lists: its first headline, or else its first metric.

    A trend whose imports were all undone comes last, since it is not listed.
    """
    session.flush()
    # Through the connection, which also sees a deleted benchmark.
    execute, is_emptied = session.connection().execute, (SeriesRow.kind == "imported") & ~HAS_POINTS
    columns = TrendRow.id, TrendRow.series_id, TrendRow.metric, TrendRow.is_headline, SeriesRow.options
    query = select(*columns, is_emptied.label("is_emptied")).join(SeriesRow)

    def rank(trend: Any) -> tuple[bool, int, int]:
        names = (SCRIPT_HEADLINE, *HEADLINES) if "script" in trend.options else HEADLINES
        return trend.is_emptied, names.index(trend.metric) if trend.metric in names else len(names), trend.id

    for some in chunks(series_ids):
        trends = execute(query.where(TrendRow.series_id.in_(some))).all()
        best = {trend.series_id: trend.id for trend in sorted(trends, key=rank, reverse=True)}
        for ids in chunks(one.id for one in trends if one.is_headline != (best[one.series_id] == one.id)):
            execute(update(TrendRow).where(TrendRow.id.in_(ids)).values(is_headline=~TrendRow.is_headline))
