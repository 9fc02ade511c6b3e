"""Finds jobs, newest first, and reads what a list shows of each."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from sqlalchemy import ColumnElement, Select, Text, cast, false, func, select
from sqlalchemy.orm import Session

from syncpoint.contract.fields import canonical_json
from syncpoint.contract.job import JobSummary, Page
from syncpoint.contract.job_search import JobFilters, JobPage, JobQuery, ListedJob, Timing
from syncpoint.contract.metrics import SCRIPT_HEADLINE
from syncpoint.contract.parsing import invalid
from syncpoint.contract.result import Result
from syncpoint.jobs import reading
from syncpoint.store import job_index, projects, results
from syncpoint.store.database import Database, chunks
from syncpoint.store.tables import FormerBenchmarkNameRow, JobIndexRow, JobNamesRow, JobRow, ResultRow

_HEX = re.compile("[0-9a-f]+")
_ABBREVIATION_LENGTHS = range(7, 13)
# A spec may have megabytes of code. The parameters of a larger one are shown once it has a result.
_LONGEST_SPEC_READ = 50_000
# So may a result's parameters, and a list reads the first result of hundreds of jobs.
_LARGEST_RESULT_READ = 300_000
_MOST_PARAMETERS, _LONGEST_VALUE = 50, 200


def page(database: Database, asked: JobQuery, limit: int) -> JobPage:
    if asked.cursor is not None and asked.before is not None:
        raise invalid("before", "cannot be combined with cursor; give one or the other")
    with database.reading() as session:
        query, number = _matching(session, asked)
        newer: Sequence[int] = []
        if asked.before is not None:
            newer = session.scalars(
                query.where(number > asked.before).order_by(number).limit(limit + 1)
            ).all()
        if len(newer) > limit:
            numbers, has_newer, has_older = newer[:limit], True, True
        else:
            # Going back ends at the whole first page, however many jobs have arrived since.
            numbers = _older(session, query, number, asked.cursor, limit + 1)
            numbers, has_newer, has_older = numbers[:limit], asked.cursor is not None, len(numbers) > limit
        return JobPage(
            items=[job for some in chunks(sorted(numbers, reverse=True)) for job in _listed(session, some)],
            next=str(min(numbers)) if has_older else None,
            previous=str(max(numbers, default=max((asked.cursor or 0) - 1, 0))) if has_newer else None,
        )


def summaries(database: Database, filters: JobFilters, cursor: int | None, limit: int) -> Page[JobSummary]:
    """Reads no spec and no result, so an export of every job stays quick."""
    with database.reading() as session:
        numbers = _older(session, *_matching(session, filters), cursor, limit + 1)
        return Page(
            items=[
                reading.summary_of(row) for some in chunks(numbers[:limit]) for row in _rows(session, some)
            ],
            next=str(numbers[limit - 1]) if len(numbers) > limit else None,
        )


def matching_names(job: JobSummary, q: str | None) -> list[str]:
    """Returns the job's benchmarks that have any of the words, those with the most first."""
    words = (q or "").casefold().split()
    hits = {name: sum(word in name.casefold() for word in words) for name in job.benchmarks}
    return sorted(filter(hits.__getitem__, hits), key=lambda name: -hits[name])


def _older(
    session: Session, query: Select[int], number: Any, cursor: int | None, limit: int
) -> Sequence[int]:
    query = query if cursor is None else query.where(number < cursor)
    return session.scalars(query.order_by(number.desc()).limit(limit)).all()


def _matching(session: Session, filters: JobFilters) -> tuple[Select[int], Any]:
    """Selects the matching jobs' numbers. Also returns the column to order and page them by."""
    query = select(JobRow.number)
    if filters.project:
        query = query.where(JobRow.project_id == projects.find(session, filters.project).id)
    if filters.status:
        query = query.where(JobRow.status == filters.status)
    if indexed := list(_indexed_conditions(filters)):
        return query.join(JobIndexRow).where(*indexed), JobIndexRow.number
    return query, JobRow.number


def _indexed_conditions(filters: JobFilters) -> Iterator[ColumnElement[bool]]:
    for word in dict.fromkeys((filters.q or "").casefold().split()):
        named = select(JobNamesRow.id).where(JobNamesRow.text.contains(word, autoescape=True))
        in_commit = _commit_starts_with(word)
        # A short word such as "add" occurs by chance within one hash in a hundred.
        if len(word) >= _ABBREVIATION_LENGTHS[0] or not _HEX.fullmatch(word):
            in_commit = JobIndexRow.commit.contains(word, autoescape=True) | _abbreviates(word)
        yield JobIndexRow.names_id.in_(named.union_all(_renamed_to(word))) | in_commit
    if filters.commit:
        yield _commit_starts_with(filters.commit.casefold()) | _abbreviates(filters.commit.casefold())
    if filters.branch:
        yield JobIndexRow.branch == filters.branch
    if filters.pull_request:
        yield JobIndexRow.pull_request == filters.pull_request
    if filters.submitter:
        yield (JobIndexRow.submitter == filters.submitter) | (
            JobIndexRow.submitted_by == filters.submitter.lower()
        )
    if filters.device:
        yield JobIndexRow.device.contains(job_index.device_words(filters.device), autoescape=True)
    if filters.since:
        yield JobIndexRow.created_at >= filters.since
    if filters.until:
        yield JobIndexRow.created_at <= filters.until


def _renamed_to(word: str) -> Select[int]:
    """Selects the lists with a former name of a benchmark whose present name has the word."""
    former = FormerBenchmarkNameRow
    lines, line = ("\n" + text + "\n" for text in (JobNamesRow.text, func.lower(former.name, type_=Text)))
    query = select(JobNamesRow.id).join(former, former.project_id == JobNamesRow.project_id)
    # LIKE would take a name's underscores for wildcards.
    return query.where(
        func.lower(former.benchmark).contains(word, autoescape=True), func.replace(lines, line, "") != lines
    )


def _commit_starts_with(text: str) -> ColumnElement[bool]:
    return JobIndexRow.commit.startswith(text, autoescape=True)


def _abbreviates(commit: str) -> ColumnElement[bool]:
    """A whole hash also finds the jobs that were given only its start."""
    shorter = [commit[:length] for length in _ABBREVIATION_LENGTHS if length < len(commit)]
    return JobIndexRow.commit.in_(shorter) if shorter and _HEX.fullmatch(commit) else false()


def _rows(session: Session, numbers: list[int]) -> Sequence[JobRow]:
    query = select(JobRow).where(JobRow.number.in_(numbers))
    return session.scalars(query.order_by(JobRow.number.desc())).all()


def _listed(session: Session, numbers: list[int]) -> Iterator[ListedJob]:
    rows = _rows(session, numbers)
    indexed = select(JobIndexRow.number, JobIndexRow.pull_request).where(JobIndexRow.number.in_(numbers))
    pull_requests = dict(session.execute(indexed).all())
    is_small = func.length(cast(JobRow.spec, Text)) <= _LONGEST_SPEC_READ
    small = select(JobRow.number, JobRow.spec).where(
        JobRow.number.in_(numbers), JobRow.kind != "suite", is_small
    )
    grids = {number: _first_grid(spec) for number, spec in session.execute(small)}
    started = [row.id for row in rows if row.status != "queued"]
    firsts = results.rows().where(ResultRow.job_id.in_(started), ResultRow.position == 0)
    firsts = firsts.where(func.coalesce(func.length(ResultRow.packed_document), 0) <= _LARGEST_RESULT_READ)
    shown = {row.job_id: _shown(results.unpack(row)) for row in session.scalars(firsts)}
    for row in rows:
        params, timing = shown.get(row.id, ({}, None))
        yield ListedJob(
            **reading.fields_of(row),
            pull_request=pull_requests.get(row.number),
            params=grids.get(row.number, params),
            timing=timing,
        )


def _first_grid(spec: dict[str, Any]) -> dict[str, list[Any]]:
    return next((one.get("params", {}) for one in spec.get("benchmarks", ())), {})


def _shown(result: Result) -> tuple[dict[str, list[Any]], Timing | None]:
    first_few = islice(result.params.items(), _MOST_PARAMETERS)
    values = {_shortened(name): _shortened(value) for name, value in first_few}
    params = {name: [value] for name, value in values.items()}
    name = SCRIPT_HEADLINE if result.script and SCRIPT_HEADLINE in result.metrics else "wall"
    if result.error or name not in result.metrics:
        return params, None
    return params, Timing(benchmark=result.benchmark, params=values, metric=name, figure=result.metrics[name])


def _shortened(value: Any) -> Any:
    text = value if isinstance(value, str) else canonical_json(value)
    return value if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
