"""Defines how a result differs from its baseline. A ratio is new over baseline."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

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
    baseline: int | float
    candidate: int | float
    # None if it rose from zero. `low` and `high` are its 95% interval, or an exact metric's range.
    ratio: float | None
    low: float | None
    high: float | None
    # Only a gated metric has a verdict. Its threshold is a fraction; `stalls` has none.
    verdict: Verdict | None = None
    threshold: float | None = None
    # The number of processes on each side.
    processes: int = 1


class KernelChange(BaseModel):
    """Counts and seconds are per call, of all the kernels with this shortened name."""

    name: str
    operator: str | None
    change: KernelChangeKind
    baseline_count: int
    candidate_count: int
    baseline: float
    candidate: float


class StallChange(BaseModel):
    # `allowed` is gained but excused, and `unclear` one that the baseline may have had unseen.
    change: Literal["gained", "lost", "allowed", "unclear"]
    # The baseline's if it was lost, otherwise the candidate's.
    finding: Finding
    baseline_count: int | float
    candidate_count: int | float


class LineMemoryChange(BaseModel):
    """The bytes that one line holds at each side's peak."""

    # As in `LineMemory`. They are the new code's, unless `of_baseline` says that only the baseline has them.
    file: str | None
    line: int | None
    code: str
    of_baseline: bool = False
    # What the line read before, if it was edited.
    baseline_code: str | None = None
    baseline: int
    candidate: int
    # New minus baseline.
    categories: dict[Category, int]
    # Whether it accounts for the change. Any other line may differ only because the peak moved.
    explains: bool = False

    @property
    def added(self) -> int:
        return self.candidate - self.baseline


class MovedPeak(BaseModel):
    """The line that was running at each side's peak, as in "line 3" or "src/model.py:41"."""

    baseline: str
    candidate: str


class MemoryChange(BaseModel):
    # The peaks of one profiled call on each side, in bytes.
    baseline: int
    candidate: int
    # The change in the `memory` metric, which is from the timed calls.
    measured: int
    # Whether the peaks differ by about that. If not, the remaining fields are empty.
    reproduced: bool = True
    # New minus baseline.
    categories: dict[Category, int] = {}
    # Those that explain the change come first, and those that changed the other way last.
    lines: list[LineMemoryChange] = []
    # By how much all the lines that changed the other way did so, whether listed or not.
    offset: int = 0
    moved: MovedPeak | None = None

    @property
    def added(self) -> int:
        return self.candidate - self.baseline


class OutputCheck(BaseModel):
    # None if they could not be compared.
    agree: bool | None
    message: str
    # The variables that were compared.
    checked: list[str] = []
    # Whether the new code gives NaN or infinity where the baseline does not.
    non_finite: bool = False
    # Whether there are outputs that could not be compared, as opposed to none at all.
    incomplete: bool = False
    # Whether this fails the gate.
    fails: bool = False

    @property
    def mismatch(self) -> Mismatch | None:
        if self.agree is False:
            return "failed" if self.fails else "differ"
        return None


class PackageChange(BaseModel):
    """A package whose version differs. None means that a side does not have it."""

    name: str
    baseline: str | None
    candidate: str | None


class Build(BaseModel):
    """The `build` command that each side ran, if any."""

    baseline: str | None
    candidate: str | None
    # The native sources and build files that differ between the sides, and that a build read.
    sources: list[str] = []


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
