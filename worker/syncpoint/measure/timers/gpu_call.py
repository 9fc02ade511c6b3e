"""Bundles a benchmark's call with the kernels that the GPU's timers launch around it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from syncpoint.measure.timers.blocking_kernel import BlockingKernel

# A cool-down keeps a heavy kernel under the power cap, which it would otherwise reach within 100 ms.
_COOLDOWN_PER_CALL_SECOND = 1.5
LONGEST_COOLDOWN_SECONDS = 0.25


def cooldown_after(call_seconds: float) -> float:
    return min(call_seconds * _COOLDOWN_PER_CALL_SECOND, LONGEST_COOLDOWN_SECONDS)


class ReferenceKernel:
    """Launches the smallest kernel that reads and writes memory, as real kernels do.

    The time between two events around it, less its own time in a trace, is what an event pair costs. An
    empty pair would read about 1 µs too little, and a kernel that touches no memory 0.1 µs.
    """

    def __init__(self) -> None:
        self._value = torch.zeros(1024, dtype=torch.float32, device="cuda")
        self.address = self._value.data_ptr()
        self()

    def __call__(self) -> None:
        self._value.neg_()


@dataclass(frozen=True)
class GpuCall:
    call: Callable[[], object]
    # Each call is preceded, untimed, by its set-up, the L2 flush and a blocking kernel at least this long.
    flush: Callable[[], None] | None
    cooldown_seconds: float
    block: BlockingKernel = field(default_factory=BlockingKernel)
    reference: ReferenceKernel = field(default_factory=ReferenceKernel)
