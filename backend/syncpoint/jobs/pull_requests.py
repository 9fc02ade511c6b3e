"""Picks the runs that answer for a pull request."""

import hashlib

from sqlalchemy import select

from syncpoint.contract.fields import canonical_json
from syncpoint.contract.job import JobSummary
from syncpoint.contract.job_search import JobFilters
from syncpoint.jobs import search
from syncpoint.store.database import Database
from syncpoint.store.tables import JobRow

_MOST_JOBS = 200
# These change when CI runs again after the target branch has moved.
_OF_THE_TREES = ("source", "base", "base_commit", "base_layout", "data", "parent_commit", "has_uncommitted")


def latest_runs(database: Database, project: str, number: int) -> list[JobSummary]:
    """Returns the latest commit's jobs, newest first, without those that have been run again since."""
    jobs = search.summaries(
        database, JobFilters(project=project, pull_request=number), None, _MOST_JOBS
    ).items
    # A wrong clock must not keep a commit the latest.
    last = max(
        (job for job in jobs if job.commit),
        key=lambda job: min(job.commit_time, job.created_at),
        default=None,
    )
    runs: dict[object, JobSummary] = {}
    for job in jobs:
        if job.commit == (last and last.commit):
            runs.setdefault((job.device, _digest_of_work(database, job.id)), job)
    return list(runs.values())


def _digest_of_work(database: Database, job_id: str) -> bytes:
    """Is equal only for jobs that measure and check the same, so that a pass hides no other job's failure."""
    with database.reading() as session:
        spec = session.scalar(select(JobRow.spec).where(JobRow.id == job_id)) or {}
    suite = spec.get("suite", {})
    settings = {name: value for name, value in suite.items() if name not in _OF_THE_TREES}
    return hashlib.sha256(
        canonical_json([spec.get("benchmarks"), settings, "base" in suite]).encode()
    ).digest()
