"""Works out which of a trend's alerts to open, move or close, and stores those updates."""

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, cast

from sqlalchemy.orm import Session

from syncpoint.contract.alerts import UNRESOLVED, Outcome
from syncpoint.report.ratios import is_worse
from syncpoint.store import future_dates
from syncpoint.store.database import Database
from syncpoint.store.tables import AlertRow, RemarkRow, TrendRow, now
from syncpoint.trends import explanation, step_matching, triage, watching
from syncpoint.trends.points import Facts, Point
from syncpoint.trends.step_matching import Step

_MOST_POINTS = 2_000
# Within this many points of where a long history is cut, the detector sees too little of the old level.
_MARGIN = 50
# Older steps send no notification, so that importing years of history does not flood a webhook.
_RECENT_AGE, _RECENT_POINTS = timedelta(days=30), 10
# A host that made none of this many latest runs counts as retired.
_LATEST_RUNS = 12
_POSITION_COLUMNS = ("host", "point_key", "time", "previous_point_key", "previous_time")


@dataclass
class AlertUpdates:
    # New column values, by the alert's id.
    changed: dict[int, dict[str, Any]] = field(default_factory=dict)
    new: list[dict[str, Any]] = field(default_factory=list)
    # The point key and the size of every step that has not been withdrawn.
    steps: list[tuple[str, float]] = field(default_factory=list)


def plan(
    database: Database,
    trend: TrendRow,
    tracks: Mapping[str | None, list[Point]],
    alerts: Sequence[AlertRow],
    facts: Facts,
) -> AlertUpdates:
    """Finds the steps in each host's track, and matches them with the existing alerts. It writes nothing."""
    if not watching.is_watched(trend):
        return AlertUpdates(steps=_steps_without_alerts(trend, tracks))

    def explained(track: Sequence[Point], step: Step) -> dict[str, Any]:
        found = explanation.explain(database, trend.series_id, trend.metric, track, step.index or 0, facts)
        return {"explanation": found.model_dump(), "confirmation": None, "confirming_job_id": None}

    changed: dict[int, dict[str, Any]] = {}
    unknown: list[tuple[dict[str, Any], list[Point], Step]] = []
    for host in {*tracks, *(alert.host for alert in alerts)}:
        own = [alert for alert in alerts if alert.host == host]
        for alert in _at_future_points(own, tracks.get(host, [])):
            own.remove(alert)
            changed[alert.id] = _position(alert) | {"outcome": "withdrawn"}
        track, steps = _steps(trend, tracks.get(host, []), own)
        for alert, step in zip(own, steps, strict=False):
            values = changed[alert.id] = _position(alert) | _columns(trend, step, track)
            if (values["point_key"], values["previous_point_key"]) != (
                alert.point_key,
                alert.previous_point_key,
            ):
                values |= explained(track, step)
        unknown += [
            (_columns(trend, step, track) | {"host": host}, track, step) for step in steps[len(own) :]
        ]

    new: list[dict[str, Any]] = []
    reporting = _still_reporting(tracks)
    # Of the hosts that show a step, the one that measured it first gives the most exact commit.
    for values, track, step in sorted(unknown, key=lambda one: one[0]["time"]):
        same_step = next((other for other in (*changed.values(), *new) if _is_same_step(values, other)), None)
        if same_step is None:
            is_recent = (
                values["time"] > now() - _RECENT_AGE or len(track) - (step.index or 0) <= _RECENT_POINTS
            )
            new.append(values | explained(track, step) | {"event": None if is_recent else "unannounced"})
        # The alert follows a host that still reports, and among those one that has not recovered.
        elif values["host"] in reporting and (
            same_step["host"] not in reporting or (same_step["outcome"] and not step.outcome)
        ):
            same_step |= values | explained(track, step)
    current = [values for values in (*changed.values(), *new) if values["outcome"] != "withdrawn"]
    return AlertUpdates(
        changed, new, [(values["point_key"], values["after"] - values["before"]) for values in current]
    )


def _steps_without_alerts(
    trend: TrendRow, tracks: Mapping[str | None, list[Point]]
) -> list[tuple[str, float]]:
    """Finds the steps in work or a rate, which the dashboard would otherwise call noise."""
    if not watching.is_of_work(trend) or len(tracks) != 1:
        return []
    track = next(iter(tracks.values()))[-_MOST_POINTS:]
    return [(track[step.index].point_key, step.after - step.before) for step in watching.steps(trend, track)]


def _position(alert: AlertRow) -> dict[str, Any]:
    return {name: getattr(alert, name) for name in _POSITION_COLUMNS}


def _at_future_points(alerts: Sequence[AlertRow], track: Sequence[Point]) -> list[AlertRow]:
    """Returns the alerts on future-dated points, raised before such points were left out of the analysis.

    They lie past the end of the history, where each would be taken for the next real step of its size.
    """
    future_cutoff = future_dates.cutoff()
    return [
        alert
        for alert in alerts
        if alert.time > future_cutoff and not any(point.point_key == alert.point_key for point in track)
    ]


def _steps(trend: TrendRow, whole: list[Point], alerts: Sequence[AlertRow]) -> tuple[list[Point], list[Step]]:
    """Returns the searched points, and the steps: first the alerts', in order, then the new ones."""
    track, margin = whole[-_MOST_POINTS:], _MARGIN if len(whole) > _MOST_POINTS else 0
    found = [change for change in watching.steps(trend, track) if change.index >= margin]
    known = [_as_step(alert, track, margin) for alert in alerts]
    return track, step_matching.reconcile([point.value for point in track], found, known)


def store(session: Session, trend: TrendRow, updates: AlertUpdates) -> None:
    """Writes the updates. The caller must have locked the project, as triage does too."""
    if not (updates.changed or updates.new):
        return
    is_muted = triage.is_muted(session, trend.project_id, trend.series.benchmark)
    for alert_id, values in updates.changed.items():
        alert = session.get_one(AlertRow, alert_id)
        old_status = alert.status
        for name, value in values.items():
            setattr(alert, name, value)
        _update_status(alert, is_muted)
        if alert.status != old_status:
            session.add(RemarkRow(alert_id=alert.id, status=alert.status))
    for values in updates.new:
        alert = AlertRow(project_id=trend.project_id, trend_id=trend.id, **values)
        _update_status(alert, is_muted)
        session.add(alert)


def _update_status(alert: AlertRow, is_muted: bool) -> None:
    """Sets the alert's status, and marks a notification as pending if the alert opened or recovered."""
    alert.status = triage.status_of(alert, is_muted)
    if alert.event in (None, "recovered") and alert.status in UNRESOLVED:
        alert.event, alert.unannounced_since = "opened", now()
    elif alert.event == "opened" and alert.status == "recovered":
        # If the notification that it opened is still pending, neither is sent.
        alert.event, alert.unannounced_since = "recovered", None if alert.unannounced_since else now()
    elif alert.event == "opened" and alert.status == "withdrawn" and alert.unannounced_since:
        # Nothing was sent yet, so notify if it opens again, as it does when its job is retried.
        alert.event, alert.unannounced_since = None, None
    elif alert.event is None and alert.status == "muted":
        alert.event = "unannounced"


def _as_step(alert: AlertRow, track: Sequence[Point], margin: int) -> Step:
    def index_of(point_key: str | None, time: datetime) -> int:
        """Returns the point's index, or that of the next point in time if it is gone."""
        first = bisect.bisect_left(track, time, key=lambda point: point.time)
        return next((index for index, point in enumerate(track) if point.point_key == point_key), first)

    index = index_of(alert.point_key, alert.time)
    return Step(
        None if index < margin else index,
        alert.before,
        alert.after,
        cast(Outcome | None, alert.outcome),
        end=index_of(alert.recovered_point_key, alert.recovered_time) if alert.recovered_time else None,
        gap=max(index - index_of(alert.previous_point_key, alert.previous_time) - 1, 0),
        is_recovery=not alert.is_regression,
    )


def _columns(trend: TrendRow, step: Step, track: Sequence[Point]) -> dict[str, Any]:
    is_regression = is_worse(step.before, step.after, trend.direction)
    values: dict[str, Any] = {
        "before": step.before,
        "after": step.after,
        "outcome": step.outcome,
        "is_regression": is_regression and not (trend.direction is None and step.is_recovery),
    }
    if step.end != 0:
        end = None if step.end is None else track[step.end]
        values |= {"recovered_point_key": end and end.point_key, "recovered_time": end and end.time}
    if step.index and step.index < len(track) and step.outcome != "withdrawn":
        for prefix, point in (("previous_", track[step.index - 1]), ("", track[step.index])):
            values |= {
                prefix + name: getattr(point, name) for name in ("point_key", "commit", "time", "job_id")
            }
    return values


def _still_reporting(tracks: Mapping[str | None, list[Point]]) -> set[str | None]:
    latest = sorted(
        (
            (point.time, point.id, host or "")
            for host, track in tracks.items()
            for point in track[-_LATEST_RUNS:]
        )
    )
    return {host or None for _, _, host in latest[-_LATEST_RUNS:]}


def _is_same_step(values: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    """Says whether two hosts saw the same step. Each sees it at the next commit that it measures."""
    return bool(
        other["host"] != values["host"]
        and other["outcome"] != "withdrawn"
        and (other["after"] > other["before"]) == (values["after"] > values["before"])
        and other["previous_time"] < values["time"]
        and values["previous_time"] < other["time"]
    )
