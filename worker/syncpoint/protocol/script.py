"""What a measuring process records about a script. Times are seconds."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from syncpoint.protocol.trace import StackFrame

# Bounds on the length of a steady run.
FEWEST_STEPS, MOST_STEPS = 2, 10_000
# How often the script's stack is sampled on average, and the shortest work that is never missed.
SAMPLE_SECONDS, ALWAYS_SEEN_SECONDS = 0.015, 0.03

# Commands and modules that start several ranks.
LAUNCHERS = (
    *("torchrun", "accelerate", "deepspeed", "mpirun", "srun"),
    *("torch.distributed.run", "torch.distributed.launch", "accelerate.commands.launch"),
)
ONE_RANK = (
    "Syncpoint measures one process on one GPU. It pauses that process between steps, and other ranks would "
    "wait for it, so their figures would be wrong. Run the script itself, with one rank."
)

TOO_FEW_STEPS = (
    "{} ended after {:,} steps, and a comparison needs more. Give it arguments that keep it running: it is "
    "stopped once it has been measured."
)

# What ends a step, in the order of preference.
StepKind = Literal["line", "optimizer", "loader", "model"]
# Syncpoint had all that it needs, the script came to its end, Ctrl-C, the job's timeout, or an error.
Ending = Literal["stopped", "finished", "interrupted", "timeout", "failed"]


class LoaderSettings(NamedTuple):
    dataset: str
    workers: int
    batch_size: int | None
    has_persistent_workers: bool
    is_iterable: bool = False


class Step(NamedTuple):
    # From the end of the step before. On a GPU, a step ends when the work that it has launched is done.
    seconds: float
    # The host's time in each part. `restart` is a DataLoader ending an epoch and starting the next.
    data: float = 0
    restart: float = 0
    forward: float = 0
    backward: float = 0
    optimizer: float = 0
    other: float = 0
    # Outermost calls of a module, less the backward passes. An evaluation adds to them.
    model_calls: int = 0


class Sample(NamedTuple):
    """Where the script was, in one sample of its stack."""

    # Its step's position in the steady run. A script with no loop has only 0.
    step: int
    # Since the sample before.
    seconds: float
    frame: StackFrame
    # Whether it was getting a batch from one of the steps' own DataLoaders.
    is_loading: bool = False


@dataclass(frozen=True)
class Steps:
    kind: StepKind
    name: str
    line: tuple[str, int] | None
    start_up: float
    # The first step is the first of these.
    warm_up: list[float]
    steady: list[Step]
    # Whether the time of a step had settled when the steady run began.
    is_settled: bool
    # The usual step's counts.
    optimizer_steps: int = 0
    backward_passes: int = 0
    batches: int = 0
    # Of the DataLoaders that most steps use, the one that they wait for longest.
    loader: LoaderSettings | None = None
    loader_line: tuple[str, int] | None = None


class LineVisit(NamedTuple):
    """The script's time on one of its lines, until it reached the next."""

    frame: StackFrame | None
    host: float
    # The time between two CUDA events, recorded at its start and its end.
    gpu: float | None = None
    # Whether the GPU had nothing queued at its start.
    was_idle: bool = True


@dataclass(eq=False)
class ScriptRun:
    # All that the other fields refer to, callers first, and the text of the user's files among them.
    frames: list[StackFrame]
    sources: dict[str, str]
    compilation: float
    # None for a script with no loop.
    steps: Steps | None = None
    samples: list[Sample] = field(default_factory=list)
    # Of this many further steps, or of the whole of a script with no loop.
    visits: list[LineVisit] = field(default_factory=list)
    visited_steps: int = 1


class ScriptEnd(NamedTuple):
    ending: Ending
    seconds: float
    steps: int
    # How long it ran after its last step, if it ended before its steady run did.
    afterwards: float = 0
