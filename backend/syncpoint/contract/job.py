"""A job as it is read back."""

import itertools
import secrets
from collections.abc import Sequence
from datetime import datetime
from typing import Generic, Literal, TypeVar

from pydantic import BaseModel, Field, JsonValue, computed_field

from syncpoint.contract import fail_fast, frontier
from syncpoint.contract.benchmark import BenchmarkSpec, Case, SuiteBenchmark
from syncpoint.contract.comparison import Mismatch, Verdict
from syncpoint.contract.fields import canonical_json
from syncpoint.contract.frontier import Frontier
from syncpoint.contract.result import Result
from syncpoint.contract.script import Script
from syncpoint.contract.spec import JobSpec

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
FINAL_STATUSES: tuple[Status, ...] = ("succeeded", "failed", "cancelled")
Gate = Literal["passed", "regression", "error"]
MAIN_BRANCH = "main"

Item = TypeVar("Item")


def new_job_id() -> str:
    return secrets.token_hex(8)


class Page(BaseModel, Generic[Item]):
    items: list[Item] = Field(description="This page's items")
    next: str | None = Field(description="Pass it as `cursor` for the next page. Null on the last")


class Progress(BaseModel):
    done: int = Field(description="How many combinations have a result")
    total: int = Field(description="How many there are")
    message: str = Field(description="What the job is doing, or what it waits for")


class JobSummary(BaseModel):
    id: str
    # A `JobKind`, as plain text so that a client reads a newer server's jobs too.
    kind: str = "benchmark"
    # The job that this one was derived from: run again, edited, fixed, confirmed or scheduled.
    parent: str | None = None
    status: Status
    error: str | None
    # Of all its comparisons, if it has any.
    verdict: Verdict | None = None
    outputs: Mismatch | None = None
    # A suite's dependency files and native sources that changed, and were not installed or built.
    unmeasured_changes: list[str] | None = None
    project: str
    branch: str
    commit: str | None
    commit_time: datetime
    submitter: str | None = None
    # Unlike `submitter`, which a job may choose, these come from the password or token.
    submitted_by: str | None = None
    cancelled_by: str | None = None
    schedule: str | None = None
    benchmarks: list[str]
    device: str | None
    worker: str | None
    # How often a worker has started it.
    attempt: int = 0
    progress: Progress
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    # Whether it was uploaded with its results, and so no worker of this server ran it.
    measured_elsewhere: bool = False

    @property
    def finished(self) -> bool:
        return self.status in FINAL_STATUSES

    @computed_field  # type: ignore[prop-decorator]
    @property
    def gate(self) -> Gate | None:
        """None until the job has finished. What could not be measured never passes."""
        if self.status != "succeeded":
            return "error" if self.finished else None
        return "regression" if self.verdict == "slower" or self.outputs == "failed" else "passed"


class SuiteCase(BaseModel):
    """One combination of a benchmark that a worker found in a suite."""

    name: str = Field(description="The benchmark's name")
    file: str = Field(description="Its file, from the tree's root")
    params: dict[str, JsonValue] = Field(description="This combination's parameters")
    settings: dict[str, JsonValue] = Field(description="Its other fields, as in a job's benchmark")
    replaces: str | None = Field(
        default=None,
        description="For a script, the command that the base lists in its place. That command was not run",
    )

    @property
    def command(self) -> str | None:
        """Returns None unless it is a script."""
        script = self.settings.get("script")
        return Script.model_validate(script).command(self.params) if script else None

    @classmethod
    def of(
        cls, benchmark: SuiteBenchmark, params: dict[str, JsonValue], replaces: str | None = None
    ) -> "SuiteCase":
        settings = benchmark.model_dump(
            mode="json", exclude_defaults=True, exclude={"name", "file", "params"}
        )
        return cls(
            name=benchmark.name, file=benchmark.file, params=params, settings=settings, replaces=replaces
        )


class Sibling(BaseModel):
    """The same job, for another of the devices that it was submitted with."""

    id: str = Field(description="That job's id")
    device: str = Field(description="The device that it asks for")
    status: Status = Field(description="Its status")
    verdict: Verdict | None = Field(description="The verdict over all its comparisons")
    outputs: Mismatch | None = Field(default=None, description="Null, or that its outputs differ")


class Job(JobSummary):
    # As submitted, less its defaults. Plain JSON, so that a client reads a newer server's jobs too.
    spec: dict[str, JsonValue]
    output: str
    results: list[Result]
    # About the submission itself, such as a commit that is dated in the future.
    warnings: list[str] = []
    siblings: list[Sibling] = []
    # A suite's cases, in the order of the results; those that its base lacks; and those only in its base.
    found: list[SuiteCase] = []
    new: list[SuiteCase] = []
    removed: list[SuiteCase] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def frontiers(self) -> list[Frontier]:
        """Latency against throughput, for each benchmark that has items, and a grid or a latency limit."""
        return self.frontiers_of(self.results)

    def frontiers_of(self, results: Sequence[Result]) -> list[Frontier]:
        """`results` are the job's own, or their outlines."""
        if not any(one.items for result in results for one in (result, *result.baselines)):
            return []
        try:
            return [found for group in self._grouped(results) if (found := frontier.of(*group))]
        except (ValueError, KeyError):
            # The job is a newer server's, or an upload that has yet to be checked.
            return []

    def by_benchmark(self) -> list[tuple[BenchmarkSpec, dict[int, Result]]]:
        """Returns each benchmark that has results, and those by their position."""
        return self._grouped(self.results)

    def _grouped(self, results: Sequence[Result]) -> list[tuple[BenchmarkSpec, dict[int, Result]]]:
        groups: dict[int, tuple[BenchmarkSpec, dict[int, Result]]] = {}
        for position, (case, result) in enumerate(zip(self.cases(), results, strict=False)):
            groups.setdefault(id(case.benchmark), (case.benchmark, {}))[1][position] = result
        return list(groups.values())

    def cases(self) -> list[Case]:
        """In the order of the results."""
        cases = JobSpec.model_validate(self.spec).cases()
        # One script may be listed several times, with other arguments.
        groups = itertools.groupby(self.found, lambda one: (one.file, one.name, one.settings.get("script")))
        for (file, name, _), same in groups:
            found = list(same)
            grid = {
                key: list({canonical_json(case.params[key]): case.params[key] for case in found}.values())
                for key in found[0].params
            }
            settings = found[0].settings | {"name": name, "file": file, "params": grid}
            benchmark = fail_fast.validator(SuiteBenchmark).validate_python(settings)
            cases += [Case(benchmark, case.params) for case in found]
        return cases
