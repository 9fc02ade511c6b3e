"""What a worker and a measuring process tell each other about a trial: its edits, and its results' errors."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

# A CUDA graph is captured in the third, so half of them are replays that follow another.
CHECKED_CALLS = 6
# `buffers` are a module's, such as running means. Any other tensor that a call makes or writes is an output.
Role = Literal["outputs", "gradients", "weights", "buffers"]


class Site(NamedTuple):
    """The line that calls an optimizer's or a DataLoader's constructor. It may be a library's."""

    class_name: str
    file: str
    line: int


class Made(NamedTuple):
    """An optimizer or a DataLoader that the calls use."""

    site: Site
    # The innermost of the user's lines, and the site if that is a library's, as they are shown.
    users_line: tuple[str, int] | None
    library_line: tuple[str, int] | None
    # Its constructor's parameters that a change may set, with their values.
    arguments: dict[str, int]
    is_iterable: bool = False


class Model(NamedTuple):
    """A module with parameters, which the calls use and which is no part of another."""

    # In a snippet an expression, and otherwise a variable's name.
    name: str
    class_name: str
    # Its path among the call's variables. A script's models go by the order of their first calls.
    path: str
    # Where a script first calls it.
    line: tuple[str, int] | None = None
    # Whether it is the wrapper that torch.compile has put around the model.
    is_wrapper: bool = False


@dataclass
class Survey:
    """What the unchanged code does, which decides the changes that could apply to it."""

    models: list[Model] = field(default_factory=list)
    optimizers: list[Made] = field(default_factory=list)
    loaders: list[Made] = field(default_factory=list)
    # The precisions in which it multiplies matrices or convolves, and the coarsest of all that it computes.
    matmuls: list[str] = field(default_factory=list)
    convolutions: list[str] = field(default_factory=list)
    attention: list[str] = field(default_factory=list)
    arithmetic: str = "float32"
    has_backward: bool = False
    builds_unused_graph: bool = False
    is_compiled: bool = False
    validates_distributions: bool = False
    cudnn_benchmark: bool = False
    has_bfloat16: bool = True
    is_random: bool = False
    # What a call changes outside the GPU, such as a counter, which a CUDA graph would freeze.
    host_state: list[str] = field(default_factory=list)
    # The set-up's tensors that a call replaces, as in `h = f(h)`. A graph would keep reading the first.
    replaced: list[str] = field(default_factory=list)
    # A snippet's variables that the set-up leaves, and that a call assigns before it reads them.
    overwritten: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Edits:
    """Changes code that cannot be rewritten as a snippet is. The lines are those that the user is shown."""

    # Runs after the set-up. In a script it runs at the start, and again at each model's first call.
    settings: str = ""
    # Runs after that, with the model under its name.
    models: list[tuple[Model, str]] = field(default_factory=list)
    # Runs last, and may rebind `call`.
    wrapping: str = ""
    arguments: list[tuple[Site, dict[str, bool | int]]] = field(default_factory=list)


@dataclass(frozen=True)
class Check:
    """Records the first calls, with dropout off. They are saved in the file, or else compared with it."""

    file: str
    rtol: float | None = None
    atol: float | None = None
    # Whether a script's call ends with an optimizer's step, as against a call of a model.
    by_optimizer: bool = False
    is_reference: bool = False
    # The inputs and weights are first moved by this precision's rounding error.
    nudge: str | None = None


class Difference(NamedTuple):
    """How far one tensor is from the reference's, after one call."""

    call: int
    role: Role
    path: str
    # Norms: of the difference, and of what it is measured against, such as the update of a weight.
    distance: float
    size: float
    # What rules out a distance.
    problem: Literal["missing", "shape", "non_finite", "written"] | None = None
    # How many values are beyond the user's own tolerances, if there are any.
    beyond: int = 0
