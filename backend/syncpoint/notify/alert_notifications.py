"""Queues notifications for alerts: one for each commit, however many of its benchmarks changed."""

from datetime import timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from syncpoint.contract.alerts import UNRESOLVED
from syncpoint.contract.bisection import BisectionUpdate
from syncpoint.notify import delivery, messages
from syncpoint.report.alerts import by_weight, grouped_by
from syncpoint.report.bisection import headline
from syncpoint.store import projects
from syncpoint.store.database import Database
from syncpoint.store.tables import AlertRow, JobRow, ProjectRow, TrendRow, WebhookRow, now
from syncpoint.trends import alerts, bisections

_LONGEST_WAIT = timedelta(minutes=5)


def queue_pending(database: Database, server_url: str) -> None:
    with database.transaction() as session:
        waiting = session.execute(
            select(AlertRow.project_id, func.min(AlertRow.unannounced_since))
            .where(AlertRow.unannounced_since <= now())
            .group_by(AlertRow.project_id)
        ).all()
    for project_id, since in waiting:
        with database.transaction() as session:
            if (since and since < now() - _LONGEST_WAIT) or not _expects_more_alerts(session, project_id):
                _queue(session, project_id, server_url)


def _expects_more_alerts(session: Session, project_id: int) -> bool:
    """Says whether more alerts may follow, since a job's results arrive one by one."""
    changed = select(TrendRow.id).where(TrendRow.project_id == project_id, TrendRow.changed_at <= now())
    running = select(JobRow.id).where(
        JobRow.project_id == project_id, JobRow.status == "running", JobRow.done > 0
    )
    return any(session.scalar(query.exists().select()) for query in (changed, running))


def _queue(session: Session, project_id: int, server_url: str) -> None:
    # The lock keeps two servers from queueing the same notifications.
    projects.lock(session, project_id)
    rows = session.scalars(
        alerts.newest(AlertRow.project_id == project_id, AlertRow.unannounced_since <= now())
    ).all()
    for row in rows:
        row.unannounced_since = None
    for event, statuses in (("opened", UNRESOLVED), ("recovered", ("recovered",))):
        pending = [
            alerts.describe(row) for row in reversed(rows) if row.event == event and row.status in statuses
        ]
        for group in grouped_by("group", pending):
            command = bisections.command_for(session, by_weight(group)[0].id) if event == "opened" else None
            for webhook in _webhooks(session, project_id, group[0].branch):
                body = messages.of_alerts(webhook.format, event, group, server_url, command)
                delivery.enqueue(session, webhook, body)


def queue_bisected(session: Session, alert_id: int, bisection: BisectionUpdate, server_url: str) -> None:
    """Stays silent if it only repeats what the bisection of another alert at that commit found."""
    alert = alerts.describe(row := alerts.row(session, alert_id))
    others = (one.bisection for one in alerts.rows_of_group(session, row) if one is not row)
    if any(one and one["message"] == headline(bisection) for one in others):
        return
    for webhook in _webhooks(session, row.project_id, alert.branch):
        delivery.enqueue(
            session, webhook, messages.of_bisection(webhook.format, alert, bisection, server_url)
        )


def _webhooks(session: Session, project_id: int, branch: str) -> list[WebhookRow]:
    is_main = branch == session.get_one(ProjectRow, project_id).main_branch
    webhooks = session.scalars(select(WebhookRow).where(WebhookRow.project_id == project_id))
    return [webhook for webhook in webhooks if is_main or webhook.all_branches]
