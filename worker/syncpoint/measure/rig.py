"""What the two device clocks, events and the trace, both work with."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from syncpoint.measure.spin import Spin


class ReferenceKernel:
    """The least work that reads and writes memory, as real kernels do.

    Events around it, less its own time in a trace, are what an event pair costs. An empty pair
    reads about 1 µs too little, and a kernel that touches no memory 0.1 µs.
    """

    def __init__(self) -> None:
        self._value = torch.zeros(1024, dtype=torch.float32, device="cuda")
        self()

    def __call__(self) -> None:
        self._value.neg_()


@dataclass(frozen=True)
class Rig:
    call: Callable[[], object]
    # Before each call, untimed: the flush, and then a spin at least this long.
    flush: Callable[[], None] | None
    rest_seconds: float
    spin: Spin = field(default_factory=Spin)
    reference: ReferenceKernel = field(default_factory=ReferenceKernel)
