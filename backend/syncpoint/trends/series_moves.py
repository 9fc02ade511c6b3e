"""Moves series to another name or project, and joins each with the series that is there already.

A series' id is the hash of its name, so all that refers to it moves too. The caller must have locked the
projects.
"""

import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Integer, bindparam, delete, insert, select, update
from sqlalchemy.orm import Session, aliased

from syncpoint.access import share_links
from syncpoint.report.units import case_label
from syncpoint.store import points, series
from syncpoint.store.database import chunks, dialect_insert, upsert
from syncpoint.store.series import SeriesKey
from syncpoint.store.tables import (
    AlertRow,
    FormerSeriesRow,
    PeriodChangeRow,
    PointRow,
    RemarkRow,
    ResultRow,
    RunRow,
    SeriesRow,
    SubmitterRow,
    TrendRow,
)
from syncpoint.store.write_steps import FIGURES_A_STEP
from syncpoint.trends.joined_scales import JoinedScales

_FAILURE_COLUMNS = ("failures", "failure", "failed_job_id", "failed_at")

# These run for each pair of trends, of which there may be thousands, so they are built once.
_OLD, _KEPT = bindparam("old", type_=Integer), bindparam("kept", type_=Integer)
_kept_point, _kept_run = aliased(PointRow), aliased(RunRow)
_IS_SHARED = (PointRow.trend_id == _OLD) & PointRow.point_key.in_(
    select(_kept_point.point_key).where(_kept_point.trend_id == _KEPT)
)
_SHARED_KEYS = select(PointRow.point_key).where(_IS_SHARED)
_DROP_SHARED_POINTS = delete(PointRow).where(_IS_SHARED)
_AT_POINT = select(_kept_run.key).where(_kept_run.trend_id == _KEPT, _kept_run.point_key == RunRow.point_key)
_OLD_RUNS = update(RunRow).where(RunRow.trend_id == _OLD)
_SUPERSEDE_SHARED_RUNS = _OLD_RUNS.where(_AT_POINT.where(~_kept_run.excluded).exists()).values(
    superseded=True
)
# One job measured both, or one figure was imported on both sides. Both stay, since either may be undone.
_TELL_RUNS_APART = _OLD_RUNS.where(_AT_POINT.where(_kept_run.key == RunRow.key).exists()).values(
    key=RunRow.key + bindparam("suffix")
)
_MOVE_ROWS = [
    update(table).where(table.trend_id == _OLD).values(trend_id=_KEPT) for table in (RunRow, PointRow)
]


class Overlap(NamedTuple):
    series: int
    points: int


class Moves:
    def __init__(self, session: Session, moves: Mapping[SeriesRow, SeriesKey], field: str) -> None:
        """Writes nothing. If two series cannot be joined, the error names `field`."""
        self._session, self._moves = session, moves
        self._new_ids = {row.id: key.id for row, key in moves.items()}
        self._keys = {key.id: key for key in moves.values()}
        # By series id and metric, as they will be.
        self._trends = series.trends_of(session, self._keys)
        self._existing = {series_id for series_id, _ in self._trends}
        self._moved: list[TrendRow] = []
        self._pairs: list[tuple[TrendRow, TrendRow]] = []
        for old in series.trends_of(session, self._new_ids).values():
            kept = self._trends.setdefault((self._new_ids[old.series_id], old.metric), old)
            if kept is old:
                self._moved.append(old)
            else:
                self._pairs.append((old, kept))
        self._scales = JoinedScales(session, self._pairs, self._subject, field)

    def _subject(self, trend: TrendRow) -> str:
        key = self._keys[self._new_ids.get(trend.series_id, trend.series_id)]
        return f"{trend.metric} of {case_label(key.benchmark, key.params)}"

    def overlap(self) -> Overlap:
        shared = {(old.series_id, key) for old, kept in self._pairs for key in self._shared_keys(old, kept)}
        return Overlap(sum(new_id in self._existing for new_id in self._new_ids.values()), len(shared))

    def apply(self, supersedes: bool = False, is_deletion: bool = False) -> None:
        """Where both sides have a commit, their runs are combined, unless the kept side's `supersedes`."""
        if not self._moves:
            return
        session = self._session
        new_rows = {
            key.id: series.row_of(key) | {name: getattr(row, name) for name in _FAILURE_COLUMNS}
            for row, key in self._moves.items()
            if key.id not in self._existing
        }
        if new_rows:
            session.connection().execute(insert(SeriesRow), list(new_rows.values()))
        self._scales.apply()
        self._join_points(supersedes)
        self._join_alerts()
        for ids in chunks(old.id for old, _ in self._pairs):
            session.execute(delete(PeriodChangeRow).where(PeriodChangeRow.trend_id.in_(ids)))
            session.execute(delete(TrendRow).where(TrendRow.id.in_(ids)))
        for trend in self._moved:
            trend.series_id = self._new_ids[trend.series_id]
        series.choose_headlines(session, self._keys)
        # Also stops an analysis that is under way from storing what it found.
        points.mark_changed(session, {trend.id for trend in self._trends.values()})
        self._move_former_ids()
        share_links.follow_series(session, self._new_ids)
        for old_ids in chunks(self._new_ids):
            self._move_submitters(old_ids)
            self._move_results(old_ids, is_deletion)
            session.execute(delete(SeriesRow).where(SeriesRow.id.in_(old_ids)))

    def _shared_keys(self, old: TrendRow, kept: TrendRow) -> Sequence[str]:
        return self._session.connection().scalars(_SHARED_KEYS, {"old": old.id, "kept": kept.id}).all()

    def _join_points(self, supersedes: bool) -> None:
        write, changed = self._session.connection().execute, list[points.PointRef]()
        # The same for all metrics of a series, as a run's key is.
        suffixes = {old.series_id: f".{secrets.token_hex(3)}" for old, _ in self._pairs}
        for old, kept in self._pairs:
            pair = {"old": old.id, "kept": kept.id}
            if shared := self._shared_keys(old, kept):
                if supersedes:
                    write(_SUPERSEDE_SHARED_RUNS, pair)
                write(_TELL_RUNS_APART, pair | {"suffix": suffixes[old.series_id]})
                write(_DROP_SHARED_POINTS, pair)
            for statement in _MOVE_ROWS:
                write(statement, pair)
            changed += [(kept.id, point_key) for point_key in shared]
        for start in range(0, len(changed), FIGURES_A_STEP):
            some = set(changed[start : start + FIGURES_A_STEP])
            points.rewrite(self._session, some, points.runs_of(self._session, some))

    def _join_alerts(self) -> None:
        """Where both sides raised an alert for one step, one remains, with the triage and remarks of both."""
        session, new_ids = self._session, {old.id: kept.id for old, kept in self._pairs}
        alerts = [
            alert
            for ids in chunks({*new_ids, *new_ids.values()})
            for alert in session.scalars(select(AlertRow).where(AlertRow.trend_id.in_(ids)))
        ]
        known = {(alert.trend_id, *_step_of(alert)): alert for alert in alerts}
        for alert in [alert for alert in alerts if alert.trend_id in new_ids]:
            if same := known.get((new_ids[alert.trend_id], *_step_of(alert))):
                same.triage = same.triage or alert.triage
                session.execute(update(RemarkRow).filter_by(alert_id=alert.id).values(alert_id=same.id))
                session.delete(alert)
            else:
                alert.trend_id = new_ids[alert.trend_id]
        session.flush()

    def _move_former_ids(self) -> None:
        moves = [{"old": old, "new": new} for old, new in self._new_ids.items()]
        earlier = update(FormerSeriesRow).where(FormerSeriesRow.series_id == bindparam("old"))
        self._session.connection().execute(earlier.values(series_id=bindparam("new")), moves)
        rows = ({"id": old, "series_id": new} for old, new in self._new_ids.items())
        upsert(self._session, FormerSeriesRow, ["id"], rows)

    def _move_submitters(self, old_ids: Collection[str]) -> None:
        session, own = self._session, SubmitterRow.series_id.in_(old_ids)
        rows = [
            {"series_id": self._new_ids[row.series_id], "name": row.name, "project_id": row.project_id}
            for row in session.scalars(select(SubmitterRow).where(own))
        ]
        if rows:
            session.connection().execute(dialect_insert(session, SubmitterRow).on_conflict_do_nothing(), rows)
            session.execute(delete(SubmitterRow).where(own))

    def _move_results(self, old_ids: Collection[str], is_deletion: bool) -> None:
        """A deleted benchmark's results stay with their jobs, but link to no history."""
        session = self._session

        def moved(ids: Collection[int]) -> Iterator[dict[str, Any]]:
            stored = select(ResultRow.id, ResultRow.series_id, ResultRow.document)
            for result_id, series_id, document in session.execute(stored.where(ResultRow.id.in_(ids))):
                new_id = self._new_ids[series_id or ""]
                link = None if is_deletion or document["error"] else new_id
                yield {"id": result_id, "series_id": new_id, "document": document | {"series": link}}

        for ids in chunks(
            session.scalars(select(ResultRow.id).where(ResultRow.series_id.in_(old_ids))).all()
        ):
            session.execute(update(ResultRow), list(moved(ids)))


def _step_of(alert: AlertRow) -> tuple[str | None, str, bool]:
    return alert.host, alert.point_key, alert.after > alert.before
