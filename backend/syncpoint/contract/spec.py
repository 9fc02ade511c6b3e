"""A job as it is submitted."""

import itertools
import json
import keyword
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from syncpoint.contract.models import Mode, check_model_name, check_model_params

MAX_COMBINATIONS = 1_000
MAX_CODE_CHARACTERS = 200_000
MAX_TIMEOUT_SECONDS = 86_400
DEFAULT_TIMEOUT_SECONDS = 600


def _one_line(text: str) -> str:
    if re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError("must be one line, without control characters")
    return text


def _fits_in_a_path(name: str) -> str:
    if "/" in name or name in (".", ".."):
        raise ValueError('is part of URLs, so it cannot contain "/" or be only dots')
    return name


def _not_a_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200), AfterValidator(_one_line)
]
Code = Annotated[str, StringConstraints(max_length=MAX_CODE_CHARACTERS)]
Seconds = Annotated[float, Field(gt=0, le=MAX_TIMEOUT_SECONDS), BeforeValidator(_not_a_boolean)]


def canonical_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


class _Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _null_means_default(cls, fields: Any) -> Any:
        if isinstance(fields, dict):
            return {name: value for name, value in fields.items() if value is not None}
        return fields


class BenchmarkSpec(_Spec):
    name: Name
    model: Annotated[str, StringConstraints(strip_whitespace=True, max_length=1_000)] | None = None
    mode: Mode = "inference"
    pretrained: bool = False
    setup: Code = ""
    stmt: Code | None = Field(None, validate_default=True)
    params: dict[str, list[JsonValue]] = {}
    env: dict[str, str] = {}
    l2: Literal["warm", "cold"] = "warm"
    budget: Seconds | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32), BeforeValidator(_not_a_boolean)] = 0
    diagnose: bool = True

    @field_validator("model")
    @classmethod
    def _names_a_library(cls, model: str) -> str:
        return check_model_name(_one_line(model))

    @field_validator("mode", "pretrained")
    @classmethod
    def _needs_a_model(cls, value: str | bool, info: ValidationInfo) -> str | bool:
        if "model" in info.data and value not in ("inference", False):
            if info.data["model"] is None:
                raise ValueError("applies only to a benchmark with a model")
            if value == "generate" and not info.data["model"].startswith("transformers:"):
                raise ValueError("generate needs a transformers model")
        return value

    @field_validator("setup", "stmt")
    @classmethod
    def _code_or_model(cls, code: str | None, info: ValidationInfo) -> str | None:
        has_code = bool(code and code.strip("\ufeff \t\r\n"))
        if has_code and info.data.get("model"):
            raise ValueError("cannot be combined with model; give one or the other")
        if not has_code and info.field_name == "stmt" and info.data.get("model", "invalid") is None:
            raise ValueError("is required: give the statements to time, or a model")
        return code

    @field_validator("params", mode="before")
    @classmethod
    def _one_value_is_a_list_of_one(cls, params: Any) -> Any:
        if isinstance(params, dict):
            return {name: values if isinstance(values, list) else [values] for name, values in params.items()}
        return params

    @field_validator("params")
    @classmethod
    def _forms_a_grid(cls, params: dict[str, list[Any]], info: ValidationInfo) -> dict[str, list[Any]]:
        for name, values in params.items():
            _check_parameter(name, values)
        _check_grid_size(math.prod(map(len, params.values())))
        if info.data.get("model"):
            check_model_params(params, info.data.get("mode"))
        return params

    @field_validator("env", mode="before")
    @classmethod
    def _numbers_are_text(cls, env: Any) -> Any:
        if isinstance(env, dict):
            return {name: str(value) if type(value) in (int, float) else value for name, value in env.items()}
        return env

    @field_validator("env")
    @classmethod
    def _can_be_set(cls, env: dict[str, str]) -> dict[str, str]:
        for name, value in env.items():
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise ValueError(f"{name!r} is not the name of an environment variable")
            if name == "CUDA_VISIBLE_DEVICES":
                raise ValueError("cannot set CUDA_VISIBLE_DEVICES, which pins the worker to its GPU")
            if "\0" in value or len(value.encode()) > 10_000:
                raise ValueError(f"{name} must be at most 10,000 bytes, without NUL characters")
        return env

    def options(self) -> dict[str, JsonValue]:
        """The settings that change what is measured. Defaults are left out, so new ones split no series."""
        return self.model_dump(include={"model", "mode", "pretrained", "l2", "seed"}, exclude_defaults=True)

    def combinations(self) -> Iterator[dict[str, JsonValue]]:
        for values in itertools.product(*self.params.values()):
            yield dict(zip(self.params, values, strict=True))


def _check_parameter(name: str, values: list[Any]) -> None:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise ValueError(f"{name!r} becomes a variable, so it must be a Python name")
    if name in ("torch", "device"):
        raise ValueError(f"{name!r} is already in scope; choose another name")
    if not values:
        raise ValueError(f"{name} needs at least one value")
    try:
        json.dumps(values, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        raise ValueError(f"{name} must hold finite numbers and valid text") from None
    if len(set(map(canonical_json, values))) < len(values):
        raise ValueError(f"{name} has the same value twice")


def _check_grid_size(combinations: int) -> None:
    if combinations > MAX_COMBINATIONS:
        raise ValueError(
            f"{combinations:,} combinations are more than the limit of {MAX_COMBINATIONS:,} a job"
        )


@dataclass(frozen=True)
class Case:
    """One combination of one benchmark's parameters. It gives one result."""

    benchmark: BenchmarkSpec
    params: dict[str, JsonValue]

    def identity(self) -> str:
        """Equal for cases that measure the same thing. Stored series depend on its exact form."""
        benchmark = self.benchmark
        return canonical_json([benchmark.name, self.params, benchmark.options(), benchmark.env])


class JobSpec(_Spec):
    project: Annotated[Name, AfterValidator(_fits_in_a_path)]
    commit: Name | None = None
    commit_time: datetime | None = None
    branch: Name | None = None
    timeout: Seconds = DEFAULT_TIMEOUT_SECONDS
    benchmarks: list[BenchmarkSpec] = Field(min_length=1, max_length=MAX_COMBINATIONS)

    @field_validator("commit_time")
    @classmethod
    def _in_utc(cls, time: datetime) -> datetime:
        # Digits alone are read as Unix time, which would put 20261201 in 1970.
        if not 1980 <= time.year <= 9000:
            raise ValueError("must be a date from 1980 on, written like 2026-12-01T09:30:00Z")
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)

    @field_validator("benchmarks")
    @classmethod
    def _are_distinct(cls, benchmarks: list[BenchmarkSpec]) -> list[BenchmarkSpec]:
        _check_grid_size(sum(math.prod(map(len, benchmark.params.values())) for benchmark in benchmarks))
        seen: set[str] = set()
        for case in _cases(benchmarks):
            if case.identity() in seen:
                raise ValueError(f"two are named {case.benchmark.name!r}, and would share one history")
            seen.add(case.identity())
        return benchmarks

    def document(self) -> dict[str, JsonValue]:
        return self.model_dump(mode="json", exclude_defaults=True)

    def cases(self) -> list[Case]:
        """In the order of the job's results."""
        return _cases(self.benchmarks)


def _cases(benchmarks: list[BenchmarkSpec]) -> list[Case]:
    return [Case(benchmark, params) for benchmark in benchmarks for params in benchmark.combinations()]
