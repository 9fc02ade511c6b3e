"""Defines how a result differs from its baseline. A ratio is new over baseline."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, Field

from syncpoint.contract.diagnosis import Finding
from syncpoint.contract.memory import Category

Verdict = Literal["slower", "faster", "unsure", "same"]
_PRECEDENCE: tuple[Verdict, ...] = ("slower", "faster", "unsure", "same")
# How `wall` was measured: in interleaved runs, one side after the other, in separate jobs, or in
# interleaved runs within the caller's one process.
Method = Literal["turns", "apart", "stored", "in_process"]
# Outputs that differ: whether that is only reported, or fails the gate.
Mismatch = Literal["differ", "failed"]
KernelChangeKind = Literal["appeared", "went", "slower", "faster", "more", "fewer"]


def worst_mismatch(mismatches: Iterable[Mismatch | None]) -> Mismatch | None:
    given = set(mismatches)
    return "failed" if "failed" in given else "differ" if "differ" in given else None


def overall(verdicts: Iterable[Verdict | None]) -> Verdict | None:
    given = set(verdicts)
    return next((verdict for verdict in _PRECEDENCE if verdict in given), None)


class MetricChange(BaseModel):
    baseline: int | float = Field(description="The baseline's value, in the metric's unit")
    candidate: int | float = Field(description="The new code's value")
    ratio: float | None = Field(description="New over baseline. Null if it rose from zero")
    low: float | None = Field(
        description="The lower end of the ratio's 95% interval, or of an exact metric's range"
    )
    high: float | None = Field(description="The upper end")
    verdict: Verdict | None = Field(default=None, description="Only a gated metric has one")
    threshold: float | None = Field(
        default=None, description="The gate's threshold, as a fraction. `stalls` has none"
    )
    processes: int = Field(default=1, description="The number of processes on each side")


class KernelChange(BaseModel):
    """Counts and seconds are per call, of all the kernels with this shortened name."""

    name: str = Field(description="The kernel's shortened name")
    operator: str | None = Field(description="The operator that launches it")
    change: KernelChangeKind = Field(description="How it differs. `went` means that it was removed")
    baseline_count: int = Field(description="The baseline's launches")
    candidate_count: int = Field(description="The new code's launches")
    baseline: float = Field(description="The baseline's seconds")
    candidate: float = Field(description="The new code's seconds")


class StallChange(BaseModel):
    change: Literal["gained", "lost", "allowed", "unclear"] = Field(
        description="`allowed` is gained but excused, and `unclear` one that the baseline may have had unseen"
    )
    finding: Finding = Field(description="The baseline's if it was lost, otherwise the new code's")
    baseline_count: int | float = Field(description="How often a call of the baseline has it")
    candidate_count: int | float = Field(description="How often a call of the new code has it")


class LineMemoryChange(BaseModel):
    """The bytes that one line holds at each side's peak."""

    file: str | None = Field(description="The line's file. Null for memory with no line")
    line: int | None = Field(description="Its number, from 1")
    code: str = Field(description="Its text, or why there is no line")
    of_baseline: bool = Field(
        default=False, description="Whether only the baseline has this line. Otherwise it is the new code's"
    )
    baseline_code: str | None = Field(default=None, description="What the line read before, if it was edited")
    baseline: int = Field(description="Bytes at the baseline's peak")
    candidate: int = Field(description="Bytes at the new code's peak")
    categories: dict[Category, int] = Field(description="New minus baseline, in bytes by category")
    explains: bool = Field(
        default=False,
        description="Whether it accounts for the change. Any other line may differ only because the peak "
        "moved",
    )

    @property
    def added(self) -> int:
        return self.candidate - self.baseline


class MovedPeak(BaseModel):
    """The line that was running at each side's peak, as in "line 3" or "src/model.py:41"."""

    baseline: str = Field(description="The baseline's line")
    candidate: str = Field(description="The new code's line")


class MemoryChange(BaseModel):
    baseline: int = Field(description="The peak of one profiled call of the baseline, in bytes")
    candidate: int = Field(description="The same for the new code")
    measured: int = Field(description="The change in the `memory` metric, which is from the timed calls")
    reproduced: bool = Field(
        default=True,
        description="Whether the peaks differ by about that. If not, the remaining fields are empty",
    )
    categories: dict[Category, int] = Field(
        default={}, description="New minus baseline, in bytes by category"
    )
    lines: list[LineMemoryChange] = Field(
        default=[],
        description="Those that explain the change come first, and those that changed the other way last",
    )
    offset: int = Field(
        default=0,
        description="By how much all the lines that changed the other way did so, whether listed or not",
    )
    moved: MovedPeak | None = Field(default=None, description="Where each side peaks, if that differs")

    @property
    def added(self) -> int:
        return self.candidate - self.baseline


class OutputCheck(BaseModel):
    agree: bool | None = Field(
        description="Whether the two sides' outputs agree. Null if they could not be compared"
    )
    message: str = Field(description="The outcome in words")
    checked: list[str] = Field(default=[], description="The variables that were compared")
    non_finite: bool = Field(
        default=False, description="Whether the new code gives NaN or infinity where the baseline does not"
    )
    incomplete: bool = Field(
        default=False,
        description="Whether there are outputs that could not be compared, as opposed to none at all",
    )
    fails: bool = Field(default=False, description="Whether this fails the gate")

    @property
    def mismatch(self) -> Mismatch | None:
        if self.agree is False:
            return "failed" if self.fails else "differ"
        return None


class PackageChange(BaseModel):
    """A package whose version differs. None means that a side does not have it."""

    name: str = Field(description="The package's name")
    baseline: str | None = Field(description="The baseline's version")
    candidate: str | None = Field(description="The new code's version")


class Build(BaseModel):
    """The `build` command that each side ran, if any."""

    baseline: str | None = Field(description="The baseline's command")
    candidate: str | None = Field(description="The new code's command")
    sources: list[str] = Field(
        default=[],
        description="The native sources and build files that differ between the sides, and that a build read",
    )


class Comparison(BaseModel):
    verdict: Verdict
    method: Method | None = None
    # Why the verdict cannot be used, such as a baseline that crashed. The job then fails.
    error: str | None = None
    traceback: str | None = None
    metrics: dict[str, MetricChange] = {}
    kernels: list[KernelChange] = []
    stalls: list[StallChange] = []
    # None unless the metric changed, and both sides have their memory by line.
    memory: MemoryChange | None = None
    outputs: OutputCheck | None = None
    packages: list[PackageChange] = []
    build: Build | None = None
    # The comparison's limits, and how the two environments differ.
    warnings: list[str] = []

    @property
    def mismatch(self) -> Mismatch | None:
        return self.outputs.mismatch if self.outputs else None
