"""Runs the code from both sides of a step again, in turns on one machine, to see whether it is to blame."""

import math
from typing import Any

from sqlalchemy import select, update

from syncpoint.contract.alerts import Alert, Confirmed
from syncpoint.contract.comparison import MetricChange
from syncpoint.contract.job import FINAL_STATUSES, Job
from syncpoint.contract.parsing import invalid, validate_job
from syncpoint.contract.result import UNITS
from syncpoint.contract.spec import JobSpec, SuiteBenchmark
from syncpoint.contract.suite import Layout
from syncpoint.jobs import reading, submission
from syncpoint.jobs.broker import Broker
from syncpoint.jobs.stored_comparisons import Stored
from syncpoint.report import alerts as words
from syncpoint.report import comparison
from syncpoint.store.database import Database, changed_rows
from syncpoint.store.tables import AlertRow, JobRow, RemarkRow, TrendRow
from syncpoint.trends import alerts, explanation

_RUNNING = "A job will run both sides again, in turns."
# Of a step's logarithm: the code is to blame from the first share on, and clear of it below the second.
_MOST_OF_IT, _LITTLE_OF_IT = 0.5, 0.15
_THRESHOLD_PERCENT_RANGE = (0.5, 20)


def start(database: Database, broker: Broker, alert_id: int, caller: str) -> None:
    """The same run also answers for the series' other alerts between the same two commits."""
    alert = alerts.find(database, alert_id)
    if alert.confirmation and alert.confirmation.verdict == "running":
        return
    if not (both := explanation.sides(database, alert.series, alert.previous_job, alert.job)):
        raise invalid("alert", "is about imported points, so there is no code to run again")
    job_id = submission.submit(database, broker, _job(alert, *both), caller=caller)
    with database.transaction() as session:
        named = alerts.row(session, alert_id)
        is_alike = (
            AlertRow.trend_id.in_(select(TrendRow.id).where(TrendRow.series_id == alert.series))
            & (AlertRow.place == named.place)
            & (AlertRow.previous_time == named.previous_time)
            & (AlertRow.confirmation.is_(None) | AlertRow.confirmation.in_(("unsure", "failed")))
        )
        session.execute(
            update(AlertRow)
            .where((AlertRow.id == alert_id) | is_alike)
            .values(confirming_job_id=job_id, confirmation="running", confirmation_message=_RUNNING)
        )


def settle(database: Database) -> None:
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
                # So that confirming again does not lose it.
                session.add(RemarkRow(alert_id=alert_id, text=message))


def _job(alert: Alert, old: Stored, new: Stored) -> JobSpec:
    spec, benchmark = JobSpec.model_validate(new.job.spec), new.case.benchmark
    job: dict[str, Any] = {
        "project": alert.project,
        "branch": alert.branch,
        "commit": alert.commit,
        "track": False,
        "device": "cpu" if new.result.device_type == "cpu" else alert.device,
        # A job that timed one side once now starts several processes of each.
        "timeout": max(spec.timeout, JobSpec.model_fields["timeout"].default),
    }
    if spec.suite and isinstance(benchmark, SuiteBenchmark):
        base = JobSpec.model_validate(old.job.spec).suite
        assert base, "a series' options name its file, so all of its results come from suites"
        suite = spec.suite.model_dump() | {
            "base": base.source,
            "base_commit": alert.previous_commit,
            "base_layout": base.model_dump(include=set(Layout.model_fields)),
            "paths": [f"{benchmark.file}::{benchmark.name}"],
            "filter": None,
            "params": new.case.params,
            "check_outputs": False,
            "thresholds": _thresholds(alert),
        }
        return validate_job(job | {"suite": suite})
    snippet = benchmark.model_dump() | {
        "params": {name: [value] for name, value in new.case.params.items()},
        "against": {} if benchmark.model else old.case.benchmark.model_dump(include={"setup", "stmt"}),
        "thresholds": _thresholds(alert),
    }
    return validate_job(job | {"benchmarks": [snippet]})


def _thresholds(alert: Alert) -> dict[str, Any]:
    """A comparison stops narrowing once any gate has failed, so only the step's own clock is gated."""
    if alert.metric not in ("busy", "wall") or not alert.ratio:
        return {}
    least, most = _THRESHOLD_PERCENT_RANGE
    percent = min(max(50 * abs(math.log(alert.ratio)), least), most)
    return {"busy": "off", "wall": "off", "memory": "off", "stalls": False, alert.metric: f"{percent:.2g}%"}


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
    """By the share of the step that the two sides show again."""
    if UNITS[alert.metric] == "seconds" and alert.ratio and change.ratio and change.low and change.high:
        shares = [
            math.log(ratio) / math.log(alert.ratio) for ratio in (change.low, change.ratio, change.high)
        ]
        least, share, most = sorted(shares)
    else:
        least = share = most = (change.candidate - change.baseline) / (alert.after - alert.before)
    if least > 0 and share >= _MOST_OF_IT:
        return "code"
    if most >= _MOST_OF_IT:
        return "unsure"
    return "both" if least > 0 and share >= _LITTLE_OF_IT else "environment"
