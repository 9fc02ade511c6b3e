"""Where one call's time goes. Times are seconds a call."""

from typing import Literal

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


class Frame(BaseModel):
    file: str
    line: int
    function: str
    code: str


class WaitedFor(BaseModel):
    """How much of a wait the GPU spent on the work of one line of the statements."""

    line: int
    seconds: float


class Finding(BaseModel):
    kind: str
    message: str
    # 1-based, in the statements.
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


class Diagnosis(BaseModel):
    summary: str
    limited_by: Limit
    host_waits: bool
    # Of the observed call that the tables and the timeline show.
    total: Cost
    # Every line of the statements. These add up to the total.
    lines: list[LineCost]
    # Lines of functions from the set-up, whose figures are part of those of the lines that call them.
    helpers: list[LineCost]
    modules: list[ModuleCost]
    kernels: list[KernelCost]
