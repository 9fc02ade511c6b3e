"""Confirms an alert by comparing the code from before and after its step, interleaved on one machine."""

import math

from sqlalchemy import select, update

from syncpoint.contract.alerts import Alert, Confirmed
from syncpoint.contract.comparison import MetricChange
from syncpoint.contract.gate import Thresholds
from syncpoint.contract.job import FINAL_STATUSES, Job
from syncpoint.contract.metrics import METRICS, OFF, gated
from syncpoint.contract.parsing import invalid
from syncpoint.contract.spec import JobSpec
from syncpoint.jobs import code_changes, derive, reading, submission
from syncpoint.jobs.stored_comparisons import StoredResult
from syncpoint.report import alerts as words
from syncpoint.report import comparison
from syncpoint.store.database import Database, changed_rows
from syncpoint.store.tables import AlertRow, JobRow, RemarkRow, TrendRow
from syncpoint.trends import alerts, explanation

_RUNNING = "A job will compare both versions in interleaved runs."
# Shares of the step's log ratio. The code is the cause from the first up, and is cleared below the second.
_MAJOR_SHARE, _MINOR_SHARE = 0.5, 0.15
_THRESHOLD_PERCENT_RANGE = (0.5, 20)


def start(database: Database, alert_id: int, caller: str) -> None:
    """Submits the comparison. It also answers the series' other alerts between the same two commits."""
    alert = alerts.find(database, alert_id)
    if alert.confirmation and alert.confirmation.verdict == "running":
        return
    if not (both := explanation.sides(database, alert.series, alert.previous_job, alert.job)):
        raise invalid("alert", "is about imported points, so there is no code to run again")
    if not code_changes.are_stored(*both):
        raise invalid("alert", "is about a script whose files are not stored, so the old code cannot be run")
    job_id = submission.submit(database, _job(alert, *both), caller=caller, parent=alert.job)
    with database.transaction() as session:
        named = alerts.row(session, alert_id)
        is_same_step = (
            AlertRow.trend_id.in_(select(TrendRow.id).where(TrendRow.series_id == alert.series))
            & (AlertRow.point_key == named.point_key)
            & (AlertRow.previous_time == named.previous_time)
            & (AlertRow.confirmation.is_(None) | AlertRow.confirmation.in_(("unsure", "failed")))
        )
        session.execute(
            update(AlertRow)
            .where((AlertRow.id == alert_id) | is_same_step)
            .values(confirming_job_id=job_id, confirmation="running", confirmation_message=_RUNNING)
        )


def record_verdicts(database: Database) -> None:
    """Stores a verdict on each alert whose comparison has finished."""
    with database.transaction() as session:
        finished = session.execute(
            select(AlertRow.id, JobRow.id)
            .join(JobRow, JobRow.id == AlertRow.confirming_job_id)
            .where(AlertRow.confirmation == "running", JobRow.status.in_(FINAL_STATUSES))
        ).all()
    for alert_id, job_id in finished:
        job = reading.job(database, job_id, with_samples=False, with_diagnosis=False)
        verdict, message = _conclusion(alerts.find(database, alert_id), job)
        with database.transaction() as session:
            waiting = update(AlertRow).where(
                AlertRow.id == alert_id,
                AlertRow.confirming_job_id == job_id,
                AlertRow.confirmation == "running",
            )
            if changed_rows(session, waiting.values(confirmation=verdict, confirmation_message=message)):
                # A remark keeps the verdict if the alert is confirmed again.
                session.add(RemarkRow(alert_id=alert_id, text=message))


def _job(alert: Alert, old: StoredResult, new: StoredResult) -> JobSpec:
    spec, old_spec = (JobSpec.model_validate(side.job.spec) for side in (new, old))
    # A job with no branch was filed under the main one, which may have changed since.
    spec = spec.model_copy(update={"branch": alert.branch})
    return derive.confirm(spec, new.case, [new.result], old_spec, old.case, _thresholds(alert))


def _thresholds(alert: Alert) -> Thresholds:
    """Gates only the alert's own metric, since a comparison stops sampling as soon as any gate fails."""
    if alert.metric not in gated() or METRICS[alert.metric].is_exact or not alert.ratio:
        return Thresholds()
    least, most = _THRESHOLD_PERCENT_RANGE
    percent = min(max(50 * abs(math.log(alert.ratio)), least), most)
    return Thresholds.model_validate(
        dict.fromkeys(gated(), OFF) | {"stalls": False, alert.metric: f"{percent:.2g}%"}
    )


def _conclusion(alert: Alert, job: Job) -> tuple[Confirmed, str]:
    compared = job.results[0].comparison if job.results else None
    if job.status != "succeeded" or not compared or alert.metric not in compared.metrics:
        why = job.error or (
            "The job was cancelled." if job.status == "cancelled" else f"It gave no {alert.metric}."
        )
        return "failed", f"The two sides could not be compared. {why}"
    change = compared.metrics[alert.metric]
    verdict, span = judge(alert, change), comparison.interval(alert.metric, change)
    again = comparison.difference(alert.metric, change)
    found = (
        f"Run side by side, the two versions differ in {alert.metric} by {again}"
        f"{span and f' ({span})'}; the history shows {words.size(alert)}."
    )
    return verdict, found + {
        "code": " So the code did it.",
        "environment": " So the code does not explain it.",
        "both": " So the code explains only a part.",
        "unsure": " That is too uncertain to tell.",
    }[verdict]


def judge(alert: Alert, change: MetricChange) -> Confirmed:
    """Decides the cause from the share of the step that the comparison reproduces."""
    if not METRICS[alert.metric].is_exact and alert.ratio and change.ratio and change.low and change.high:
        shares = [
            math.log(ratio) / math.log(alert.ratio) for ratio in (change.low, change.ratio, change.high)
        ]
        least, share, most = sorted(shares)
    else:
        least = share = most = (change.candidate - change.baseline) / (alert.after - alert.before)
    if least > 0 and share >= _MAJOR_SHARE:
        return "code"
    if most >= _MAJOR_SHARE:
        return "unsure"
    return "both" if least > 0 and share >= _MINOR_SHARE else "environment"
