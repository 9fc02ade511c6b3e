"""Defines a result: what was measured for one combination of a benchmark's parameters."""

from collections.abc import Collection, Mapping
from typing import Literal

from pydantic import BaseModel, Field, JsonValue

from syncpoint.contract.comparison import Comparison, Mismatch, OutputCheck
from syncpoint.contract.diagnosis import Diagnosis, Finding
from syncpoint.contract.memory import MemoryUse
from syncpoint.contract.ranking import Place, Ranking
from syncpoint.contract.script import ScriptReport
from syncpoint.contract.tuning import Tuning


class SlowSamples(BaseModel):
    count: int = Field(description="How many they are")
    share: float = Field(description="Their share of the time that all the samples took")


class Metric(BaseModel):
    """Per call. For a time, `low` and `high` bound the median at 95%; for a count, they are its range."""

    median: int | float = Field(
        description="In the metric's unit. For a script's `loop` and `input_wait`, it is a mean"
    )
    low: int | float = Field(description="The lower end of the interval or range")
    high: int | float = Field(description="The upper end")
    p90: int | float = Field(description="The 90th percentile")
    p99: int | float = Field(description="The 99th percentile")
    count: int = Field(description="The number of samples")
    slowest: float | None = Field(default=None, description="A timing's longest sample")
    slow: SlowSamples | None = Field(
        default=None, description="A timing's samples of over three times the median, which a median hides"
    )
    stop: Literal["tight", "budget", "limit"] | None = Field(
        default=None,
        description="Why sampling ended: a tight interval, the time budget, or the limit on samples",
    )
    samples: list[int | float] | None = Field(
        default=None, description="The raw samples, unless they were left out"
    )


# The cost of reading the host's timer is subtracted from each sample, and varies by about this much.
HOST_CLOCK_SECONDS = 50e-9


class Note(BaseModel):
    """Something to know about how a figure was taken."""

    kind: str = Field(description="What it is about")
    message: str = Field(description="The note in words")
    metric: str | None = Field(default=None, description="The metric that it concerns, if only one")


class WarmUp(BaseModel):
    calls: int = Field(description="How many calls it made")
    seconds: float = Field(description="How long it took")
    settled: bool = Field(description="Whether the time of a call became stable")


class Items(BaseModel):
    """What `throughput` counts, and how many of them one call handles."""

    count: int | float = Field(description="How many one call handles")
    name: str = Field(description="What they are, such as `tokens`")


def recorded_packages(environment: Mapping[str, JsonValue]) -> dict[str, str | None]:
    """Returns the versions of a tree's own packages. None marks one that only the other side had."""
    # An uploaded result may have anything there.
    listed = found if isinstance(found := environment.get("packages"), dict) else {}
    return {name: None if version is None else str(version) for name, version in listed.items()}


class Result(BaseModel):
    benchmark: str
    params: dict[str, JsonValue]
    # Where a suite's benchmark is defined.
    file: str | None = None
    line: int | None = None
    device: str
    device_type: Literal["cuda", "cpu"]
    series: str | None = None
    error: str | None = None
    error_kind: str | None = None
    traceback: str | None = None
    # Whether it ran out of memory where that is an answer, and does not fail the job.
    too_large: bool = False
    # What was allocated when the GPU ran out of memory.
    memory_at_failure: MemoryUse | None = None
    metrics: dict[str, Metric] = {}
    unmeasured: dict[str, str] = {}
    # Whether the profiler gave no kernel trace. `unmeasured` has the reason.
    trace_failed: bool = False
    items: Items | None = None
    first_call: float | None = None
    warmup: WarmUp | None = None
    # Whether `gpu` was timed behind a blocking kernel, and so includes no waiting for launches.
    held: bool | None = None
    findings: list[Finding] = []
    diagnosis: Diagnosis | None = None
    # Why there is no diagnosis.
    undiagnosed: str | None = None
    # Only a script has this. A call is then one of its steps, or all of it if it has no loop.
    script: ScriptReport | None = None
    notes: list[Note] = []
    environment: dict[str, JsonValue] = {}
    comparison: Comparison | None = None
    # The figures above are those of the unchanged code.
    tuning: Tuning | None = None
    # The baseline's result from the same job, without its samples and its diagnosis.
    baseline: "Result | None" = None
    # These two take the place of `comparison` and `baseline` where `against` is a list.
    ranking: Ranking | None = None
    baselines: "list[Result]" = []

    def keep_metrics(self, names: Collection[str]) -> None:
        """Drops any other metric, and what is said about it, for a reader that has no entry for it."""
        self.metrics = {name: one for name, one in self.metrics.items() if name in names}
        self.unmeasured = {name: reason for name, reason in self.unmeasured.items() if name in names}
        self.notes = [note for note in self.notes if note.metric is None or note.metric in names]
        if compared := self.comparison:
            compared.metrics = {name: one for name, one in compared.metrics.items() if name in names}
        for other in filter(None, (self.baseline, *self.baselines)):
            other.keep_metrics(names)

    def as_baseline(self) -> "Result":
        """Returns a copy without its samples and its diagnosis, to be stored within another result."""
        metrics = {name: one.model_copy(update={"samples": None}) for name, one in self.metrics.items()}
        return self.model_copy(update={"metrics": metrics, "diagnosis": None})

    def outline(self) -> "Result":
        """Returns only what `frontier.of` reads, which is a few kilobytes."""
        kept = ("benchmark", "params", "device", "device_type", "error", "error_kind", "too_large", "items")
        return Result(
            **{name: getattr(self, name) for name in kept},
            metrics={
                name: one.model_copy(update={"samples": None})
                for name, one in self.metrics.items()
                if self.items and name in ("wall", "throughput")
            },
            comparison=self.comparison and Comparison(verdict=self.comparison.verdict),
            ranking=self.ranking,
            baselines=[one.outline() for one in self.baselines],
        )

    @property
    def implementations(self) -> "list[tuple[Place, Result]]":
        """Returns each place in its ranking, with that implementation's own result."""
        return list(zip(self.ranking.places if self.ranking else (), (self, *self.baselines), strict=False))

    @property
    def is_out_of_memory(self) -> bool:
        return self.error_kind in ("out_of_memory", "memory")

    @property
    def is_skipped(self) -> bool:
        """Says whether it is a pytest test that gave nothing to measure. `error` has the reason."""
        return self.error_kind == "skipped"

    @property
    def failures(self) -> list[str]:
        """Returns the errors for which its job fails."""
        if self.ranking:
            failed = [one for one in self.ranking.places if one.error and not one.too_large]
            return [f"{one.name}: {one.error}".removeprefix(f"{self.benchmark}: ") for one in failed]
        error = self.error or (self.comparison and self.comparison.error)
        return [error] if error and not (self.too_large or self.is_skipped) else []

    @property
    def outputs(self) -> OutputCheck | None:
        """Returns its comparison's check of the outputs, or the worst of its ranking's."""
        if not self.ranking:
            return self.comparison.outputs if self.comparison else None
        checks = [place.outputs for place in self.ranking.places if place.outputs]
        return max(
            checks,
            key=lambda one: (one.fails, one.agree is False, one.incomplete, one.agree is None),
            default=None,
        )

    @property
    def mismatch(self) -> Mismatch | None:
        return self.outputs.mismatch if self.outputs else None

    @property
    def packages(self) -> dict[str, str | None]:
        return recorded_packages(self.environment)

    @property
    def unit(self) -> str:
        """Returns the word for what was timed."""
        return "step" if self.script else "call"

    @property
    def kinds(self) -> set[str]:
        """Returns the kinds of its findings and notes."""
        return {finding.kind for finding in self.findings} | {note.kind for note in self.notes}
