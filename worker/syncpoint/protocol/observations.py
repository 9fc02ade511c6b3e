"""What a measuring process records about one benchmark. Times are seconds, and nothing here is judged yet."""

import dataclasses
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from syncpoint.protocol.codec import Tagged
from syncpoint.protocol.failures import Failure
from syncpoint.protocol.memory import AllocatorReading, Holdings, KeptTensors
from syncpoint.protocol.script import LoaderSettings, ScriptEnd, ScriptRun
from syncpoint.protocol.trace import Profile
from syncpoint.python_versions import Self

# Why sampling ended: the interval was tight, the budget was spent, or there were enough samples.
Stop = Literal["tight", "budget", "limit"]
# The steps of a measurement, in order.
Phase = Literal[
    "start", "setup", "warmup", "wall", "loop", "cooldown", "gpu", "trace", "diagnose", "teardown"
]
Environment = dict[str, str | int | bool | dict[str, str] | None]


@dataclass(frozen=True)
class HostTimings:
    samples: list[float]
    stop: Stop | None = None


@dataclass(frozen=True)
class WarmUpSummary:
    calls: int
    seconds: float
    is_steady: bool


@dataclass(frozen=True)
class EventTimings:
    """The times between two CUDA events around the call, which include the events' own cost."""

    samples: list[float]
    stop: Stop
    # Whether the blocking kernel was still running once each call had been queued.
    stayed_blocked: bool
    # Whether the longest blocking kernel that was tried would outlast a call that does not wait for it.
    block_was_ample: bool
    # Calls that outlasted their blocking kernel, and are not among the samples.
    discarded: int
    # The same timing of the reference kernel.
    reference: list[float]


@dataclass(frozen=True)
class TracedCall:
    """The totals of one call in a kernel trace."""

    busy: float
    launches: int
    # CUDA API calls that are defined to block: synchronizes, frees, some copies, and a full launch queue.
    blocking_calls: int
    # Pageable uploads that kept the host while they ran. They block only if they outgrow the driver's
    # staging buffer, which a trace alone cannot tell.
    slow_uploads: int
    streams: int
    graphs: int


@dataclass(frozen=True)
class KernelTrace(Tagged):
    calls: list[TracedCall]
    stop: Stop
    # The reference kernel's time in each profiler session.
    reference: list[float]
    # Whether every launch waits for its kernel, as under CUDA_LAUNCH_BLOCKING.
    launches_block: bool

    @property
    def busy_samples(self) -> list[float]:
        """Each call's `busy`. An interval needs positive samples, and a call may launch nothing."""
        return [max(call.busy, 1e-9) for call in self.calls]


@dataclass(frozen=True)
class ProfilerFailure(Tagged):
    error: str
    # From the profiler's own log, which is where CUPTI's errors go.
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class CompiledFunction:
    name: str | None
    # As `file:line`.
    defined: str | None
    # The last of its guards to fail.
    failed_guard: str | None


@dataclass(frozen=True)
class Compilation:
    function: CompiledFunction
    seconds: float
    # False during the warm-up.
    was_timed: bool
    # The user's stack as files and lines, outermost first.
    lines: list[tuple[str, int]]


class GraphBreak(NamedTuple):
    reason: str
    # The stack as files, lines and functions, outermost first. It starts at the compiled function.
    stack: list[tuple[str, int, str]]
    # Whether the compiler gave up on the whole function, as it does for a break in a loop.
    skips_function: bool


class SkippedCudaGraph(NamedTuple):
    reason: str
    # The user's line that the reason names.
    line: tuple[str, int] | None


@dataclass(frozen=True)
class CompilerActivity:
    """What torch.compile did after the first call, and what it could not do at any time."""

    compilations: list[Compilation] = field(default_factory=list)
    # A function that reached the recompile limit, and whether it had done so before the first call.
    gave_up: CompiledFunction | None = None
    gave_up_in_setup: bool = False
    # Why the compiler could not be watched.
    error: str | None = None
    graph_breaks: list[GraphBreak] = field(default_factory=list)
    skipped_graphs: list[SkippedCudaGraph] = field(default_factory=list)


class GcPauses(NamedTuple):
    # The length of each collection of the oldest generation, and of all collections together.
    full: list[float]
    total: float
    # They happened over this many calls, which took this long.
    calls: int
    seconds: float
    # Whether the benchmark has called gc.freeze().
    has_frozen: bool = False


class InputWait(NamedTuple):
    """Means for a call, over a steady run of calls."""

    seconds: float
    # The part of that spent starting epochs.
    starting: float
    loop: float
    # The line that waited longest.
    line: tuple[str, int] | None
    loader: LoaderSettings


@dataclass(frozen=True)
class ImportedModules:
    """The large libraries that a benchmark imported, its own packages, and the variables that it set."""

    modules: list[str]
    own: list[str]
    environ: dict[str, str]


@dataclass(frozen=True)
class Work:
    """One call's "flops", "bytes", "items" and "sequences", where known, and why an expression failed."""

    amounts: dict[str, float] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    item_name: str = "items"


@dataclass(frozen=True)
class Observations:
    """A process sends a few fields at a time, so that a crash loses only what had not been measured yet."""

    work: Work | None = None
    first_call: float | None = None
    environment: Environment | None = None
    warmup: WarmUpSummary | None = None
    wall: HostTimings | None = None
    host: HostTimings | None = None
    loop: HostTimings | None = None
    # Only a model that generates has these two.
    first_token: HostTimings | None = None
    next_token: HostTimings | None = None
    # Peak bytes on the GPU.
    memory: int | None = None
    compiler: CompilerActivity | None = None
    events: EventTimings | None = None
    trace: KernelTrace | ProfilerFailure | None = None
    profile: Profile | ProfilerFailure | None = None
    # The remaining evidence for a diagnosis. `measure.profile.watch` says when each part is taken.
    allocator: list[AllocatorReading] | None = None
    gc: GcPauses | None = None
    input_wait: InputWait | None = None
    detects_anomalies: bool | None = None
    kept_at_first: KeptTensors | None = None
    kept_at_last: KeptTensors | None = None
    # Samples of `busy` with a cold L2.
    cold_busy: list[float] | None = None
    held_at_failure: Holdings | None = None
    # Why a part of that evidence could not be taken, by its name in words.
    unobserved: dict[str, str] | None = None
    script: ScriptRun | None = None
    script_end: ScriptEnd | None = None
    # The metrics that were skipped, each with the reason.
    unmeasured: dict[str, str] | None = None
    # These two plan a comparison's further processes. The shares are of the host's and the GPU's memory.
    imports: ImportedModules | None = None
    memory_shares: dict[str, float] | None = None

    def merged(self, later: Self) -> Self:
        sent = {name: value for name, value in vars(later).items() if value is not None}
        return dataclasses.replace(self, **sent)


class WorkloadNote(NamedTuple):
    """Says how the benchmark's code was adapted or run. It becomes one of the result's notes."""

    kind: str
    message: str


@dataclass
class Outcome:
    """What the worker has collected from one measuring process."""

    observations: Observations = field(default_factory=Observations)
    notes: list[WorkloadNote] = field(default_factory=list)
    failure: Failure | None = None
    phase: Phase = "start"
    # Of the job's timeout, which runs only while the benchmark's code does. A diagnosis is left out, so
    # that it cannot cost a later combination its timings.
    seconds_used: float = 0.0
