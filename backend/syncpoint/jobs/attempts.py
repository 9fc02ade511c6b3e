"""A worker's writes to a job. Each is fenced by its attempt's number, so a stale worker changes nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from pydantic import BaseModel
from sqlalchemy import Update, select, update
from sqlalchemy.orm import Session

from syncpoint.contract.benchmark import Case
from syncpoint.contract.comparison import Mismatch, Verdict, overall, worst_mismatch
from syncpoint.contract.job import Status, SuiteCase
from syncpoint.contract.result import Result
from syncpoint.jobs import pauses, workers
from syncpoint.jobs.workers import WorkerInfo
from syncpoint.store import job_index, results
from syncpoint.store.database import Database, changed_rows
from syncpoint.store.returning import returning
from syncpoint.store.tables import JobRow, WorkerRow, now

MOST_WORKERS_LOST = 3


@dataclass(frozen=True)
class Claim:
    job_id: str
    attempt: int
    # Read only once the job is claimed, so that one which cannot be read fails, and blocks no queue.
    document: dict[str, Any]
    # Whether one more loss would fail the job.
    is_last_try: bool = False


def claim(database: Database, job_id: str, worker: WorkerInfo) -> Claim | None:
    """Starts an attempt. None if the job is not for this worker, or was cancelled or claimed by another."""
    with database.transaction() as session:
        job = session.scalar(select(JobRow).where(JobRow.id == job_id, JobRow.status == "queued"))
        if not (job and workers.suits(worker, job.wanted_device, job.wanted_worker)):
            return None
        if pauses.forbids_claim(session, worker):
            return None
        taking = (
            update(JobRow)
            .where(JobRow.id == job_id, JobRow.status == "queued")
            .values(
                status="running",
                attempt=JobRow.attempt + 1,
                worker=worker.name,
                worker_id=worker.id,
                device=worker.device,
                started_at=now(),
                touched_at=now(),
            )
        )
        for attempt, spec, lost in returning(
            session, taking, JobRow.attempt, JobRow.spec, JobRow.workers_lost
        ):
            session.execute(update(WorkerRow).where(WorkerRow.id == worker.id).values(sent_job_id=None))
            job_index.refresh(session, job_id)
            return Claim(job_id, attempt, spec, is_last_try=lost + 1 >= MOST_WORKERS_LOST)
        return None


def report(database: Database, claim: Claim, activity: str, output: str | None) -> bool:
    """Renews the lease. Returns whether the job is still wanted from this attempt."""
    values: dict[str, Any] = {"activity": activity, "touched_at": now(), "is_silent": False}
    if output is not None:
        values["output"] = output
    with database.transaction() as session:
        own = returning(session, _own(claim.job_id, claim.attempt).values(values), JobRow.cancel_requested)
        return bool(own) and not own[0].cancel_requested


def add_discovery(database: Database, claim: Claim, cases: Mapping[str, Sequence[SuiteCase]]) -> None:
    """Takes a suite's `found`, `new` and `removed`."""
    values: dict[str, Any] = {
        "discovery": {kind: [case.model_dump() for case in listed] for kind, listed in cases.items()},
        "total": len(cases["found"]),
        "benchmarks": list(dict.fromkeys(case.name for case in cases["found"])),
    }
    with database.transaction() as session:
        if changed_rows(session, _own(claim.job_id, claim.attempt).values(values)):
            job_index.refresh(session, claim.job_id)


def add_unmeasured_changes(database: Database, claim: Claim, paths: Sequence[str]) -> None:
    with database.transaction() as session:
        session.execute(_own(claim.job_id, claim.attempt).values(unmeasured_changes=list(paths)))


def add_result(
    database: Database,
    claim: Claim,
    position: int,
    case: Case,
    result: Result,
    artifacts: Mapping[str, BaseModel] | None = None,
) -> bool:
    with database.transaction() as session:
        own = _own(claim.job_id, claim.attempt)
        # A tuning reports its result again after each trial.
        done = {} if result.tuning and not result.tuning.finished else {"done": position + 1, "activity": ""}
        if not changed_rows(session, own.values(**done, touched_at=now(), is_silent=False)):
            return False
        job = _row(session, claim.job_id)
        # A write whose answer was lost is sent again.
        results.remove(session, job, position)
        if result.comparison:
            job.verdict = overall([cast(Verdict | None, job.verdict), result.comparison.verdict])
        job.outputs = worst_mismatch([cast(Mismatch | None, job.outputs), result.mismatch])
        results.add(session, job, position, case, result, artifacts or {})
        return True


def finish(database: Database, claim: Claim, status: Status, error: str | None, output: str) -> None:
    with database.transaction() as session:
        end(session, claim.job_id, claim.attempt, status, error=error, output=output)


def hand_back(database: Database, claim: Claim, output: str) -> None:
    """Returns the job to the queue. If it was cancelled, it ends instead and keeps its output."""
    with database.transaction() as session:
        session.execute(_own(claim.job_id, claim.attempt).values(output=output))
        requeue(session, claim.job_id, claim.attempt)


def give_up(database: Database, claim: Claim, problem: str) -> None:
    """Counts a lost worker: it cannot measure, or its processes or folders were removed under the job."""
    with database.transaction() as session:
        count_a_loss(session, claim.job_id, claim.attempt, f" The last could not measure: {problem}")


def count_a_loss(session: Session, job_id: str, attempt: int, remark: str = "") -> None:
    """The job runs again, but not for ever, since it may be what breaks the workers."""
    counted = _own(job_id, attempt).values(workers_lost=JobRow.workers_lost + 1)
    lost = sum(row.workers_lost for row in returning(session, counted, JobRow.workers_lost))
    if lost >= MOST_WORKERS_LOST:
        error = f"The worker was lost {lost} times while running this job.{remark}"
        end(session, job_id, attempt, "failed", error=error)
    else:
        requeue(session, job_id, attempt)


def end(session: Session, job_id: str, attempt: int, status: Status, **values: Any) -> None:
    session.execute(_own(job_id, attempt).values(status=status, activity="", finished_at=now(), **values))


def requeue(session: Session, job_id: str, attempt: int) -> None:
    """The next attempt starts afresh, so that a job's results all come from one device and one run."""
    wanted = _own(job_id, attempt).where(~JobRow.cancel_requested)
    fresh = {
        "verdict": None,
        "outputs": None,
        "unmeasured_changes": None,
        "worker": None,
        "worker_id": None,
        "device": None,
        "started_at": None,
        "done": 0,
        "activity": "",
        "output": "",
        "touched_at": now(),
        "is_silent": False,
    }
    if changed_rows(session, wanted.values(status="queued", **fresh)):
        results.remove(session, _row(session, job_id))
        job_index.refresh(session, job_id)
    else:
        end(session, job_id, attempt, "cancelled")


def _row(session: Session, job_id: str) -> JobRow:
    return session.scalars(select(JobRow).where(JobRow.id == job_id)).one()


def _own(job_id: str, attempt: int) -> Update:
    return update(JobRow).where(JobRow.id == job_id, JobRow.attempt == attempt, JobRow.status == "running")
