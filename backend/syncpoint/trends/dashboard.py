"""Lists trends for the dashboard. It reads only what the analysis has stored, and never the points."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, field_validator
from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import Session, aliased

from syncpoint.contract.alerts import UNRESOLVED
from syncpoint.contract.history import PERIOD_DAYS, Health, Period, Standing
from syncpoint.report import ratios
from syncpoint.store import former_names, job_history, projects
from syncpoint.store.database import Database, NotFoundError
from syncpoint.store.tables import (
    AlertRow,
    ArchivedBenchmarkRow,
    MuteRow,
    PeriodChangeRow,
    ProjectRow,
    SeriesRow,
    SubmitterRow,
    TrendRow,
    now,
)
from syncpoint.store.tables.history import IS_ARCHIVED
from syncpoint.trends import alert_groups, period_change, series

_EVERY_BRANCH = "*"
# A benchmark that has never worked may have been abandoned, so it is listed only for a while.
_FAILURE_LISTED_FOR = timedelta(days=14)
_MOST_REGRESSIONS, _MOST_MOVERS, _MOST_CHOICES, _MOST_SEARCH_WORDS = 5, 6, 200, 10
_SORT_COLUMNS: dict[str, Any] = {
    "name": SeriesRow.sort_key,
    "value": TrendRow.latest_value,
    "change": PeriodChangeRow.worsening,
    "time": TrendRow.latest_time,
}
_CHOICE_COLUMNS = {
    "branch": SeriesRow.branch,
    "device": SeriesRow.device,
    "submitter": SubmitterRow.name,
    "metric": TrendRow.metric,
}
_IS_FAILING = SeriesRow.failures >= job_history.FAILURES_IN_A_ROW
_HAS_FUTURE_POINTS = TrendRow.future_points > 0
_TRENDS = select(TrendRow.id).join(TrendRow.series).join(SeriesRow.project)


class View(BaseModel):
    """The dashboard's query parameters."""

    q: str | None = None
    # Defaults to the main branch.
    branch: str | None = None
    device: str | None = None
    submitter: str | None = None
    # Defaults to each series' main metric.
    metric: str | None = None
    health: Health | None = None
    # Lists only the trends that have points dated in the future.
    future: bool = False
    # Lists the archived benchmarks in place of the others.
    archived: bool = False
    # Defaults to 30 days, or to the shortest longer period that includes the latest point.
    period: Period | None = None
    sort: Literal["name", "value", "change", "time"] = "name"
    descending: bool = False

    @field_validator("q", "branch", "device", "submitter", "metric", "health", "period", mode="before")
    @classmethod
    def _blank_means_any(cls, text: Any) -> Any:
        return text or None


class ListedTrend(NamedTuple):
    standing: Standing
    sparkline: str
    # The number of commits at which any metric of its series has an unresolved alert.
    alerts: int


@dataclass(frozen=True)
class Overview:
    # With its defaults filled in.
    view: View
    rows: list[ListedTrend]
    total: int
    stopped: int
    failing: int
    movers: list[ListedTrend]
    regressions: alert_groups.GroupPage
    choices: dict[str, list[str]]
    with_future_points: int = 0
    has_archived: bool = False


def overview(database: Database, project: str | None, view: View, offset: int, limit: int) -> Overview:
    with database.reading() as session:
        listing = _Listing(session, project, view)
        return Overview(
            view=listing.view,
            rows=listing.page(offset, limit),
            total=listing.counts[view.health],
            stopped=listing.counts["stopped"],
            failing=listing.counts["failing"],
            movers=listing.movers(),
            regressions=listing.regressions(),
            choices=listing.choices(),
            with_future_points=listing.with_future_points,
            has_archived=listing.has_archived(),
        )


def standings(database: Database, project: str | None, view: View, offset: int, limit: int) -> list[Standing]:
    with database.reading() as session:
        return [trend.standing for trend in _Listing(session, project, view).page(offset, limit)]


def of_series(database: Database, series_id: str, metric: str | None, period: Period) -> ListedTrend:
    is_own = TrendRow.series_id == former_names.current_series(series_id)
    query = _with_change(_TRENDS, period).where(is_own, _has_metric(metric))
    with database.reading() as session:
        if found := _describe(session, query, period):
            return found[0]
    raise NotFoundError(f"There is no series with the id {series_id!r} and that metric.")


def period_reaching(latest: datetime | None) -> Period:
    """Returns the shortest period, of 30 days or more, that includes `latest`."""
    for period in list(PERIOD_DAYS)[1:]:
        start = period_change.start_of(period, now())
        if not (start and latest and latest < start):
            return period
    return "all"


class _Listing:
    """Queries the trends that a view selects."""

    def __init__(self, session: Session, project: str | None, view: View) -> None:
        self._session = session
        self._project_id = projects.find(session, project).id if project else None
        self._apply(view)
        if not self.counts[None] and view.branch is None and not self._has_main_branch():
            self._apply(view.model_copy(update={"branch": _EVERY_BRANCH}))

    def page(self, offset: int, limit: int) -> list[ListedTrend]:
        view, query = self.view, _with_change(self._trends, self._period)
        if view.health:
            query = query.where(_has_health(view.health))
        order = _SORT_COLUMNS[view.sort].desc() if view.descending else _SORT_COLUMNS[view.sort].asc()
        query = query.order_by(order.nulls_last(), TrendRow.id).offset(offset).limit(limit)
        return _describe(self._session, query, self._period)

    def movers(self) -> list[ListedTrend]:
        query = _with_change(self._trends, self._period).where(PeriodChangeRow.is_clear)
        query = query.order_by(func.abs(PeriodChangeRow.worsening).desc(), TrendRow.id).limit(_MOST_MOVERS)
        return _describe(self._session, query, self._period)

    def regressions(self) -> alert_groups.GroupPage:
        conditions = [AlertRow.status.in_(UNRESOLVED), *self._in_project(AlertRow), *_filters(self.view)]
        return alert_groups.read(self._session, conditions, 0, _MOST_REGRESSIONS)

    def choices(self) -> dict[str, list[str]]:
        """Returns the values that each filter offers."""
        choices = {}
        for name, column in _CHOICE_COLUMNS.items():
            values = select(column).where(*self._in_project(column.class_)).distinct()
            choices[name] = list(self._session.scalars(values.order_by(column).limit(_MOST_CHOICES)))
        return choices

    def _apply(self, view: View) -> None:
        failed_lately = _IS_FAILING & (SeriesRow.failed_at > now() - _FAILURE_LISTED_FOR)
        self._trends = _TRENDS.where(
            *self._in_project(TrendRow),
            _has_metric(view.metric),
            (TrendRow.revision > 0) | failed_lately,
            self._is_archived() if view.archived else ~self._is_archived(),
            *_filters(view),
        )
        counts = self._trends.with_only_columns(
            func.count(),
            func.count().filter(_has_health("stopped")),
            func.count().filter(_IS_FAILING),
            func.count().filter(_HAS_FUTURE_POINTS),
            func.max(TrendRow.latest_time),
        )
        total, stopped, failing, self.with_future_points, latest = self._session.execute(counts).one()
        reporting = total - stopped - failing
        self.counts = {None: total, "stopped": stopped, "failing": failing, "reporting": reporting}
        self._period: Period = view.period or period_reaching(latest)
        self.view = view.model_copy(update={"period": self._period})

    def has_archived(self) -> bool:
        own = select(ArchivedBenchmarkRow.benchmark).where(*self._in_project(ArchivedBenchmarkRow))
        return self._session.scalar(own.limit(1)) is not None

    def _is_archived(self) -> ColumnElement[bool]:
        """An archived project's own page lists its benchmarks as ever."""
        return IS_ARCHIVED if self._project_id else IS_ARCHIVED | ProjectRow.archived

    def _in_project(self, table: Any) -> list[ColumnElement[bool]]:
        return [table.project_id == self._project_id] if self._project_id else []

    def _has_main_branch(self) -> bool:
        query = select(SeriesRow.id).join(ProjectRow).where(SeriesRow.branch == ProjectRow.main_branch)
        return self._session.scalar(query.where(*self._in_project(SeriesRow)).limit(1)) is not None


def _filters(view: View) -> list[ColumnElement[bool]]:
    words = (view.q or "").casefold().split()[:_MOST_SEARCH_WORDS]
    conditions = [SeriesRow.search_text.contains(word, autoescape=True) for word in words]
    if view.branch != _EVERY_BRANCH:
        conditions.append(SeriesRow.branch == (view.branch or ProjectRow.main_branch))
    if view.device:
        conditions.append(SeriesRow.device == view.device)
    if view.future:
        conditions.append(_HAS_FUTURE_POINTS)
    if view.submitter:
        submitted = select(SubmitterRow.series_id).where(SubmitterRow.name == view.submitter)
        conditions.append(submitted.where(SubmitterRow.series_id == SeriesRow.id).exists())
    return conditions


def _has_metric(metric: str | None) -> ColumnElement[bool]:
    return TrendRow.is_headline.is_(True) if metric is None else TrendRow.metric == metric


def _has_health(health: Health) -> ColumnElement[bool]:
    is_overdue = TrendRow.overdue_at.is_not(None) & (TrendRow.overdue_at < now())
    if health == "failing":
        return _IS_FAILING
    return ~_IS_FAILING & (is_overdue if health == "stopped" else ~is_overdue)


def _with_change(trends: Select[int], period: Period) -> Select[int]:
    of_trend = (PeriodChangeRow.trend_id == TrendRow.id) & (PeriodChangeRow.period == period)
    return trends.outerjoin(PeriodChangeRow, of_trend)


def _describe(session: Session, trends: Select[int], period: Period) -> list[ListedTrend]:
    """Runs the query for trend ids, and then reads the details of only those trends."""
    if not (ids := session.scalars(trends).all()):
        return []
    sibling = aliased(TrendRow)
    unresolved = (
        select(func.count(AlertRow.point_key.distinct()))
        .join(sibling, sibling.id == AlertRow.trend_id)
        .where(sibling.series_id == TrendRow.series_id, AlertRow.status.in_(UNRESOLVED))
    )
    muted = select(MuteRow).where(
        MuteRow.project_id == SeriesRow.project_id, MuteRow.benchmark == SeriesRow.benchmark
    )
    details = _with_change(_TRENDS, period).with_only_columns(
        TrendRow,
        PeriodChangeRow,
        _has_health("stopped"),
        muted.exists(),
        IS_ARCHIVED,
        unresolved.scalar_subquery(),
    )
    rows = session.execute(details.where(TrendRow.id.in_(ids)))
    listed = {row[0].id: _listed(*row) for row in rows}
    return [listed[trend_id] for trend_id in ids]


def _listed(
    trend: TrendRow,
    change: PeriodChangeRow | None,
    has_stopped: bool,
    muted: bool,
    archived: bool,
    alerts: int,
) -> ListedTrend:
    before, after = (change.before, change.after) if change else (None, None)
    is_failing = trend.series.failures >= job_history.FAILURES_IN_A_ROW
    standing = Standing(
        **series.fields_of(trend),
        value=trend.latest_value,
        commit=trend.latest_commit,
        time=trend.latest_time,
        points=trend.points,
        before=before,
        after=after,
        ratio=None if before is None or after is None else ratios.between(before, after),
        clear=bool(change and change.is_clear),
        health="failing" if is_failing else "stopped" if has_stopped else "reporting",
        failures=trend.series.failures,
        failure=trend.series.failure,
        failed_job=trend.series.failed_job_id,
        muted=muted,
        archived=archived or trend.series.project.archived,
        future_points=trend.future_points,
    )
    return ListedTrend(standing, change.sparkline if change else "", alerts)
