"""The rows of a profile: CUDA API calls, their work on the GPU, and the Python frames that made them.

`measure.profile` builds these objects and `diagnose` reads them. Times are nanoseconds on the host's clock.
"""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

from syncpoint.protocol.codec import Shared, Tagged
from syncpoint.protocol.memory import Holdings
from syncpoint.protocol.operators import Operator
from syncpoint.python_versions import Self
from syncpoint.snippets.pasted import SETUP_NAME, STMT_NAME

NANOSECOND = 1e-9
# The host's clock and the GPU's agree to within this many nanoseconds.
CLOCK_TOLERANCE = 5_000
# The driver queues about this many operations. A further launch blocks until there is room.
LAUNCH_QUEUE_DEPTH = 1_000

# Names that the profiler gives to CUDA API calls.
KERNEL_LAUNCH = re.compile(r"cu(da)?Launch(Cooperative)?Kernel")
SYNCHRONIZE = re.compile(r"cu(da)?(Device|Ctx|Stream|Event)Synchronize")
FREE = re.compile(r"cudaFree(Host)?($|_)|cuMemFree(Host)?($|_)")
COPY = re.compile(r"cu(da)?Memcpy")
QUEUE_FULL = "Command Buffer Full"

# The driver stages a small pageable upload and returns. A large one keeps the host for longer than this.
_SLOW_UPLOAD_NANOSECONDS = 50_000


class Line(NamedTuple):
    """One of the user's lines: of a snippet's statements, which have no file, or of a repository."""

    file: str | None
    number: int

    @classmethod
    def of(cls, file: str, number: int) -> Self:
        return cls(None if file == STMT_NAME else file, number)

    def __str__(self) -> str:
        return f"{self.file}:{self.number}" if self.file else f"line {self.number}"


class Module(NamedTuple):
    name: str
    type: str


@dataclass(eq=False)
class StackFrame(Shared):
    """A line of Python, with the stack that led to it. Equal stacks are one object."""

    caller: "StackFrame | None"
    file: str
    line: int
    function: str
    code: str
    is_users: bool = False
    # Set on the frame through which an nn.Module is called.
    module: Module | None = None

    @cached_property
    def stack(self) -> "list[StackFrame]":
        """The frames that lead to this one, outermost first."""
        stack, frame = [self], self.caller
        while frame:
            stack.append(frame)
            frame = frame.caller
        return stack[::-1]

    @cached_property
    def statement(self) -> Line | None:
        """The innermost line of the statements, or of a repository. Line 0 is Syncpoint's own code."""
        frame = next((one for one in self.stack[::-1] if one.is_users and one.file != SETUP_NAME), None)
        return Line.of(frame.file, frame.line) if frame and frame.line else None

    @cached_property
    def outer_statement(self) -> int:
        return self.stack[0].line

    @cached_property
    def helper(self) -> tuple[str, int] | None:
        """The innermost of the user's lines, if that is in a snippet's set-up."""
        frame = next(frame for frame in self.stack[::-1] if frame.is_users)
        return (frame.file, frame.line) if frame.file == SETUP_NAME else None

    @cached_property
    def modules(self) -> tuple[Module, ...]:
        """The enclosing modules. A wrapper, such as torch.compile's, is replaced by the module inside it."""
        return tuple({frame.module.name: frame.module for frame in self.stack if frame.module}.values())


@dataclass(eq=False, slots=True)
class GpuOp:
    """A kernel, a copy or a memory fill."""

    name: str
    start: int
    end: int
    stream: int
    # The call that launched it, which sets this field.
    call: "ApiCall" = field(init=False, repr=False)


@dataclass(eq=False, slots=True)
class ApiCall:
    """A call of the CUDA runtime or driver."""

    name: str
    start: int
    end: int
    thread: int
    frame: StackFrame | None
    work: list[GpuOp] = field(default_factory=list)
    # Only the detailed pass records these three. Operators are listed outermost first.
    operators: tuple[str, ...] = ()
    in_backward: bool = False
    # In the backward pass, the frame of the forward operator that is being differentiated.
    forward_frame: StackFrame | None = None
    # The innermost operator with its arguments, which only the first detailed call has.
    operator: Operator | None = None

    def __post_init__(self) -> None:
        for op in self.work:
            op.call = self

    @property
    def statement(self) -> Line | None:
        return self.frame.statement if self.frame else None


class LineEvent(NamedTuple):
    """The calling thread reached a line. The frame is None outside the code that is traced."""

    time: int
    frame: StackFrame | None


class FrameSpan(NamedTuple):
    start: int
    end: int
    frame: StackFrame | None


class Allocation(NamedTuple):
    """Of the GPU's memory. A free has negative bytes, and no frames. The address is 0 if it is not known."""

    time: int
    address: int
    bytes: int
    frame: StackFrame | None = None
    in_backward: bool = False
    forward_frame: StackFrame | None = None


class HostOperator(NamedTuple):
    """An operator that launched nothing."""

    operator: Operator
    frame: StackFrame | None


class Block(NamedTuple):
    """One of Syncpoint's blocking kernels."""

    launched: int
    start: int
    end: int
    stream: int


class EndMarker(NamedTuple):
    """An empty kernel launched after the call, on its stream. It starts when an event there would fire."""

    start: int
    stream: int


@dataclass(eq=False)
class ProfiledCall:
    """One call of the benchmark under the profiler."""

    start: int
    end: int
    thread: int
    api_calls: list[ApiCall]
    line_events: list[LineEvent] = field(default_factory=list)
    end_marker: EndMarker | None = None
    # The least GPU time that blocking kernels kept queued at every line, and those kernels.
    block_nanoseconds: int = 0
    blocks: list[Block] = field(default_factory=list)
    # Lines that took more than half of `block_nanoseconds`.
    slow_lines: list[FrameSpan] = field(default_factory=list)
    # Where the user's code read a clock.
    clock_readings: list[LineEvent] = field(default_factory=list)
    # When each phase of a script's step began.
    phases: list[tuple[int, str]] = field(default_factory=list)
    # Only the first detailed call has the rest. `held` is what was allocated when it began.
    held: Holdings | None = None
    allocations: list[Allocation] = field(default_factory=list)
    # Those that took the host some time, and those that store a parameter's gradient.
    host_operators: list[HostOperator] = field(default_factory=list)

    @cached_property
    def work(self) -> list[GpuOp]:
        return [op for call in self.api_calls for op in call.work]

    @cached_property
    def spans(self) -> list[FrameSpan]:
        pairs = itertools.pairwise(self.line_events)
        return [FrameSpan(event.time, following.time, event.frame) for event, following in pairs]

    @cached_property
    def activity(self) -> list[int]:
        """The moments at which the calling thread was seen to be running."""
        calls = [call.start for call in self.api_calls if call.thread == self.thread]
        return sorted([event.time for event in self.line_events] + calls)


@dataclass(eq=False)
class Profile(Tagged):
    """The calls that a diagnosis is made from. `measure.profile.passes` describes the four passes."""

    # Callers come first, so that a deep stack is written and read without recursion.
    frames: list[StackFrame]
    # The text of the user's files, by name.
    sources: dict[str, str]
    isolated: list[ProfiledCall]
    looped: list[ProfiledCall]
    detailed: list[ProfiledCall]
    delayed: list[ProfiledCall]
    # What the detailed pass could not keep up to the end of a call: tracing lines, or blocking the GPU. Or
    # it could not read the operators' arguments.
    limits: list[Literal["blocking", "lines", "operators"]]

    @cached_property
    def source_lines(self) -> dict[str, list[str]]:
        return {file: text.rstrip().split("\n") for file, text in self.sources.items()}


class NamedSpan(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...


def total_nanoseconds(work: Iterable[NamedSpan]) -> int:
    """Adds up the durations, so overlapping work counts twice."""
    return sum(op.end - op.start for op in work)


def covered_nanoseconds(work: Iterable[NamedSpan]) -> int:
    """Returns the time in which any of the work ran, so overlapping work counts once."""
    ordered = sorted(work, key=lambda op: op.start)
    covered, reached = 0, ordered[0].start if ordered else 0
    for op in ordered:
        covered += max(0, op.end - max(op.start, reached))
        reached = max(reached, op.end)
    return covered


def copy_kind(call: NamedSpan, copy: NamedSpan) -> Literal["blocking", "slow_upload"] | None:
    """Says whether CUDA defines a copy as blocking, or it was a pageable upload that kept the host."""
    if "Device -> Device" in copy.name:
        return None
    if "Async" not in call.name or "-> Pageable" in copy.name:
        return "blocking"
    kept_host = min(call.end, copy.end) - copy.start > _SLOW_UPLOAD_NANOSECONDS
    return "slow_upload" if kept_host and "Pageable ->" in copy.name else None
