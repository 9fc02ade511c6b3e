"""Measures how far a tensor is from the baseline's, relative to what rounding explains."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch

from syncpoint.measure.outputs.saved import Output, reduced

# The distance from 1 to the next number.
EPSILONS = {
    "float64": 2.0**-52,
    "float32": 2.0**-23,
    "TF32": 2.0**-10,
    "float16": 2.0**-10,
    "bfloat16": 2.0**-7,
}
# By dtype: the rtol of torch.testing.assert_close, and the error that summing in another order may add.
# That error follows the size of the terms, not of their sum, so it is a share of the tensor's typical value.
# It replaces assert_close's fixed atol, which would excuse any error in values as small as a softmax's.
_DEFAULTS = {
    torch.float64: (1e-7, 1e-7),
    torch.float32: (1.3e-6, 2e-5),
    torch.float16: (1e-3, 1e-3),
    torch.bfloat16: (1.6e-2, 8e-3),
}
# assert_close's atol, where the baseline is all zeros and so has no typical value.
_ATOL_OF_ZEROS = 1e-5
_TYPICAL_SAMPLE = 2**16
_MOST_HOST_VALUES = 2**17
# An update below this share of a tensor's values adds to them, as an optimizer's step does.
_SMALL_UPDATE = 0.5
# Fewer values than this can agree by chance.
_FEWEST_CORRELATED = 100

# A check in a caller's process replaces this, since it must not start CUDA there.
has_gpu = torch.cuda.is_available


class Tolerance(NamedTuple):
    """The tolerances that the user set, if any."""

    rtol: float | None = None
    atol: float | None = None

    @property
    def is_given(self) -> bool:
        return self != (None, None)


@dataclass(frozen=True)
class Errors:
    compared: int
    # Values beyond the tolerance.
    wrong: int = 0
    # In units of the tolerance: the largest error, and the 95th and 99th percentiles.
    peak: float = 0
    p95: float = 0
    p99: float = 0
    # As a share of a value plus its tensor's typical value: the largest error, and the root mean square.
    worst_share: float = 0
    usual_share: float = 0
    # The same, but as a share of the update where the call only adds a little to the values.
    noise: float = 0
    # The share by which the values' sizes add up to more. Rounding errors cancel out in this.
    bias: float = 0
    rtol: float = 0
    # Whether the call adds a little to the values that were there, as an optimizer does.
    is_of_update: bool = False
    # Whether the two differ in shape, or only one of them was written.
    is_of_another_kind: bool = False
    # The value that is furthest out: the baseline's, and the new one.
    worst: tuple[complex, complex] = (0, 0)


def coarsest(*dtypes: torch.dtype) -> torch.dtype | None:
    """Returns the least precise floating-point dtype, or None if all are integers."""
    inexact = [dtype.to_real() for dtype in dtypes if dtype.is_floating_point or dtype.is_complex]
    return max(inexact, key=lambda dtype: torch.finfo(dtype).eps, default=None)


def errors(old: Output, new: Output, tolerance: Tolerance, has_nudged_inputs: bool = False) -> Errors:
    """Compares two outputs of the same shape."""
    count = min(len(old.values), len(new.values))
    expected, actual = old.sample(count), new.sample(count)
    if expected.dtype == actual.dtype and torch.equal(expected, actual):
        return Errors(count)
    # Millions of values take the host seconds, and the GPU less than it takes to start.
    device = "cuda" if count > _MOST_HOST_VALUES and has_gpu() else "cpu"
    expected, actual = expected.to(device), actual.to(device)
    dtype = coarsest(old.dtype, new.dtype)
    if dtype is None:
        return _of_integers(expected, actual)
    wide = torch.promote_types(expected.dtype, actual.dtype)
    wide = torch.promote_types(wide, torch.float32)
    expected, actual = expected.to(wide), actual.to(wide)
    typical, update_share, is_equal = _typical(expected), 1.0, _same(expected, actual)

    if (old_before := old.sample_before(count, device)) is not None:
        # A learning rate of 1e-5 would vanish in a tolerance that followed the weights' size.
        update = _typical(expected - old_before)
        update_share = update / typical if 0 < update < typical * _SMALL_UPDATE else 1.0
        if (new_before := new.sample_before(count, device)) is not None:
            # Neither side wrote there, and `torch.empty` holds anything.
            is_equal |= _same(expected, old_before) & _same(actual, new_before)
            if has_nudged_inputs and update_share < 1:
                actual = actual - (new_before.to(wide) - old_before.to(wide))

    size = expected.abs().nan_to_num(0, 0, 0)
    difference = (actual - expected).masked_fill_(is_equal, 0)
    distance = difference.abs().nan_to_num_(math.inf, math.inf)
    rtol, atol = _limits(dtype, tolerance, typical, update_share)
    excess = (distance / (size * rtol + atol)).nan_to_num_(0, math.inf)
    shares, position = distance / (size + (typical or 1.0)), int(excess.argmax())
    growth = (actual.abs() - size).masked_fill_(is_equal, 0).nan_to_num_(0, 0, 0)
    ranked = reduced(excess, count, _TYPICAL_SAMPLE).sort().values
    return Errors(
        count,
        wrong=int((excess > 1).sum()),
        peak=float(excess[position]),
        p95=float(ranked[len(ranked) * 95 // 100]),
        p99=float(ranked[len(ranked) * 99 // 100]),
        worst_share=float(shares.max()),
        usual_share=(usual := _root_mean_square(shares)),
        noise=usual / update_share,
        bias=float(growth.sum()) / (float(size.sum()) or 1.0),
        rtol=rtol,
        is_of_update=update_share < 1,
        worst=(expected[position].item(), actual[position].item()),
    )


def correlation(old: list[Output], new: list[Output]) -> float:
    """Takes each side under two seeds, and returns 1 if the seed moves both alike, 0 if independently."""
    count = min(len(one.values) for one in (*old, *new))
    moves = [second.sample(count) * 1.0 - first.sample(count) * 1.0 for first, second in (old, new)]
    agreement = (moves[0].real.sgn() * moves[1].real.sgn()).nan_to_num(0).double()
    return abs(float(agreement.sum())) / max(float(agreement.abs().sum()), _FEWEST_CORRELATED)


def _limits(dtype: torch.dtype, given: Tolerance, typical: float, update_share: float) -> tuple[float, float]:
    """Returns the rtol and the atol."""
    facts = torch.finfo(dtype)
    rtol, reordering = _DEFAULTS.get(dtype, (2 * facts.eps, facts.eps))
    if given.is_given:
        rtol = max(rtol, reordering) if given.rtol is None else given.rtol
        return rtol, rtol * typical if given.atol is None else given.atol
    if update_share < 1:
        # Adding the update rounds once or twice.
        rtol, reordering = min(rtol, 2 * facts.eps), reordering * update_share
    smallest_step = facts.tiny * facts.eps
    return max(rtol, reordering), reordering * typical + smallest_step if typical else _ATOL_OF_ZEROS


def _of_integers(expected: torch.Tensor, actual: torch.Tensor) -> Errors:
    expected, actual = expected.long(), actual.long()
    wrong, position = int((expected != actual).sum()), int((actual - expected).abs().argmax())
    if not wrong:
        return Errors(len(expected))
    # A near tie can move an index by any amount, so only the number of wrong values counts.
    size, share = 1.0 + wrong, wrong / len(expected)
    return Errors(
        len(expected),
        wrong,
        peak=size,
        p95=size,
        p99=size,
        usual_share=share,
        noise=math.sqrt(share),
        worst=(int(expected[position]), int(actual[position])),
    )


def _same(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    return (first == second) | (first.isnan() & second.isnan())


def _typical(values: torch.Tensor) -> float:
    """Returns the median magnitude, capped so that a mask's huge values cannot excuse any error."""
    sizes = values.abs()
    sizes = sizes[(sizes > 0) & sizes.isfinite()]
    sizes = reduced(sizes, len(sizes), _TYPICAL_SAMPLE).sort().values
    # For normally distributed values the two terms are about equal.
    return min(float(sizes[len(sizes) // 2]), 7 * float(sizes[len(sizes) // 10])) if len(sizes) else 0.0


def _root_mean_square(values: torch.Tensor) -> float:
    return float(torch.linalg.vector_norm(values, dtype=torch.float64)) / math.sqrt(len(values))
