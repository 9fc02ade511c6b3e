"""Lists of trends. They read only what the analysis has stored, and never the points."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, field_validator
from sqlalchemy import ColumnElement, Select, and_, bindparam, func, select
from sqlalchemy.orm import Session, aliased, contains_eager

from syncpoint.contract.alerts import UNRESOLVED
from syncpoint.contract.history import PERIOD_DAYS, Health, Period, Standing
from syncpoint.report import amounts
from syncpoint.store import projects, tracking
from syncpoint.store.database import Database, NotFoundError
from syncpoint.store.tables import (
    AlertRow,
    MovementRow,
    MuteRow,
    ProjectRow,
    SeriesRow,
    SubmitterRow,
    TrendRow,
    UtcDateTime,
    now,
)
from syncpoint.trends import groups, movement, series

EVERY_BRANCH = "*"
# For a benchmark that has never worked, and may well have been given up.
_FAILURE_LISTED_FOR = timedelta(days=14)
_NOW = bindparam("now", callable_=now, type_=UtcDateTime)
_MOST_REGRESSIONS, _MOST_MOVERS, _MOST_CHOICES, _MOST_WORDS = 5, 6, 200, 10


class View(BaseModel):
    """As it stands in a URL."""

    q: str | None = None
    # The main branch, by default.
    branch: str | None = None
    device: str | None = None
    submitter: str | None = None
    # The one that stands for each series, by default.
    metric: str | None = None
    health: Health | None = None
    # By default 30 days, or as much more as it takes to reach the latest point.
    period: Period | None = None
    sort: Literal["name", "value", "change", "time"] = "name"
    descending: bool = False

    @field_validator("q", "branch", "device", "submitter", "metric", "health", "period", mode="before")
    @classmethod
    def _blank_means_any(cls, text: Any) -> Any:
        return text or None


class Row(NamedTuple):
    standing: Standing
    sparkline: str
    # Commits at which any of its series' metrics has an alert that nobody has resolved.
    alerts: int


@dataclass(frozen=True)
class Overview:
    # With its defaults filled in.
    view: View
    rows: list[Row]
    total: int
    stopped: int
    failing: int
    movers: list[Row]
    regressions: groups.Groups
    choices: dict[str, list[str]]


def overview(database: Database, project: str | None, view: View, offset: int, limit: int) -> Overview:
    with database.transaction() as session:
        listing = _Listing(session, project, view)
        is_unresolved = [AlertRow.status.in_(UNRESOLVED), *listing.of_project(AlertRow), *listing.of_series]
        return Overview(
            view=listing.view,
            rows=listing.rows(offset, limit),
            total=listing.counts[view.health],
            stopped=listing.counts["stopped"],
            failing=listing.counts["failing"],
            movers=listing.movers(),
            regressions=groups.read(session, is_unresolved, 0, _MOST_REGRESSIONS),
            choices=listing.choices(),
        )


def standings(database: Database, project: str | None, view: View, offset: int, limit: int) -> list[Standing]:
    with database.transaction() as session:
        return [row.standing for row in _Listing(session, project, view).rows(offset, limit)]


def of_series(database: Database, series_id: str, metric: str | None, period: Period) -> Row:
    with database.transaction() as session:
        which = TrendRow.is_headline if metric is None else TrendRow.metric == metric
        ids = session.scalars(select(TrendRow.id).where(TrendRow.series_id == series_id, which)).all()
        if not ids:
            raise NotFoundError(f"There is no series with the id {series_id!r} and that metric.")
        return _rows(session, ids, period)[0]


class _Listing:
    def __init__(self, session: Session, project: str | None, view: View) -> None:
        self._session = session
        self._project_id = projects.find(session, project).id if project else None
        self._apply(view)
        if not self.counts[None] and view.branch is None and not self._has_a_main_branch():
            self._apply(view.model_copy(update={"branch": EVERY_BRANCH}))

    def of_project(
        self, table: type[SeriesRow | TrendRow | AlertRow | SubmitterRow]
    ) -> list[ColumnElement[bool]]:
        return [table.project_id == self._project_id] if self._project_id else []

    def rows(self, offset: int, limit: int) -> list[Row]:
        view, query = self.view, self._select(TrendRow.id)
        if view.health:
            query = query.where(_health()[view.health])
        if view.sort == "change":
            query = query.outerjoin(MovementRow, _is_its_movement(self._period))
        key: Any = {
            "name": SeriesRow.sort_key,
            "value": TrendRow.latest_value,
            "change": MovementRow.worsening,
            "time": TrendRow.latest_time,
        }[view.sort]
        query = query.order_by((key.desc() if view.descending else key.asc()).nulls_last(), TrendRow.id)
        return _rows(
            self._session, self._session.scalars(query.offset(offset).limit(limit)).all(), self._period
        )

    def movers(self) -> list[Row]:
        is_clear = select(MovementRow.trend_id).where(
            MovementRow.period == self._period, MovementRow.is_clear
        )
        query = self._select(TrendRow.id).join(MovementRow, _is_its_movement(self._period))
        largest = query.where(TrendRow.id.in_(is_clear)).order_by(
            func.abs(MovementRow.worsening).desc(), TrendRow.id
        )
        return _rows(self._session, self._session.scalars(largest.limit(_MOST_MOVERS)).all(), self._period)

    def choices(self) -> dict[str, list[str]]:
        found = {}
        for name, column, table in (
            ("branch", SeriesRow.branch, SeriesRow),
            ("device", SeriesRow.device, SeriesRow),
            ("submitter", SubmitterRow.name, SubmitterRow),
            ("metric", TrendRow.metric, TrendRow),
        ):
            query = select(column).where(*self.of_project(table)).distinct().order_by(column)
            found[name] = list(self._session.scalars(query.limit(_MOST_CHOICES)))
        return found

    def _apply(self, view: View) -> None:
        self.of_series = _conditions(view)
        self._of_trends = [
            *self.of_project(TrendRow),
            TrendRow.metric == view.metric if view.metric else TrendRow.is_headline.is_(True),
            (TrendRow.revision > 0)
            | (_health()["failing"] & (SeriesRow.failed_at > now() - _FAILURE_LISTED_FOR)),
        ]
        health = _health()
        total, stopped, failing, latest = self._session.execute(
            self._select(
                func.count(),
                func.count().filter(health["stopped"]),
                func.count().filter(health["failing"]),
                func.max(TrendRow.latest_time),
            )
        ).one()
        self.counts = {
            None: total,
            "stopped": stopped,
            "failing": failing,
            "reporting": total - stopped - failing,
        }
        self._period = view.period or period_reaching(latest)
        self.view = view.model_copy(update={"period": self._period})

    def _has_a_main_branch(self) -> bool:
        on_it = select(SeriesRow.id).join(ProjectRow).where(SeriesRow.branch == ProjectRow.main_branch)
        return self._session.scalar(on_it.where(*self.of_project(SeriesRow)).limit(1)) is not None

    def _select(self, *columns: Any) -> Select[*tuple[Any, ...]]:
        query = select(*columns).select_from(TrendRow).join(TrendRow.series).join(SeriesRow.project)
        return query.where(*self._of_trends, *self.of_series)


def period_reaching(latest: datetime | None) -> Period:
    for period in list(PERIOD_DAYS)[1:]:
        start = movement.start_of(period, now())
        if not (start and latest and latest < start):
            return period
    return "all"


def _conditions(view: View) -> list[ColumnElement[bool]]:
    words = (view.q or "").casefold().split()[:_MOST_WORDS]
    wanted = [SeriesRow.search_text.contains(word, autoescape=True) for word in words]
    if view.branch != EVERY_BRANCH:
        wanted.append(SeriesRow.branch == (view.branch or ProjectRow.main_branch))
    if view.device:
        wanted.append(SeriesRow.device == view.device)
    if view.submitter:
        wanted.append(
            SeriesRow.id.in_(select(SubmitterRow.series_id).where(SubmitterRow.name == view.submitter))
        )
    return wanted


def _health() -> dict[Health, ColumnElement[bool]]:
    is_failing = SeriesRow.failures >= tracking.FAILURES_IN_A_ROW
    is_overdue = TrendRow.overdue_at.is_not(None) & (TrendRow.overdue_at < _NOW)
    return {
        "failing": is_failing,
        "stopped": is_overdue & ~is_failing,
        "reporting": ~is_overdue & ~is_failing,
    }


def _is_its_movement(period: Period) -> ColumnElement[bool]:
    return and_(MovementRow.trend_id == TrendRow.id, MovementRow.period == period)


@cache
def _rows_query(period: Period) -> Select[*tuple[Any, ...]]:
    """Built once, since building it takes longer than running it."""
    health = _health()
    siblings = aliased(TrendRow)
    unresolved = (
        select(func.count(AlertRow.place.distinct()))
        .join(siblings, siblings.id == AlertRow.trend_id)
        .where(siblings.series_id == TrendRow.series_id, AlertRow.status.in_(UNRESOLVED))
    )
    muted = select(MuteRow).where(
        MuteRow.project_id == SeriesRow.project_id, MuteRow.benchmark == SeriesRow.benchmark
    )
    return (
        select(
            TrendRow,
            MovementRow,
            health["failing"],
            health["stopped"],
            muted.exists(),
            unresolved.scalar_subquery(),
        )
        .join(TrendRow.series)
        .options(contains_eager(TrendRow.series))
        .outerjoin(MovementRow, _is_its_movement(period))
        .where(TrendRow.id.in_(bindparam("trend_ids")))
    )


def _rows(session: Session, trend_ids: Sequence[int], period: Period) -> list[Row]:
    found = session.execute(_rows_query(period), {"trend_ids": list(trend_ids)})
    rows = {}
    for trend, moved, is_failing, has_stopped, is_muted, alert_count in found:
        before, after = (moved.before, moved.after) if moved else (None, None)
        standing = Standing(
            **series.fields_of(trend),
            value=trend.latest_value,
            commit=trend.latest_commit,
            time=trend.latest_time,
            points=trend.points,
            before=before,
            after=after,
            ratio=None if before is None or after is None else amounts.ratio(before, after),
            clear=bool(moved and moved.is_clear),
            health="failing" if is_failing else "stopped" if has_stopped else "reporting",
            failures=trend.series.failures,
            failure=trend.series.failure,
            failed_job=trend.series.failed_job_id,
            muted=is_muted,
        )
        rows[trend.id] = Row(standing, moved.sparkline if moved else "", alert_count)
    return [rows[trend_id] for trend_id in trend_ids]
