"""What is recorded about the GPU's memory, and about the tensors that a benchmark keeps."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Role = Literal["parameters", "gradients", "optimizer_state"]


class AllocatorReading(NamedTuple):
    # How many calls had been made.
    calls: int
    allocated: int
    # How often an allocation had failed, so that the allocator freed its cache and tried again.
    retries: int


class HeldBlock(NamedTuple):
    """An allocation that is alive."""

    address: int
    bytes: int
    # Stacks are not kept for later calls, and autograd's own thread has none.
    origin: Literal["setup", "first_call", "unknown"]
    # The innermost of the user's lines that made it.
    line: tuple[str, int] | None
    # False for what only C++ holds: a library's workspace, or what autograd has saved.
    is_tensor: bool
    role: Role | None
    # The module whose parameter or buffer it is, or whose parameter it serves.
    module: str | None


class OptimizerFacts(NamedTuple):
    name: str
    parameter_bytes: int
    state_bytes: int


@dataclass(frozen=True)
class Holdings:
    blocks: list[HeldBlock]
    optimizers: list[OptimizerFacts]
    # The text of each line that a block names, by `file:number`.
    code: dict[str, str]


class KeptTensor(NamedTuple):
    """A floating-point or 8-bit tensor that the benchmark's variables lead to."""

    # As in `net.fc.weight`.
    path: str
    address: int
    dtype: str
    bytes: int
    values: Literal["zero", "finite", "non_finite"]
    # The size of the autograd graph that it keeps alive, counted up to a limit.
    graph_nodes: int


@dataclass(frozen=True)
class KeptTensors:
    tensors: list[KeptTensor]
    # How many tensors each container holds, by its path.
    counts: dict[str, int]
    # The containers whose tensors have autograd graphs.
    with_graphs: list[str] = field(default_factory=list)
