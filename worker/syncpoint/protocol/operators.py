"""The arguments of the operators that one call ran."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from syncpoint.protocol.codec import Shared


class Tensor(NamedTuple):
    sizes: tuple[int, ...]
    # Empty for a layout that has none, such as a sparse one.
    strides: tuple[int, ...]
    # As in "float32".
    dtype: str
    element_bytes: int
    on_gpu: bool
    # The address of its storage, which its views share.
    address: int
    # Tells apart views that differ only in their offset, which the profiler does not record.
    identity: int = 0

    @property
    def elements(self) -> int:
        return math.prod(self.sizes)

    @property
    def bytes(self) -> int:
        """Counts an element once, however often a broadcast or an overlapping window repeats it."""
        if not self.elements:
            return 0
        dimensions = list(zip(self.sizes, self.strides, strict=False))
        distinct = math.prod(size for size, stride in dimensions if stride)
        spanned = 1 + sum((size - 1) * stride for size, stride in dimensions)
        return min(distinct, spanned) * self.element_bytes


class Arguments(NamedTuple):
    # By position: one tensor, a list of them, or none.
    tensors: list[list[Tensor]]
    # By position: an integer, a flag, a list of those, or None.
    values: list[object]
    # Whether float32 matmuls were allowed to use TF32 at that moment.
    allows_tf32: bool


@dataclass(eq=False)
class Operator(Shared):
    """One of torch's operators, or a named range such as a backward node or an optimizer's step."""

    name: str
    caller: "Operator | None"
    start: int
    end: int
    arguments: Arguments = field(default_factory=lambda: Arguments([], [], False))

    @cached_property
    def chain(self) -> "list[Operator]":
        """The operators that it runs within, outermost first, and then itself."""
        return [*(self.caller.chain if self.caller else ()), self]

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for argument in self.arguments.tensors for tensor in argument]
