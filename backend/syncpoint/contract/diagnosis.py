"""Describes where one call's time goes, and what was found. Times are seconds a call."""

import itertools
from typing import Literal, Self

from pydantic import BaseModel, model_validator

from syncpoint.contract.memory import MemoryUse
from syncpoint.protocol.trace import Line as Line

Limit = Literal["gpu", "launching", "host", "stalls", "copies"]
# Arithmetic, the GPU's memory, the link to the host, or the time that even an empty kernel takes.
Bound = Literal["compute", "memory", "transfer", "latency"]
Cause = Literal[
    "read_back",
    "upload",
    "pageable_copy",
    "synchronize",
    "allocator",
    "queue_full",
    "launch_blocking",
    "polling",
    "driver",
]


class Frame(BaseModel):
    file: str
    line: int
    function: str
    code: str
    is_users: bool = False


class WaitedFor(BaseModel):
    """How much of a wait the GPU spent on the work of one of the user's lines."""

    file: str | None = None
    line: int
    seconds: float

    @property
    def where(self) -> Line:
        return Line(self.file, self.line)


class Finding(BaseModel):
    # A key of `contract.findings.KINDS`, unless the result is from another version.
    kind: str
    message: str
    # The line is 1-based, in the repository's file or, without one, in the statements.
    file: str | None = None
    line: int | None = None
    # From the statements inwards. `frame` is the library's frame that is most to the point.
    stack: list[Frame] = []
    frame: Frame | None = None
    operator: str | None = None
    count: int | float | None = None
    # What a fix could take off a call in a back-to-back loop.
    saving: float | None = None
    fix: str | None = None
    risk: str | None = None
    # The rows of the diagnosis's `operators` that it is about.
    operators: list[int] = []
    # Only a stall has the remaining fields.
    cause: Cause | None = None
    wait: float | None = None
    waited_for: list[WaitedFor] = []
    idle: float | None = None
    harmless: bool | None = None

    @property
    def where(self) -> Line | None:
        return Line(self.file, self.line) if self.line else None


class Cost(BaseModel):
    host: float = 0
    # The part of `host` that is spent in stalls.
    wait: float = 0
    # Of the kernels and copies launched here, whenever they ran.
    gpu: float = 0
    launches: int = 0
    # Of its operators that have a model. All three are None if none has.
    flops: float | None = None
    bytes: float | None = None
    # Their roofline time over their GPU time: the share of the card's peak that they reach.
    efficiency: float | None = None
    # The part of `gpu` that has no model.
    unmodelled: float | None = None


class LineCost(Cost):
    file: str
    line: int
    code: str
    waited_for: list[WaitedFor] = []

    @property
    def where(self) -> Line:
        return Line.of(self.file, self.line)


class ModuleCost(BaseModel):
    """Includes the modules that it calls, which follow it in the list at a greater depth."""

    name: str
    type: str
    depth: int
    forward: Cost
    backward: Cost


class KernelCost(BaseModel):
    name: str
    operator: str | None
    count: int
    gpu: float
    lines: list[int]
    # For a repository's benchmark, the file of each of those lines.
    files: list[str] = []
    # Whether this row sums up all the kernels that did not fit in the list.
    is_remainder: bool = False
    # That of the operators that launch it, whose other kernels count too.
    efficiency: float | None = None

    @model_validator(mode="after")
    def _upgrade(self) -> Self:
        """Recognizes that row in a result that was stored before there was a field for it."""
        if "is_remainder" not in self.model_fields_set:
            self.is_remainder = self.name.endswith(" other kernels")
        return self

    @property
    def where(self) -> list[Line]:
        return [Line(file, number) for number, file in itertools.zip_longest(self.lines, self.files)]


class OperatorCost(BaseModel):
    """All the calls of one operator with the same arguments from one line. Figures are their sum."""

    name: str
    # The operator that the code calls, or the backward node, if this one runs within it.
    within: str | None = None
    file: str | None = None
    line: int | None = None
    in_backward: bool = False
    # As in "bfloat16[8192, 768], bfloat16[768, 50257] with strides [1, 768]".
    inputs: str
    # The one that takes longest.
    kernel: str
    count: int
    gpu: float
    # The rest are None if it has no model.
    flops: float | None = None
    bytes: float | None = None
    # The key of `Peaks.flops` that applies to it, if it multiplies matrices.
    precision: str | None = None
    # The least time that the card needs for it, what sets that, and that time over `gpu`.
    floor: float | None = None
    bound: Bound | None = None
    efficiency: float | None = None

    @property
    def where(self) -> Line | None:
        return Line(self.file, self.line) if self.line else None


class CardPeaks(BaseModel):
    """As the worker measured them."""

    # FLOPs a second by dtype. "tf32" is float32 on tensor cores.
    flops: dict[str, float]
    # Bytes a second.
    memory: float
    cache: float
    transfer: float


class IdleTime(BaseModel):
    """The GPU's idle time for each call of a back-to-back loop, by what the host was doing."""

    input: float = 0
    cpu_tensors: float = 0
    python: float = 0
    launching: float = 0
    stalls: float = 0


class Diagnosis(BaseModel):
    summary: str
    limited_by: Limit
    host_waits: bool
    # Of the profiled call that the tables and the timeline show.
    total: Cost
    # These add up to the total: every line of the statements, or each of a repository's lines that ran,
    # less the repository's lines that it called.
    lines: list[LineCost]
    # Lines of functions from the set-up, whose figures are part of those of the lines that call them.
    helpers: list[LineCost]
    modules: list[ModuleCost]
    kernels: list[KernelCost]
    # The longest first, and at most 200. Results of the first release lack these and the remaining fields.
    operators: list[OperatorCost] = []
    peaks: CardPeaks | None = None
    idle: IdleTime | None = None
    memory: MemoryUse | None = None
