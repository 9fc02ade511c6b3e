"""What a worker asks of a fork server and of a measuring process."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from syncpoint.protocol.codec import Tagged
from syncpoint.protocol.tuning import Check, Edits

# A request to a fork server is one of these bytes, with file descriptors attached: `ChildFiles` for a
# measuring process, or a socket and a file that holds a `Preload` for another fork server.
FORK_CHILD, FORK_SERVER = b"r", b"b"

# The user chooses the names, and the values are any JSON.
Params = dict[str, Any]


class ChildFiles(NamedTuple):
    request: int
    commands: int
    messages: int
    # For standard output and standard error.
    output: int
    # For faulthandler.
    stack: int


class Import(NamedTuple):
    """`import module`, or `from module import names`."""

    module: str
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Preload:
    """Imports that a fork server makes once, for all the processes that it forks."""

    imports: tuple[Import, ...] = ()
    # The benchmark's own top-level modules, which take precedence over installed ones.
    own_modules: tuple[str, ...] = ()
    # Libraries read variables as they are imported, so any that the benchmark sets are set first.
    variables: dict[str, str] = field(default_factory=dict)


class SourceTree(NamedTuple):
    root: str
    import_roots: tuple[str, ...]


@dataclass(frozen=True)
class Snippet(Tagged):
    setup: str
    stmt: str


@dataclass(frozen=True)
class NamedModel(Tagged):
    # As `library:name`.
    name: str
    mode: str
    pretrained: bool


@dataclass(frozen=True)
class SuiteFunction(Tagged):
    tree: SourceTree
    file: str
    # A `@benchmark`'s name, or FILE::NAME for a pytest-benchmark test.
    function: str

    @property
    def is_a_test(self) -> bool:
        return "::" in self.function


@dataclass(frozen=True)
class Script(Tagged):
    # A file, or a module's name.
    program: str
    args: list[str]
    is_module: bool = False
    # To be saved as that file first.
    code: str | None = None
    # As FILE:LINE.
    step: str | None = None
    steps: int | None = None


Code = Snippet | NamedModel | SuiteFunction | Script


@dataclass(frozen=True)
class Benchmark:
    """All that a process needs to build the timed call."""

    code: Code
    params: Params
    device: Literal["cuda", "cpu"]
    seed: int = 0
    cold_l2: bool = False
    # Python expressions for a call's "flops", "bytes" and "items".
    work: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Measure(Tagged):
    """Takes every metric and the profile, and sends them as observations."""

    benchmark: Benchmark
    budget_seconds: float | None
    diagnose: bool
    is_compared: bool
    # The job's remaining time, and the number of measurements that share it.
    seconds_left: float
    measurements_left: int


@dataclass(frozen=True)
class Interleave(Tagged):
    """Runs the set-up and answers `SetUp`. It then answers each `SideCommand`, until it is killed."""

    benchmark: Benchmark


@dataclass(frozen=True)
class Trial(Interleave):
    """Runs the set-up with these edits, and then answers each `TrialCommand`."""

    edits: Edits
    check: Check | None


@dataclass(frozen=True)
class Discover(Tagged):
    """Imports a benchmark file, and answers `Discovered`."""

    tree: SourceTree
    file: str


@dataclass(frozen=True)
class CheckOutputs(Tagged):
    """Compares saved outputs, and answers `OutputsChecked`."""

    # By name: "baseline", "candidate" and each rerun so far. A rerun that failed has None.
    files: dict[str, str | None]
    rtol: float | None = None
    atol: float | None = None
    # Whether the sides were given different numbers as parameters, and so perhaps work of different sizes.
    sizes_may_differ: bool = False
    # A precision that the user asked the candidate to compute in.
    precision: str | None = None


class Variation(NamedTuple):
    """How a rerun differs from that side's first call."""

    side: Literal["baseline", "candidate"] = "baseline"
    reseeds_setup: bool = False
    reseeds_call: bool = False
    # The inputs are moved by this precision's rounding error, at random by this seed.
    nudge: str | None = None
    nudge_seed: int = 0
    watches_arithmetic: bool = False
    # With NaN, or an integer's largest value, which shows where the call writes nothing.
    fills_empty_tensors: bool = False


@dataclass(frozen=True)
class Rerun(Tagged):
    """Makes one call, and saves its outputs."""

    benchmark: Benchmark
    variation: Variation
    outputs_file: str


@dataclass(frozen=True)
class MeasurePeaks(Tagged):
    """Is answered by `Peaks`."""


Task = Measure | Trial | Interleave | Discover | CheckOutputs | Rerun | MeasurePeaks


@dataclass(frozen=True)
class Request:
    task: Task
    directory: str
    # The repository that the code is from, which errors name their lines in.
    tree: SourceTree | None
    # Where torch builds C++ extensions. In a shared folder, both sides would load the first one's build.
    extensions: str | None


@dataclass(frozen=True)
class WarmUp(Tagged):
    """Is answered by `WarmedUp`. With a file, the first call's outputs are saved in it."""

    outputs_file: str | None


@dataclass(frozen=True)
class TimeCalls(Tagged):
    """Is answered by `Timed`."""

    # The busy threads move to these cores, and stay there if they are pinned.
    cores: list[int]
    pinned: bool
    is_one_call: bool


@dataclass(frozen=True)
class TraceKernels(Tagged):
    """Is answered by `Traced`."""

    budget_seconds: float


@dataclass(frozen=True)
class TimeLoop(Tagged):
    """Is answered by `Looped`."""

    cores: list[int]
    pinned: bool
    seconds: float
    # The loop is a multiple of this many calls, since a DataLoader's workers deliver in bursts.
    round_calls: int


@dataclass(frozen=True)
class RunCheck(Tagged):
    """Is answered by `Checked`. It comes before any other command."""


SideCommand = WarmUp | TimeCalls | TraceKernels
TrialCommand = RunCheck | WarmUp | TimeLoop
Command = SideCommand | TrialCommand
