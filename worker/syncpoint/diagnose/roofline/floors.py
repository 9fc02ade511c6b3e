"""Works out the least time in which a card can do some FLOPs and move some bytes."""

from typing import NamedTuple

from syncpoint.contract.diagnosis import Bound
from syncpoint.protocol.peaks import Peaks


class Floor(NamedTuple):
    seconds: float
    bound: Bound


def floor(peaks: Peaks, flops: float, flop_rate: float | None, moved: float) -> Floor:
    """Without a `flop_rate`, arithmetic is no limit."""
    moving = moving_seconds(peaks, moved)
    # The peaks of memory are net of the time that any kernel takes, and those of arithmetic are not.
    bound: Bound = "memory" if moving > peaks.shortest_kernel_seconds else "latency"
    on_memory = Floor(peaks.shortest_kernel_seconds + moving, bound)
    return max(on_memory, Floor(flops / flop_rate, "compute")) if flop_rate else on_memory


def moving_seconds(peaks: Peaks, moved: float) -> float:
    """What fits in the L2 cache may all be there. Of more than that, ever less can be."""
    cached = min(moved, peaks.cache_bytes**2 / max(moved, 1))
    return cached / max(peaks.cache, peaks.memory) + (moved - cached) / peaks.memory


def peak_of(peaks: Peaks, precision: str, on_zeros: bool = False) -> float | None:
    rates = peaks.flops_on_zeros if on_zeros else peaks.flops
    # Both kinds of float8 run at one rate.
    return rates.get("float8_e4m3fn" if precision.startswith("float8") else precision)
