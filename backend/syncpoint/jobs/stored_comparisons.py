"""Compares any two results that are in the database."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qs

from syncpoint.compare import judgement
from syncpoint.contract.benchmark import Case
from syncpoint.contract.comparison import Comparison
from syncpoint.contract.job import Job
from syncpoint.contract.parsing import invalid
from syncpoint.contract.result import Result
from syncpoint.jobs import reading
from syncpoint.report.units import assignments, case_label, plural
from syncpoint.store import results
from syncpoint.store.database import Database, NotFoundError

_REFERENCE = re.compile(r"(?:\S*/jobs/)?([0-9a-f]+)(?:/(\d{1,9}))?/?(?:\?([^#]*))?(?:#.*)?", re.ASCII)


@dataclass(frozen=True)
class StoredResult:
    # Without its results.
    job: Job
    position: int
    case: Case
    result: Result


def find(database: Database, field: str, reference: str) -> StoredResult:
    """`reference` is a job's id, with `/N` for its result N, or its page's address. Errors name `field`."""
    try:
        return _find(database, reference.strip())
    except NotFoundError as error:
        raise invalid(field, str(error)) from None


def of_series(database: Database, job_id: str, series_id: str) -> StoredResult | None:
    """None if the job has lost its results since, to be run again."""
    try:
        found = _find(database, f"{job_id}?series={series_id}")
    except NotFoundError:
        return None
    return found if found.result.series == series_id else None


def compare(baseline: StoredResult, candidate: StoredResult) -> Comparison:
    benchmark = candidate.case.benchmark
    compared = judgement.of_stored(
        baseline.result, candidate.result, benchmark.thresholds, benchmark.allow_stalls
    )
    if baseline.case.identity() != candidate.case.identity():
        old, new = map(_describe, (baseline.case, candidate.case))
        compared.warnings.append(f"These are different benchmarks: {old}, then {new}.")
    if baseline.job.measured_elsewhere != candidate.job.measured_elsewhere:
        side = "baseline" if baseline.job.measured_elsewhere else "new code"
        compared.warnings.append(f"The {side} was measured elsewhere, and the other by a worker.")
    return compared


def _find(database: Database, reference: str) -> StoredResult:
    if not (parts := _REFERENCE.fullmatch(reference)):
        raise NotFoundError("This should be the address of a job's page, or its id.")
    job, query = reading.without_results(database, parts[1]), parse_qs(parts[3])
    given = parts[2] or query.get("result", [""])[0]
    position = int(given) if re.fullmatch(r"[0-9]{1,9}", given) else 0
    if not given and (series := query.get("series", [""])[0]).isalnum():
        with database.reading() as session:
            position = results.position_in_series(session, job.id, series) or 0
    if not (result := reading.result(database, job.id, position)):
        count = reading.result_count(database, job.id)
        raise NotFoundError(f"That job has {plural(count, 'result')}, and they count from 0.")
    if result.error:
        raise NotFoundError("That result failed, so it has no figures.")
    return StoredResult(job, position, job.cases()[position], result)


def _describe(case: Case) -> str:
    settings = assignments(case.benchmark.options() | case.benchmark.env)
    return case_label(case.benchmark.name, case.params) + (settings and f" with {settings}")
