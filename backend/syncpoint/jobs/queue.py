"""The queued jobs: the fair order in which a worker takes them, and cancelling them."""

from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from syncpoint.jobs import workers
from syncpoint.jobs.workers import WorkerInfo
from syncpoint.report.units import plural
from syncpoint.store import audit_log, cancelling
from syncpoint.store.tables import JobRow, ProjectRow, WorkerRow

# Fairness looks back over this many of a worker's jobs. A sender with none among them counts as never served.
_REMEMBERED_STARTS = 200


class Sender(NamedTuple):
    project_id: int
    submitted_by: str | None
    submitter: str | None
    # Somebody's background jobs are in a line of their own, or they would hold up that person's others.
    is_background: bool


class QueuedJob(NamedTuple):
    number: int
    id: str
    touched_at: datetime
    wanted_device: str | None
    wanted_worker: str | None
    sender: Sender


class Backlog(NamedTuple):
    """The unfinished jobs of one sender in one project."""

    project: str
    submitted_by: str | None
    submitter: str | None
    jobs: int


_SENDER = [getattr(JobRow, name) for name in Sender._fields]
_IS_QUEUED = JobRow.status == "queued"


def oldest(session: Session, limit: int) -> list[QueuedJob]:
    return _read(session, _IS_QUEUED, limit)


def candidates(session: Session, skipped: Collection[str] = ()) -> list[QueuedJob]:
    """Each sender's oldest job for each device or worker. No other job can be next."""
    firsts = select(func.min(JobRow.number)).where(_IS_QUEUED, JobRow.id.not_in(skipped))
    firsts = firsts.group_by(*_SENDER, JobRow.wanted_device, JobRow.wanted_worker)
    return _read(session, JobRow.number.in_(firsts))


def suited(jobs: Sequence[QueuedJob], worker: WorkerInfo | WorkerRow) -> list[QueuedJob]:
    return [job for job in jobs if workers.suits(worker, job.wanted_device, job.wanted_worker)]


def in_fair_order(
    session: Session, jobs: Sequence[QueuedJob], worker: WorkerInfo | WorkerRow
) -> Iterator[QueuedJob]:
    """Those of `jobs` that suit the worker, in the order in which it would start them.

    Background jobs go last. Projects alternate if they can. Otherwise the turn goes to the user or token whom
    this worker served longest ago in that project, so nobody starves. A job's `submitter` only shares out the
    turns of its user or token, since anyone may name any.
    """
    waiting: dict[Sender, deque[QueuedJob]] = {}
    for job in suited(jobs, worker):
        waiting.setdefault(job.sender, deque()).append(job)
    served = _last_served(session, worker.name) if len(waiting) > 1 else []
    last_turns = {party: turn for turn, sender in enumerate(served) for party in _parties(sender)}

    def rank(sender: Sender) -> tuple[int, ...]:
        repeats_project = bool(served) and served[-1].project_id == sender.project_id
        turns = (last_turns.get(party, -1) for party in _parties(sender))
        return sender.is_background, repeats_project, *turns, waiting[sender][0].number

    while waiting:
        sender = min(waiting, key=rank)
        yield waiting[sender].popleft()
        if not waiting[sender]:
            del waiting[sender]
        last_turns |= dict.fromkeys(_parties(sender), len(served))
        served.append(sender)


def cancel_all(session: Session, caller: str, project_id: int | None, submitter: str | None) -> int:
    """Cancels the unfinished jobs that fit, records that in each one's project, and returns their number."""
    cancelled = cancelling.cancel(session, caller, *_fitting(project_id, submitter))
    for its_project, count in sorted(cancelled.items()):
        detail = plural(count, "job") + (f" of {submitter}" if submitter else "")
        audit_log.record(session, its_project, caller, "cancelled_jobs", None, detail)
    return cancelled.total()


def cancellable(session: Session, project_id: int | None, submitter: str | None) -> Counter[str]:
    """Counts, by status, the jobs that `cancel_all` would cancel."""
    query = select(JobRow.status, func.count()).where(
        cancelling.CAN_BE_CANCELLED, *_fitting(project_id, submitter)
    )
    return Counter(dict(session.execute(query.group_by(JobRow.status)).all()))


def largest_backlogs(session: Session, limit: int) -> list[Backlog]:
    jobs = func.count()
    query = select(ProjectRow.name, JobRow.submitted_by, JobRow.submitter, jobs).join_from(JobRow, ProjectRow)
    query = query.where(cancelling.CAN_BE_CANCELLED).group_by(
        ProjectRow.name, JobRow.submitted_by, JobRow.submitter
    )
    return [
        Backlog(*row) for row in session.execute(query.order_by(jobs.desc(), ProjectRow.name).limit(limit))
    ]


def _fitting(project_id: int | None, submitter: str | None) -> Iterator[ColumnElement[bool]]:
    if project_id is not None:
        yield JobRow.project_id == project_id
    if submitter is not None:
        # A flood may name anyone as its `submitter`, so whoever sent it counts too.
        yield (JobRow.submitter == submitter) | (JobRow.submitted_by == submitter.lower())


def _parties(sender: Sender) -> list[tuple[object, ...]]:
    """The user or token in this project; the same in any project, to break a tie; and the `submitter`."""
    return [(sender.project_id, sender.submitted_by), (sender.submitted_by,), sender]


def _last_served(session: Session, worker_name: str) -> list[Sender]:
    """The senders of the worker's last jobs, oldest first."""
    latest = select(*_SENDER).where(JobRow.worker == worker_name).order_by(JobRow.started_at.desc())
    return [Sender(*row) for row in session.execute(latest.limit(_REMEMBERED_STARTS))][::-1]


def _read(session: Session, condition: ColumnElement[bool], limit: int | None = None) -> list[QueuedJob]:
    own = (JobRow.number, JobRow.id, JobRow.touched_at, JobRow.wanted_device, JobRow.wanted_worker)
    rows = session.execute(select(*own, *_SENDER).where(condition).order_by(JobRow.number).limit(limit))
    return [
        QueuedJob(number, job_id, touched_at, device, worker, Sender(*sender))
        for number, job_id, touched_at, device, worker, *sender in rows
    ]
