"""A job as it is submitted."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    ValidationInfo,
    field_validator,
    model_validator,
)

from syncpoint.contract import job_size
from syncpoint.contract.benchmark import (
    MAX_COMBINATIONS,
    SUBMITTED,
    UPLOADED,
    BenchmarkSpec,
    Case,
    cases_of,
    check_grid_size,
    check_listed_scripts,
    expanded_size,
)

# The first release defined these two here.
from syncpoint.contract.benchmark import Against as Against  # isort: skip
from syncpoint.contract.benchmark import SuiteBenchmark as SuiteBenchmark  # isort: skip
from syncpoint.contract.fields import (
    Moment,
    Name,
    Repository,
    Seconds,
    Spec,
    canonical_json,
    not_a_boolean,
)
from syncpoint.contract.suite import Suite

MAX_DEVICES = 16
DEFAULT_TIMEOUT_SECONDS = 600
_USUAL_COMBINATIONS = 100


def _fits_in_a_path(name: str) -> str:
    if "/" in name or name in (".", ".."):
        raise ValueError('is part of URLs, so it cannot contain "/" or be only dots')
    return name


ProjectName = Annotated[Name, AfterValidator(_fits_in_a_path)]
JobKind = Literal["benchmark", "comparison", "suite", "tuning"]


class JobSpec(Spec):
    project: ProjectName
    commit: Name | None = None
    commit_time: Moment | None = None
    branch: Name | None = None
    pull_request: Annotated[int, Field(gt=0, lt=2**31), BeforeValidator(not_a_boolean)] | None = None
    # The token's name, by default.
    submitter: Name | None = None
    # For links to commits. A project keeps the first that it is told.
    repository: Repository | None = None
    # Whether its results join their series' histories.
    track: bool = True
    # Whether it waits until no other job is queued for the worker.
    background: bool = False
    # Which workers may take it: "gpu", "cpu", or words of a GPU's name.
    device: Name | None = None
    # The same, for a job on each.
    devices: Annotated[list[Name], Field(max_length=MAX_DEVICES)] = []
    # The name of the one worker that may take it.
    worker: Name | None = None
    timeout: Seconds = DEFAULT_TIMEOUT_SECONDS
    suite: Suite | None = None
    benchmarks: list[BenchmarkSpec] = Field([], max_length=MAX_COMBINATIONS, validate_default=True)

    @model_validator(mode="before")
    @classmethod
    def _tune_is_for_all(cls, job: Any) -> Any:
        """`"tune": true` in the job itself stands for that in each benchmark, or in its suite."""
        if not (isinstance(job, dict) and isinstance(job.get("tune"), bool)):
            return job
        job = dict(job)
        default = {"tune": job.pop("tune")}
        if isinstance(job.get("suite"), dict):
            job["suite"] = default | job["suite"]
        if isinstance(job.get("benchmarks"), list):
            job["benchmarks"] = [default | one if isinstance(one, dict) else one for one in job["benchmarks"]]
        return job

    @field_validator("devices")
    @classmethod
    def _each_make_a_job(cls, devices: list[str], info: ValidationInfo) -> list[str]:
        if devices and info.data.get("device"):
            raise ValueError("cannot be combined with device; give one or the other")
        if len({device.lower() for device in devices}) < len(devices):
            raise ValueError("has the same device twice")
        return devices

    @field_validator("worker")
    @classmethod
    def _has_one_device(cls, worker: str, info: ValidationInfo) -> str:
        if len(info.data.get("devices", ())) > 1:
            raise ValueError("cannot be combined with several devices, since a worker has one")
        return worker

    @field_validator("suite")
    @classmethod
    def _has_valid_scripts(cls, suite: Suite, info: ValidationInfo) -> Suite:
        check_listed_scripts([*suite.scripts, *suite.as_in_the_base().scripts])
        if info.context in (SUBMITTED, UPLOADED):
            copies = len(info.data.get("devices", ())) or 1
            job_size.check_settings(copies * max(map(_settings_size, (suite, suite.as_in_the_base()))))
            job_size.check_copies(copies * len(repr(suite)))
        return suite

    @field_validator("benchmarks")
    @classmethod
    def _are_distinct(cls, benchmarks: list[BenchmarkSpec], info: ValidationInfo) -> list[BenchmarkSpec]:
        if benchmarks and info.data.get("suite"):
            raise ValueError("cannot be combined with suite; give one or the other")
        if not benchmarks and info.data.get("suite", "invalid") is None:
            raise ValueError("is required: give at least one benchmark, or a suite")
        check_grid_size(
            sum(
                math.prod(map(len, one.params.values())) * (1 + len(one.implementations))
                for one in benchmarks
            )
        )
        if info.context in (SUBMITTED, UPLOADED):
            copies, settings, code = len(info.data.get("devices", ())) or 1, 0, 0
            for own_settings, own_code in map(expanded_size, benchmarks):
                job_size.check_settings(settings := settings + copies * own_settings)
                job_size.check_code(code := code + copies * own_code)
            job_size.check_copies(copies * sum(len(repr(one)) for one in benchmarks) if copies > 1 else 0)
        seen: set[str] = set()
        for case in _cases(benchmarks):
            if case.identity() in seen:
                raise ValueError(f"two are named {case.benchmark.name!r}, and would share one history")
            seen.add(case.identity())
        return benchmarks

    @property
    def kind(self) -> JobKind:
        """Which of the worker's `runner/kinds` runs it."""
        if self.suite:
            return "suite"
        if any(benchmark.tune for benchmark in self.benchmarks):
            return "tuning"
        return "comparison" if any(benchmark.against for benchmark in self.benchmarks) else "benchmark"

    @property
    def runs_unstored_code(self) -> bool:
        sides = (side for case in self.cases() for side in (case, case.baseline, *case.baselines) if side)
        return any(side.benchmark.runs_unstored_code for side in sides)

    def document(self) -> dict[str, JsonValue]:
        return self.model_dump(mode="json", exclude_defaults=True)

    def for_each_device(self) -> list[Self]:
        return [self.model_copy(update={"device": one, "devices": []}) for one in self.devices] or [self]

    def cases(self) -> list[Case]:
        """In the order of the job's results. A suite has none until a worker has looked into it."""
        return _cases(self.benchmarks)


def _cases(benchmarks: list[BenchmarkSpec]) -> list[Case]:
    return [case for benchmark in benchmarks for case in cases_of(benchmark)]


def _settings_size(suite: Suite) -> int:
    """Covers its listed scripts. Only a worker knows the other combinations, so a usual number stands in."""
    size = _USUAL_COMBINATIONS * len(canonical_json(suite.env))
    for script in suite.scripts:
        count = math.prod(map(len, script.params.values()))
        size += job_size.of_grid(script.params) + count * len(
            canonical_json([script.args, script.env, suite.env])
        )
    return size
