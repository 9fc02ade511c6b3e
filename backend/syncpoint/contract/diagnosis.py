"""Where one call's time goes. Times are seconds a call."""

import itertools
from typing import Literal, NamedTuple

from pydantic import BaseModel

Limit = Literal["gpu", "launching", "host", "stalls", "copies"]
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
OTHER_KERNELS = " other kernels"


class Line(NamedTuple):
    """One of the user's lines: of a snippet's statements, which have no file, or of a repository."""

    file: str | None
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}" if self.file else f"line {self.number}"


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
    # What mending this could take off a call in a steady loop.
    saving: float | None = None
    fix: str | None = None
    risk: str | None = None
    # The rest are a stall's.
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


class LineCost(Cost):
    file: str
    line: int
    code: str
    waited_for: list[WaitedFor] = []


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

    @property
    def is_the_rest(self) -> bool:
        """Whether this row stands for all that did not fit in the list."""
        return self.name.endswith(OTHER_KERNELS)

    @property
    def where(self) -> list[Line]:
        return [Line(file, number) for number, file in itertools.zip_longest(self.lines, self.files)]


class Diagnosis(BaseModel):
    summary: str
    limited_by: Limit
    host_waits: bool
    # Of the observed call that the tables and the timeline show.
    total: Cost
    # These add up to the total: every line of the statements, or each of a repository's lines that ran,
    # less the repository's lines that it called.
    lines: list[LineCost]
    # Lines of functions from the set-up, whose figures are part of those of the lines that call them.
    helpers: list[LineCost]
    modules: list[ModuleCost]
    kernels: list[KernelCost]
