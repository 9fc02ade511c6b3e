"""What a fork server and a measuring process tell the worker, each message on one line."""

from dataclasses import dataclass, field
from typing import NamedTuple

from syncpoint.protocol.codec import Tagged
from syncpoint.protocol.failures import Failure
from syncpoint.protocol.observations import Observations, Phase, WorkloadNote
from syncpoint.protocol.peaks import Peaks
from syncpoint.protocol.requests import Variation
from syncpoint.protocol.tuning import Difference, Survey

# Raise it with any change to this package's types. A worker refuses a fork server of another version.
PROTOCOL_VERSION = 11


class TorchBuild(NamedTuple):
    python: str
    version: str
    cuda: str | None = None
    # As in "sm_90", or "compute_120" for PTX.
    architectures: tuple[str, ...] = ()
    has_torchvision: bool = False


@dataclass(frozen=True)
class Ready(Tagged):
    # The protocol's version. Workers of every version look for it under this name.
    ready: int
    torch: TorchBuild


@dataclass(frozen=True)
class Forked(Tagged):
    pid: int


@dataclass(frozen=True)
class Exited(Tagged):
    # Negative for a signal.
    status: int


ServerMessage = Ready | Forked | Exited


@dataclass(frozen=True)
class PhaseStarted(Tagged):
    phase: Phase
    longest_seconds: float | None


@dataclass(frozen=True)
class Observed(Tagged):
    observations: Observations


@dataclass(frozen=True)
class Noted(Tagged):
    note: WorkloadNote


@dataclass(frozen=True)
class Finished(Tagged):
    failure: Failure | None


@dataclass(frozen=True)
class SetUp(Tagged):
    """The set-up has run, and the process waits for commands."""


@dataclass(frozen=True)
class WarmedUp(Tagged):
    call_seconds: float
    # Peak bytes on the GPU.
    memory: int | None
    # Why the outputs could not be saved.
    outputs_error: str | None
    # The cores that its busy threads are on, and whether each can be pinned to one without harm.
    cores: list[int]
    can_pin: bool
    # The seconds that torch.compile has taken. Only a trial reads them.
    compilation: float = 0


@dataclass(frozen=True)
class Timed(Tagged):
    wall: float
    host: float


@dataclass(frozen=True)
class Looped(Tagged):
    call_seconds: float


@dataclass(frozen=True)
class Checked(Tagged):
    """The reference has a survey, and any other trial its differences from the reference."""

    differences: list[Difference]
    survey: Survey | None = None


@dataclass(frozen=True)
class Traced(Tagged):
    # Empty if the profiler failed.
    busy: list[float]


class FoundBenchmark(NamedTuple):
    function: str
    line: int
    # The arguments of `@benchmark`, as JSON. The worker validates them.
    settings: dict[str, object]


@dataclass(frozen=True)
class Discovered(Tagged):
    benchmarks: list[FoundBenchmark]


@dataclass(frozen=True)
class OutputsChecked(Tagged):
    """Either names the reruns to make before asking again, or has the fields of an `OutputCheck`."""

    reruns: dict[str, Variation] = field(default_factory=dict)
    agree: bool | None = None
    message: str = ""
    checked: list[str] = field(default_factory=list)
    non_finite: bool = False
    incomplete: bool = False


Answer = SetUp | WarmedUp | Timed | Looped | Checked | Traced | Discovered | OutputsChecked | Peaks
Message = PhaseStarted | Observed | Noted | Finished | Answer
