"""Defines the document that brings a job which was measured elsewhere, and checks that its parts agree."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError

from syncpoint.contract import fail_fast, figure_checks
from syncpoint.contract.benchmark import MAX_COMBINATIONS, UPLOADED, Case
from syncpoint.contract.fields import Moment, Name, Spec, canonical_json
from syncpoint.contract.job import Job
from syncpoint.contract.metrics import METRICS
from syncpoint.contract.parsing import FieldError, InvalidInputError, field_error, invalid, parse
from syncpoint.contract.reading_cost import MAX_READING_BYTES
from syncpoint.contract.result import Result
from syncpoint.contract.spec import JobSpec
from syncpoint.contract.timeline import Timeline

MAX_UPLOAD_BYTES = 50_000_000

_NAME, _MOMENT = TypeAdapter[Any](Name), TypeAdapter[Any](Moment)
_TIMES = ("commit_time", "created_at", "started_at", "finished_at")


class Upload(Spec):
    """A finished job's document, as `syncpoint measure --json` prints it, and its timelines."""

    job: Job = Field(description="The finished job, with its results")
    timelines: dict[int, Timeline] = Field(default={}, description="By the position of their result")


class CheckedUpload(NamedTuple):
    job: Job
    timelines: dict[int, Timeline]
    spec: JobSpec
    cases: list[Case]


def parse_upload(data: bytes, project: str) -> CheckedUpload:
    """Reads an upload for `project`, which replaces the job's own. Raises InvalidInputError.

    A worker's documents are trusted, so `Job` checks little more than their types. This checks the rest
    of what histories and lists rely on.
    """
    upload = parse(Upload, data, MAX_READING_BYTES)
    job = upload.job
    if not job.finished:
        raise invalid("job.status", f"is {job.status}, and only a finished job can be stored")
    if not re.fullmatch("[0-9a-f]{16}", job.id):
        raise invalid("job.id", "should be 16 hexadecimal digits")
    _check_storable(upload)
    for name in _TIMES:
        setattr(job, name, _checked(f"job.{name}", _MOMENT, getattr(job, name)))
    _checked("job.device", _NAME, job.device)
    # A stored job is for one device, and these chose none: the job ran where it was started.
    job.spec |= {"project": project, "devices": [], "worker": None}
    try:
        spec = fail_fast.validator(JobSpec).validate_python(job.spec, context=UPLOADED)
        cases = job.cases()
    except ValidationError as error:
        problem = field_error(error.errors()[0])
        part = "found" if error.title != JobSpec.__name__ else "spec"
        raise invalid(f"job.{part}.{problem.field}", problem.message) from None
    except KeyError as error:
        raise invalid("job.found", f"has a combination that lacks the parameter {error}") from None
    if disagreement := next(_disagreements(upload, spec, cases), None):
        raise InvalidInputError([disagreement])
    return CheckedUpload(job, upload.timelines, spec, cases)


def _checked(field: str, adapter: TypeAdapter[Any], value: Any) -> Any:
    try:
        return adapter.validate_python(value)
    except ValidationError as error:
        raise InvalidInputError([field_error({**error.errors()[0], "loc": [field]})]) from None


def _check_storable(upload: Upload) -> None:
    job = upload.job
    try:
        canonical_json(upload.model_dump(exclude={"job": set(_TIMES)}))
        upload.model_dump_json()
    except ValueError:
        raise invalid("job", "must contain finite numbers and valid text") from None
    # These go into columns of text, in which Postgres refuses a NUL.
    if any(text and "\0" in text for text in (job.output, job.error, *(one.error for one in job.results))):
        raise invalid("job", "must have no NUL character in its output or its errors")


def _disagreements(upload: Upload, spec: JobSpec, cases: list[Case]) -> Iterator[FieldError]:
    job = upload.job
    is_whole = len(job.results) == len(cases) > 0
    if len(job.results) > len(cases) or (job.status == "succeeded" and not is_whole):
        message = f"has {len(job.results)} results, and the job has {len(cases)} combinations"
        yield FieldError(field="job.results", message=message)
    if len(cases) > MAX_COMBINATIONS or (job.found and not spec.suite):
        yield FieldError(
            field="job.found", message=f"is for a suite's combinations, up to {MAX_COMBINATIONS:,}"
        )
    for position, (result, case) in enumerate(zip(job.results, cases, strict=False)):
        for problem in _problems_of(result, case, job.device):
            yield FieldError(field=f"job.results[{position}]", message=problem)
    for position, timeline in upload.timelines.items():
        if not (0 <= position < len(job.results) and job.results[position].diagnosis):
            yield FieldError(field=f"timelines.{position}", message="belongs to no diagnosed result")
        elif figure_checks.has_huge_number(timeline.model_dump()):
            yield FieldError(field=f"timelines.{position}", message="has a number above 1e100")
        elif not _is_complete(timeline):
            yield FieldError(
                field=f"timelines.{position}", message="refers to a name, line or call that it lacks"
            )


def _problems_of(result: Result, case: Case, device: str | None) -> Iterator[str]:
    if (result.benchmark, canonical_json(result.params)) != (
        case.benchmark.name,
        canonical_json(case.params),
    ):
        yield f"is not the result of {case.benchmark.name} with the parameters that the job has there"
    if result.device != device:
        yield f"is from the device {result.device!r}, and the job from {device!r}"
    if not (result.error or result.metrics):
        yield "has neither metrics nor an error"
    if not isinstance(result.environment.get("libraries", {}), dict):
        yield "should have an object of versions in environment.libraries"
    sides = [side for side in (result, result.baseline, *result.baselines) if side]
    names = [one.benchmark.name for one in (case, *case.baselines)] if case.baselines else []
    places = result.ranking.places if result.ranking else []
    if [place.name for place in places] != names or len(result.baselines) != len(case.baselines):
        yield "should rank the implementations that the job has there, and no others"
    for side in sides:
        for name in sorted(
            {*side.metrics, *(side.comparison.metrics if side.comparison else ())} - set(METRICS)
        ):
            yield f"has the metric {name!r}, which this server does not know. Is the server older?"
    if any("\0" in str(fact) for fact in result.environment.values()):
        yield "must have no NUL character in its environment"
    if bool(result.script) != bool(case.benchmark.script):
        yield "should have a script's report if the job has a script there, and only then"
    for side in sides:
        yield from figure_checks.problems_of(side)


def _is_complete(timeline: Timeline) -> bool:
    lines = {span.line for spans in (timeline.lines, timeline.calls, timeline.waits) for span in spans}
    names = {span.name for spans in (timeline.modules, timeline.calls, timeline.work) for span in spans}
    names |= {call.operator for call in timeline.calls if call.operator is not None}
    return (
        len(timeline.origins) in (0, len(timeline.code))
        and all(1 <= line <= len(timeline.code) for line in lines if line is not None)
        and all(0 <= name < len(timeline.names) for name in names)
        and all(0 <= work.call < len(timeline.calls) for work in timeline.work)
    )
