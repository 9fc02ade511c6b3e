"""Describes where one call's time goes, and what was found. Times are seconds a call."""

import itertools
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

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
    file: str = Field(description="The file's path")
    line: int = Field(description="The line's number, from 1")
    function: str = Field(description="The function's name")
    code: str = Field(description="The line's text")
    is_users: bool = Field(default=False, description="Whether it is the user's code, and not a library's")


class WaitedFor(BaseModel):
    """How much of a wait the GPU spent on the work of one of the user's lines."""

    file: str | None = Field(default=None, description="The line's file, in a repository")
    line: int = Field(description="Its number, from 1")
    seconds: float = Field(description="Its part of the wait")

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
    host: float = Field(default=0, description="The host's seconds")
    wait: float = Field(default=0, description="The part of `host` that is spent in stalls")
    gpu: float = Field(
        default=0, description="Seconds of the kernels and copies launched here, whenever they ran"
    )
    launches: int = Field(default=0, description="The number of those")
    flops: float | None = Field(
        default=None,
        description="FLOPs of its operators that have a model. Null if none has, as are the next two",
    )
    bytes: float | None = Field(default=None, description="The bytes that those operators read and write")
    efficiency: float | None = Field(
        default=None,
        description="Their roofline time over their GPU time: the share of the card's peak that they reach",
    )
    unmodelled: float | None = Field(default=None, description="The part of `gpu` that has no model")


class LineCost(Cost):
    file: str = Field(description="The line's file")
    line: int = Field(description="Its number, from 1")
    code: str = Field(description="Its text")
    waited_for: list[WaitedFor] = Field(default=[], description="The lines whose work ran during its waits")

    @property
    def where(self) -> Line:
        return Line.of(self.file, self.line)


class ModuleCost(BaseModel):
    """Includes the modules that it calls, which follow it in the list at a greater depth."""

    name: str = Field(description="Its path within the model")
    type: str = Field(description="Its class")
    depth: int = Field(description="How many modules it is within")
    forward: Cost = Field(description="The cost of its forward pass")
    backward: Cost = Field(description="The cost of its backward pass")


class KernelCost(BaseModel):
    name: str = Field(description="The kernel's name")
    operator: str | None = Field(description="The operator that launches it")
    count: int = Field(description="Its launches in a call")
    gpu: float = Field(description="Their seconds together")
    lines: list[int] = Field(description="The lines that launch it")
    files: list[str] = Field(
        default=[], description="For a repository's benchmark, the file of each of those lines"
    )
    is_remainder: bool = Field(
        default=False, description="Whether this row sums up all the kernels that did not fit in the list"
    )
    efficiency: float | None = Field(
        default=None, description="That of the operators that launch it, whose other kernels count too"
    )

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

    name: str = Field(description="The operator's name")
    within: str | None = Field(
        default=None,
        description="The operator that the code calls, or the backward node, if this one runs within it",
    )
    file: str | None = Field(default=None, description="The file of the line that calls it")
    line: int | None = Field(default=None, description="That line's number, from 1")
    in_backward: bool = Field(default=False, description="Whether it runs in the backward pass")
    inputs: str = Field(description="As in `bfloat16[8192, 768], bfloat16[768, 50257] with strides [1, 768]`")
    kernel: str = Field(description="The kernel that takes longest")
    count: int = Field(description="The number of calls")
    gpu: float = Field(description="Their seconds on the GPU")
    flops: float | None = Field(
        default=None, description="Their FLOPs. This and the remaining fields are null if it has no model"
    )
    bytes: float | None = Field(default=None, description="The bytes that they read and write")
    precision: str | None = Field(
        default=None,
        description="The key of the peaks' `flops` that applies to it, if it multiplies matrices",
    )
    floor: float | None = Field(default=None, description="The fewest seconds that the card needs for it")
    bound: Bound | None = Field(default=None, description="What sets that floor")
    efficiency: float | None = Field(default=None, description="`floor` over `gpu`")

    @property
    def where(self) -> Line | None:
        return Line(self.file, self.line) if self.line else None


class CardPeaks(BaseModel):
    """As the worker measured them."""

    flops: dict[str, float] = Field(description="FLOPs a second by dtype. `tf32` is float32 on tensor cores")
    memory: float = Field(description="Bytes a second of the GPU's memory")
    cache: float = Field(description="Bytes a second of its L2 cache")
    transfer: float = Field(description="Bytes a second from the host")


class IdleTime(BaseModel):
    """The GPU's idle time for each call of a back-to-back loop, by what the host was doing."""

    input: float = Field(default=0, description="Seconds of getting input data")
    cpu_tensors: float = Field(default=0, description="Seconds of computing on CPU tensors")
    python: float = Field(default=0, description="Seconds of other Python code")
    launching: float = Field(default=0, description="Seconds of launching kernels")
    stalls: float = Field(default=0, description="Seconds that stalls cause")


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
