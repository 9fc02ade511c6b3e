"""Finds the card's limits for the work that a benchmark declares, whose kernels may have no model."""

from syncpoint.diagnose.roofline import floors
from syncpoint.protocol.observations import Observations
from syncpoint.protocol.peaks import Peaks

# The peaks are measured, and a kernel can be a little better than those that they were measured with.
IMPOSSIBLE_RATIO = 1.1
# A smaller tensor, such as a scale or a bias, does not show the dtype of the arithmetic.
_LARGE_SHARE = 0.01


def floor_seconds(observed: Observations, peaks: Peaks) -> float | None:
    amounts = observed.work.amounts if observed.work else {}
    if not amounts.keys() & {"flops", "bytes"}:
        return None
    return floors.floor(
        peaks, amounts.get("flops", 0), flop_rate(observed, peaks), amounts.get("bytes", 0)
    ).seconds


def flop_rate(observed: Observations, peaks: Peaks, on_zeros: bool = False) -> float:
    """Returns the best peak that the dtypes of the benchmark's large tensors allow."""
    rates = peaks.flops_on_zeros if on_zeros else peaks.flops
    kept = observed.kept_at_first.tensors if observed.kept_at_first else []
    largest = max((tensor.bytes for tensor in kept), default=0)
    dtypes = {one.dtype for one in kept if one.bytes >= largest * _LARGE_SHARE}
    # Tensor cores multiply 8-bit values twice as fast as 16-bit ones.
    best = max([*rates.values(), 2 * rates.get("float16", 0)])
    # Under autocast, float32 tensors are multiplied in 16 bits.
    allowed = {"float32": rates.get("float16", best)}
    return max((allowed.get(dtype) or rates.get(dtype, best) for dtype in dtypes), default=best)
