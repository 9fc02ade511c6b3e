"""Raises, moves and closes a trend's alerts."""

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, cast

from sqlalchemy.orm import Session

from syncpoint.contract.alerts import UNRESOLVED, Outcome
from syncpoint.report.amounts import is_worse
from syncpoint.store.database import Database
from syncpoint.store.tables import AlertRow, RemarkRow, TrendRow, now
from syncpoint.trends import explanation, matching, triage, watching
from syncpoint.trends.matching import Step
from syncpoint.trends.points import Facts, Point

_MOST_POINTS = 2_000
# The detector sees too little of the old level this near to where a long history is cut.
_MARGIN = 50
# Importing years of history should not ring for every step in it.
_NEWS_AGE, _NEWS_POINTS = timedelta(days=30), 10


@dataclass
class Findings:
    # By the alert's id.
    changed: dict[int, dict[str, Any]] = field(default_factory=dict)
    new: list[dict[str, Any]] = field(default_factory=list)
    # Of every step that stands.
    times: list[datetime] = field(default_factory=list)


def review(
    database: Database,
    trend: TrendRow,
    tracks: Mapping[str | None, list[Point]],
    alerts: Sequence[AlertRow],
    facts: Facts,
) -> Findings:
    findings = Findings()
    if not watching.is_watched(trend):
        return findings

    def explained(track: Sequence[Point], step: Step) -> dict[str, Any]:
        said = explanation.explain(database, trend.series_id, trend.metric, track, step.index or 0, facts)
        return {"explanation": said.model_dump(), "confirmation": None, "confirming_job_id": None}

    unknown: list[tuple[dict[str, Any], list[Point], Step]] = []
    for host in {*tracks, *(alert.host for alert in alerts)}:
        own = [alert for alert in alerts if alert.host == host]
        track, steps = _steps(trend, tracks.get(host, []), own)
        for alert, step in zip(own, steps, strict=False):
            values = findings.changed[alert.id] = _values(trend, step, track)
            if "place" in values and _has_other_sides(alert, values):
                values |= explained(track, step)
            if step.outcome != "withdrawn":
                findings.times.append(values.get("time", alert.time))
        unknown += [(_values(trend, step, track) | {"host": host}, track, step) for step in steps[len(own) :]]
    # Of the hosts that show a step, the one that met it first names its commit best.
    for values, track, step in sorted(unknown, key=lambda one: one[0]["time"]):
        if not _is_on_another_host(values, alerts, findings.new):
            is_news = values["time"] > now() - _NEWS_AGE or len(track) - (step.index or 0) <= _NEWS_POINTS
            findings.new.append(
                values | explained(track, step) | {"event": None if is_news else "unannounced"}
            )
            findings.times.append(values["time"])
    return findings


def _steps(trend: TrendRow, whole: list[Point], alerts: Sequence[AlertRow]) -> tuple[list[Point], list[Step]]:
    """The points that were searched; and the alerts' steps in their order, followed by the new ones."""
    track, margin = whole[-_MOST_POINTS:], _MARGIN if len(whole) > _MOST_POINTS else 0
    found = [change for change in watching.steps(trend, track) if change.index >= margin]
    known = [_as_step(alert, track, margin) for alert in alerts]
    return track, matching.reconcile([point.value for point in track], found, known)


def store(session: Session, trend: TrendRow, findings: Findings) -> None:
    """The caller holds the project's lock, which triage takes too."""
    if not (findings.changed or findings.new):
        return
    is_muted = triage.is_muted(session, trend.project_id, trend.series.benchmark)
    for alert_id, values in findings.changed.items():
        alert = session.get_one(AlertRow, alert_id)
        old_status = alert.status
        for name, value in values.items():
            setattr(alert, name, value)
        _settle(alert, is_muted)
        if alert.status != old_status:
            session.add(RemarkRow(alert_id=alert.id, status=alert.status))
    for values in findings.new:
        alert = AlertRow(project_id=trend.project_id, trend_id=trend.id, **values)
        _settle(alert, is_muted)
        session.add(alert)


def _settle(alert: AlertRow, is_muted: bool) -> None:
    """An alert is announced once, and so is its recovery."""
    alert.status = triage.status_of(alert, is_muted)
    if alert.event is None and alert.status in UNRESOLVED:
        alert.event, alert.unannounced_since = "opened", now()
    elif alert.event == "opened" and alert.status == "recovered":
        # If its opening is still waiting, neither is worth telling.
        alert.event, alert.unannounced_since = "recovered", None if alert.unannounced_since else now()
    elif alert.event is None and alert.status == "muted":
        alert.event = "unannounced"


def _as_step(alert: AlertRow, track: Sequence[Point], margin: int) -> Step:
    index = next((index for index, point in enumerate(track) if point.place == alert.place), None)
    if index is None:
        index = bisect.bisect_left(track, alert.time, key=lambda point: point.time)
    outcome = cast(Outcome | None, alert.outcome)
    return Step(
        None if index < margin else index, alert.before, alert.after, outcome, not alert.is_regression
    )


def _values(trend: TrendRow, step: Step, track: Sequence[Point]) -> dict[str, Any]:
    is_regression = is_worse(step.before, step.after, trend.direction)
    values: dict[str, Any] = {
        "before": step.before,
        "after": step.after,
        "outcome": step.outcome,
        "is_regression": is_regression and not (trend.direction is None and step.is_recovery),
    }
    if step.index and step.index < len(track) and step.outcome != "withdrawn":
        old, new = track[step.index - 1 : step.index + 1]
        values |= {"place": new.place, "commit": new.commit, "time": new.time, "job_id": new.job_id}
        values |= {"previous_commit": old.commit, "previous_time": old.time, "previous_job_id": old.job_id}
    return values


def _has_other_sides(alert: AlertRow, values: Mapping[str, Any]) -> bool:
    """A repeated run may now stand for one of the two commits; it is still the same two."""
    is_same = (alert.place, alert.previous_commit) == (values["place"], values["previous_commit"])
    return not is_same or (not alert.previous_commit and alert.previous_time != values["previous_time"])


def _is_on_another_host(
    values: Mapping[str, Any], alerts: Sequence[AlertRow], new: Sequence[Mapping[str, Any]]
) -> bool:
    """Each host meets a step at the next commit that it happens to measure."""
    names = ("host", "before", "after", "time", "previous_time", "outcome")
    others = [*({name: getattr(alert, name) for name in names} for alert in alerts), *new]
    return any(
        other["host"] != values["host"]
        and other["outcome"] != "withdrawn"
        and (other["after"] > other["before"]) == (values["after"] > values["before"])
        and other["previous_time"] < values["time"]
        and values["previous_time"] < other["time"]
        for other in others
    )
