"""Checks that what a share link is to show exists, and belongs to the link's project."""

import re

from syncpoint.contract.job import JobSummary
from syncpoint.contract.parsing import invalid
from syncpoint.contract.share_links import Subject
from syncpoint.jobs import reading, stored_comparisons
from syncpoint.report.units import case_label, job_title, short_commit
from syncpoint.store import projects
from syncpoint.store.database import Database, NotFoundError
from syncpoint.trends import series

_FORMS = ({"job"}, {"baseline", "candidate"}, {"series"}, {"series", "metric"})


def checked(database: Database, project: str, wanted: Subject) -> tuple[Subject, str]:
    """Returns the subject in the form that is stored, and its title.

    What is in another project gets the same error as what does not exist, since a project's token may ask.
    """
    project = projects.describe(database, project).name
    if {name for name in Subject.model_fields if getattr(wanted, name)} not in _FORMS:
        raise invalid("job", "give either a job, or a baseline and a candidate, or a series")
    if wanted.job:
        job = _finished_job(database, project, "job", wanted.job)
        at_commit = f" at {short_commit(job.commit)}" if job.commit else ""
        return Subject(job=job.id), job_title(job.benchmarks) + at_commit
    if wanted.series:
        return _history(database, project, wanted.series, wanted.metric)
    baseline, old = _side(database, project, "baseline", wanted.baseline or "")
    candidate, new = _side(database, project, "candidate", wanted.candidate or "")
    return Subject(baseline=baseline, candidate=candidate), new if new == old else f"{new} against {old}"


def _finished_job(database: Database, project: str, field: str, job_id: str) -> JobSummary:
    try:
        job = reading.summary(database, job_id)
    except NotFoundError:
        job = None
    if job is None or job.project != project:
        raise invalid(field, f"{project} has no job with the id {job_id!r}")
    # Until then, a lost worker could replace its results.
    if not job.finished:
        raise invalid(field, f"the job is {job.status}, and can be shared once it has finished")
    return job


def _side(database: Database, project: str, field: str, reference: str) -> tuple[str, str]:
    if not (parts := re.fullmatch(r"([0-9a-f]+)(/[0-9]+)?", reference)):
        raise invalid(field, "should be JOB_ID/POSITION, or a job's id for its first result")
    job = _finished_job(database, project, field, parts[1])
    found = stored_comparisons.find(database, field, reference)
    return f"{job.id}/{found.position}", case_label(found.result.benchmark, found.result.params)


def _history(database: Database, project: str, series_id: str, metric: str | None) -> tuple[Subject, str]:
    unknown = invalid("series", f"{project} has no series with the id {series_id!r}")
    try:
        found, metrics, _ = series.find(database, series_id)
    except NotFoundError:
        raise unknown from None
    if found.project != project:
        raise unknown
    if metric and metric not in metrics:
        raise invalid("metric", f"this series has no metric named {metric!r}")
    title = f"{case_label(found.benchmark, found.params)} on {found.branch}"
    return Subject(series=found.id, metric=metric), title
