"""Reads a job or another document from a file, a request or a form, with errors that name the field."""

import difflib
import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, TypeVar, cast

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from syncpoint.contract import fail_fast, reading_cost
from syncpoint.contract.benchmark import SUBMITTED, Against, BenchmarkSpec, Implementation
from syncpoint.contract.fields import MAX_NESTING, is_too_deep
from syncpoint.contract.gate import Thresholds
from syncpoint.contract.models import MODEL_PARAMS
from syncpoint.contract.points import MAX_POINTS, NewPoint, NewPoints, Reading
from syncpoint.contract.script import Script
from syncpoint.contract.spec import JobSpec, ProjectName
from syncpoint.contract.suite import Layout, Suite, SuiteScript

Model = TypeVar("Model", bound=BaseModel)

_MOST_ERRORS = 50
_MOST_KEYS = 20_000
_LONGEST_NAME_SHOWN = 200
# As `reading_cost` estimates it. It is far too high for points, whose keys repeat.
_MOST_MEMORY, _MOST_MEMORY_FOR_POINTS = 100_000_000, 270_000_000
_LARGE_COST = 1_000_000
_ONE_LARGE_DOCUMENT = threading.Lock()
_TOO_DEEP = f"is nested deeper than the limit of {MAX_NESTING} levels"
_NESTED_MODELS: dict[object, type[BaseModel]] = {
    "against": Against,
    "script": Script,
    "suite": Suite,
    "base_layout": Layout,
    "thresholds": Thresholds,
}
_LISTED_MODELS: dict[object, type[BaseModel]] = {"against": Implementation, "scripts": SuiteScript}


class FieldError(BaseModel):
    field: str = Field(description="Its path in the request, as in `benchmarks[0].stmt`")
    message: str = Field(description="What is wrong with it")


class InvalidInputError(ValueError):
    def __init__(self, fields: list[FieldError]) -> None:
        super().__init__("; ".join(f"{error.field}: {error.message}" for error in fields))
        self.fields = fields


def invalid(field: str, message: str) -> InvalidInputError:
    return InvalidInputError([FieldError(field=field, message=message)])


def parse_job(data: bytes) -> JobSpec:
    return parse(JobSpec, data)


def parse(model: type[Model], data: bytes, most_memory: int = _MOST_MEMORY) -> Model:
    """Parses and validates JSON in UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    is_large = _checked_cost(model, data, most_memory) > _LARGE_COST
    with _ONE_LARGE_DOCUMENT if is_large else nullcontext():
        return validate(model, _loaded(model, data), stops_early=is_large)


def parse_points(data: bytes) -> tuple[str | None, Iterator[NewPoint]]:
    """Returns a batch's submitter, and its points. They are validated as they are taken, to save memory."""
    is_large = _checked_cost(NewPoints, data, _MOST_MEMORY_FOR_POINTS) > _LARGE_COST
    document = _loaded(NewPoints, data)
    given = document.get("points") if isinstance(document, dict) else None
    if not (is_large and isinstance(given, list) and len(given) <= MAX_POINTS):
        batch = validate(NewPoints, document, stops_early=is_large)
        return batch.submitter, iter(batch.points)

    def each(points: list[Any]) -> Iterator[NewPoint]:
        for index, point in enumerate(points):
            try:
                yield from validate(NewPoints, {"points": [point]}, stops_early=True).points
            except InvalidInputError as error:
                for one in error.fields:
                    one.field = one.field.replace("points[0]", f"points[{index}]", 1)
                raise InvalidInputError(error.fields) from None

    return validate(NewPoints, document | {"points": []}).submitter, each(given)


def _checked_cost(model: type[BaseModel], data: bytes, most_memory: int) -> int:
    if (cost := reading_cost.of_json(data)) > most_memory:
        raise invalid(_root_name(model), reading_cost.too_costly(cost, most_memory))
    return cost


def _loaded(model: type[BaseModel], data: bytes) -> Any:
    try:
        # Not strict, so that code may contain real tabs and line breaks.
        return json.loads(data, strict=False, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        problem = f"is not valid JSON: {error.msg} at line {error.lineno}, column {error.colno}"
    except UnicodeDecodeError as error:
        problem = f"is not UTF-8 text (byte {error.start}); save it as UTF-8"
    except RecursionError:
        problem = _TOO_DEEP
    except ValueError as error:
        problem = str(error)
    raise invalid(_root_name(model), problem)


def validate_job(document: Any) -> JobSpec:
    return validate(JobSpec, document)


def validate(model: type[Model], document: Any, stops_early: bool = False) -> Model:
    if is_too_deep(document):
        raise invalid(_root_name(model), _TOO_DEEP)
    try:
        validator = fail_fast.validator(model) if stops_early else model.__pydantic_validator__
        return cast(Model, validator.validate_python(document, context=SUBMITTED))
    except ValidationError as error:
        details = error.errors(include_input=False, include_url=False)[:_MOST_ERRORS]
        raise InvalidInputError([field_error(detail, model) for detail in details]) from None


def checked_project(name: str) -> str:
    try:
        return TypeAdapter[str](ProjectName).validate_python(name)
    except ValidationError as error:
        raise InvalidInputError([field_error({**error.errors()[0], "loc": ["project"]})]) from None


def field_error(detail: Mapping[str, Any], model: type[BaseModel] = JobSpec) -> FieldError:
    """Rewords one of pydantic's errors. `model` is the document that was being validated."""
    place = [part if isinstance(part, int) else part[:_LONGEST_NAME_SHOWN] for part in detail["loc"]]
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
    message = detail["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if detail["type"] in ("missing", "string_too_short"):
        message = "is required"
    elif detail["type"] in ("float_parsing", "int_parsing"):
        message = f"should be a {'whole ' if detail['type'] == 'int_parsing' else ''}number, without a unit"
    elif detail["type"] == "string_pattern_mismatch" and path == ".cursor":
        message = "should be the value of next from the previous page"
    elif detail["type"] == "string_pattern_mismatch":
        message = "should be the id that POST /api/v1/sources answered with"
    elif detail["type"] == "model_type":
        message = "should be a JSON object"
    elif detail["type"] == "extra_forbidden":
        message = _unknown_field(str(place[-1]), _model_at(detail["loc"]) or model)
    return FieldError(field=_printable(path.lstrip(".")) or _root_name(model), message=_printable(message))


def _root_name(model: type[BaseModel]) -> str:
    return "job" if model is JobSpec else "body"


def _model_at(path: Sequence[object]) -> type[BaseModel] | None:
    if path[0] == "points" and len(path) > 1:
        return NewPoint if isinstance(path[-2], int) else Reading
    if len(path) > 2 and path[-3] in _LISTED_MODELS:
        return _LISTED_MODELS[path[-3]]
    return _NESTED_MODELS.get(path[-2], BenchmarkSpec) if len(path) > 1 else None


def _unknown_field(name: str, model: type[BaseModel]) -> str:
    if model is BenchmarkSpec and name in MODEL_PARAMS:
        return f'belongs in params, as in "params": {{"{name}": [...]}}'
    if model is Against and name == "name":
        return 'is for the entries of a list, as in "against": [{"name": ...}]'
    if model is JobSpec and name in BenchmarkSpec.model_fields:
        return "belongs in each of the benchmarks"
    known = [field.alias or known_name for known_name, field in model.model_fields.items()]
    if close := difflib.get_close_matches(name.lower(), known, n=1):
        return f"is not a known field; did you mean {close[0]}?"
    return f"is not one of the known fields: {', '.join(known)}"


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(pairs) > _MOST_KEYS:
        raise ValueError(f"has an object with more keys than the limit of {_MOST_KEYS:,}")
    document: dict[str, Any] = {}
    for name, value in pairs:
        if name in document:
            raise ValueError(f"has the key {name[:_LONGEST_NAME_SHOWN]!r} twice in one object")
        document[name] = value
    return document
