"""Applies triage actions: marking and commenting on alerts, muting benchmarks and excluding points."""

from typing import cast

from sqlalchemy import delete, select
from sqlalchemy import update as update_rows
from sqlalchemy.orm import Session

from syncpoint.contract.actions import ActionKind
from syncpoint.contract.alerts import AlertStatus, AlertUpdate
from syncpoint.contract.history import Mute, PointDetail
from syncpoint.contract.parsing import invalid
from syncpoint.store import audit_log, points, projects, series
from syncpoint.store.database import Database, changed_rows, insert_if_new
from syncpoint.store.tables import AlertRow, MuteRow, RemarkRow, RunRow, SeriesRow, TrendRow
from syncpoint.trends import alerts, history


def status_of(alert: AlertRow, is_muted: bool) -> AlertStatus:
    """Derives the status. A person's verdict overrides the outcome, but an acknowledgement does not."""
    if alert.triage in ("expected", "false"):
        status = alert.triage
    elif not alert.is_regression:
        status = "withdrawn" if alert.outcome == "withdrawn" else "improved"
    else:
        status = alert.outcome or ("muted" if is_muted else alert.triage or "open")
    return cast(AlertStatus, status)


def is_muted(session: Session, project_id: int, benchmark: str) -> bool:
    """What is archived counts as muted."""
    return bool(session.get(MuteRow, (project_id, benchmark))) or series.is_archived(
        session, project_id, benchmark
    )


def update_statuses(session: Session, project_id: int, benchmark: str | None = None) -> None:
    """Derives the alerts' statuses again, after a mute or an archive has come or gone."""
    query = select(AlertRow, SeriesRow.benchmark).join(AlertRow.trend).join(TrendRow.series)
    if benchmark is not None:
        query = query.where(SeriesRow.benchmark == benchmark)
    rows = session.execute(query.where(SeriesRow.project_id == project_id)).all()
    by_name = {name: is_muted(session, project_id, name) for name in {name for _, name in rows}}
    for alert, name in rows:
        alert.status = status_of(alert, by_name[name])


def update(database: Database, alert_id: int, changes: AlertUpdate, author: str) -> None:
    with database.transaction() as session:
        projects.lock(session, alerts.row(session, alert_id).project_id)
        session.expire_all()
        named = alerts.row(session, alert_id)
        # Those that were already dealt with differently keep their own status.
        others = [one for one in alerts.rows_of_group(session, named) if one.status == named.status]
        for alert in others if changes.whole_group else [named]:
            if changes.status:
                alert.triage = None if changes.status == "open" else changes.status
                alert.status = status_of(
                    alert, is_muted(session, alert.project_id, alert.trend.series.benchmark)
                )
            session.add(
                RemarkRow(alert_id=alert.id, author=author, status=changes.status, text=changes.comment)
            )


def mute(database: Database, project: str, request: Mute, author: str) -> None:
    """Mutes all of a benchmark's parameters, branches and devices. Its steps are still found and marked."""
    with database.transaction() as session:
        project_id = projects.find(session, project).id
        projects.lock(session, project_id)
        of_benchmark = (SeriesRow.project_id == project_id) & (SeriesRow.benchmark == request.benchmark)
        if not session.scalar(select(SeriesRow.id).where(of_benchmark).limit(1)):
            raise invalid("benchmark", f"{project} has no benchmark named {request.benchmark!r}")
        if request.muted:
            has_changed = insert_if_new(session, MuteRow, project_id=project_id, benchmark=request.benchmark)
        else:
            existing = (MuteRow.project_id == project_id) & (MuteRow.benchmark == request.benchmark)
            has_changed = changed_rows(session, delete(MuteRow).where(existing)) > 0
        if has_changed:
            audit_log.record(
                session, project_id, author, "muted" if request.muted else "unmuted", request.benchmark
            )
        update_statuses(session, project_id, request.benchmark)


def set_excluded(
    database: Database, point_id: int, excluded: bool, run: str | None, author: str
) -> PointDetail:
    """Excludes or restores the point in all of its series' metrics, since a bad run spoils them all."""
    with database.transaction() as session:
        point, trend = history.find(session, point_id)
        projects.lock(session, trend.project_id)
        siblings = select(TrendRow.id).where(TrendRow.series_id == trend.series_id)
        runs = RunRow.trend_id.in_(siblings) & (RunRow.point_key == point.point_key)
        if run and not excluded:
            # A superseded run is shown as excluded.
            named = update_rows(RunRow).where(runs, RunRow.key == run, ~RunRow.excluded)
            session.connection().execute(named.values(superseded=False))
        if not points.set_excluded(session, excluded, runs & (RunRow.key == run) if run else runs):
            raise invalid("run", "is not one of this point's runs")
        position = point.commit or f"{point.time:%d %b %Y, %H:%M UTC}"
        which = f"{f'Run {run} of point' if run else 'Point'} {point.id}, at {position}"
        kind: ActionKind = "excluded" if excluded else "restored"
        audit_log.record(session, trend.project_id, author, kind, trend.series.benchmark, which)
    return history.point(database, point_id)


def muted(database: Database, project: str) -> list[str]:
    with database.transaction() as session:
        query = select(MuteRow.benchmark).where(MuteRow.project_id == projects.find(session, project).id)
        return sorted(session.scalars(query))
