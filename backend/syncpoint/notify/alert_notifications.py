"""Queues notifications for alerts: one for each commit, however many of its benchmarks changed."""

from datetime import datetime, timedelta

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from syncpoint.contract.alerts import UNRESOLVED
from syncpoint.contract.bisection import BisectionUpdate
from syncpoint.notify import delivery, messages
from syncpoint.report.alerts import by_weight, grouped_by
from syncpoint.report.bisection import headline
from syncpoint.store import projects
from syncpoint.store.database import Database
from syncpoint.store.tables import AlertRow, JobRow, PointRow, ProjectRow, TrendRow, WebhookRow, now
from syncpoint.store.tables.jobs import IS_UNFINISHED
from syncpoint.trends import alerts, bisections

# A busy project is never quiet, and a queued job may never get a worker.
_LONGEST_WAIT, _LONGEST_WAIT_FOR_OWN_JOBS = timedelta(minutes=5), timedelta(hours=1)


class Announcer:
    """Holds a project's notifications back while its results are still arriving."""

    def __init__(self, database: Database, server_url: str, quiet: timedelta) -> None:
        self._database, self._server_url, self._quiet = database, server_url, quiet
        self._started_at = now()
        # By project: the sum of its trends' revisions, which every result raises, and since when it stands.
        self._latest: dict[int, tuple[int, datetime]] = {}
        # By project: when a pending alert was last seen to have an unfinished job of its own.
        self._own_job_seen_at: dict[int, datetime] = {}

    def queue_pending(self) -> None:
        with self._database.reading() as session:
            pending = select(AlertRow.project_id, func.min(AlertRow.unannounced_since))
            waiting = session.execute(
                pending.where(AlertRow.unannounced_since <= now()).group_by(AlertRow.project_id)
            ).all()
        for project_id, since in waiting:
            with self._database.transaction() as session:
                is_complete = self._is_quiet(session, project_id) and not _has_work_left(session, project_id)
                overdue = now() - self._longest_wait(session, project_id)
                if is_complete:
                    _queue(session, project_id, self._server_url, now())
                # After a stop, the commit's other results may have yet to be analysed.
                elif since and since <= overdue and now() >= self._started_at + self._quiet:
                    _queue(session, project_id, self._server_url, overdue)

    def _longest_wait(self, session: Session, project_id: int) -> timedelta:
        """The longer wait outlasts the job a little, so that its last results are analysed."""
        if _has_own_jobs_left(session, project_id):
            self._own_job_seen_at[project_id] = now()
        elif not (seen_at := self._own_job_seen_at.get(project_id)) or now() >= seen_at + self._quiet:
            return _LONGEST_WAIT
        return _LONGEST_WAIT_FOR_OWN_JOBS

    def _is_quiet(self, session: Session, project_id: int) -> bool:
        """A script may send one commit's results in several requests."""
        total = select(func.sum(TrendRow.revision)).where(TrendRow.project_id == project_id)
        revisions, known = session.scalar(total) or 0, self._latest.get(project_id)
        if not known or known[0] != revisions:
            known = self._latest[project_id] = revisions, now()
        return now() >= known[1] + self._quiet


def _has_work_left(session: Session, project_id: int) -> bool:
    """Looks for results that are not analysed yet, and for jobs that will add to them."""
    changed = select(TrendRow.id).where(TrendRow.project_id == project_id, TrendRow.changed_at <= now())
    commits = (
        select(TrendRow.latest_commit)
        .join(AlertRow)
        .where(AlertRow.project_id == project_id, AlertRow.unannounced_since <= now())
    )
    unfinished = select(JobRow.id).where(
        JobRow.project_id == project_id,
        IS_UNFINISHED,
        ((JobRow.status == "running") & (JobRow.done > 0)) | JobRow.commit.in_(commits),
    )
    return any(session.scalar(query.exists().select()) for query in (changed, unfinished))


def _has_own_jobs_left(session: Session, project_id: int) -> bool:
    """An alert's own jobs measure a commit at its new level, and were submitted before it opened."""
    jobs = (
        select(JobRow.id)
        .select_from(AlertRow)
        .join(PointRow, (PointRow.trend_id == AlertRow.trend_id) & (PointRow.time >= AlertRow.time))
        .join(JobRow, (JobRow.project_id == project_id) & (JobRow.commit == PointRow.commit))
        .where(AlertRow.project_id == project_id, AlertRow.unannounced_since <= now())
        .where(IS_UNFINISHED, JobRow.created_at <= AlertRow.unannounced_since)
    )
    return bool(session.scalar(jobs.exists().select()))


def _queue(session: Session, project_id: int, server_url: str, waiting_since: datetime) -> None:
    """Queues the commits that have an alert which has waited since then. A later one's may be incomplete."""
    # The lock keeps two servers from queueing the same notifications.
    projects.lock(session, project_id)
    rows = session.scalars(
        alerts.newest(AlertRow.project_id == project_id, AlertRow.unannounced_since <= now())
    ).all()
    due = {
        _commit_of(row) for row in rows if row.unannounced_since and row.unannounced_since <= waiting_since
    }
    rows = [row for row in rows if _commit_of(row) in due]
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


def _commit_of(row: AlertRow) -> tuple[str, str]:
    return row.trend.series.branch, row.point_key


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
