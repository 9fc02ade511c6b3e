"""Whether two sides of a comparison compute the same thing."""

import contextlib
import dataclasses
import itertools
import math
import numbers
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from syncpoint.measure.workload import RESULT

_MOST_ELEMENTS = 2**22
_MOST_TENSORS = 200
_DEEPEST = 8
# Of a value and its tensor's typical size together. Reordered sums and TF32 stay within these.
_TOLERANCES = {torch.float64: 1e-7, torch.float32: 2e-3, torch.float16: 1e-2}
_COARSEST_TOLERANCE = 5e-2


def save(outputs: Mapping[str, object], file: Path) -> None:
    """As tensors on the host. Of a very large one, an even sample."""
    kept: dict[str, list[tuple[list[int], torch.Tensor]]] = {}
    for name, value in outputs.items():
        # An exotic tensor that cannot be copied is no fault of the benchmark's.
        with contextlib.suppress(RuntimeError, TypeError):
            tensors = itertools.islice(_tensors(value, _DEEPEST), _MOST_TENSORS)
            if samples := [(list(tensor.shape), _sample(tensor)) for tensor in tensors]:
                kept[name] = samples
    torch.save(kept, file)


def check(baseline_file: str, candidate_file: str) -> dict[str, Any]:
    """The fields of an `OutputCheck`."""
    baseline, candidate = (torch.load(file, weights_only=True) for file in (baseline_file, candidate_file))
    names = [RESULT] if RESULT in baseline and RESULT in candidate else sorted(baseline.keys() & candidate)
    if not names:
        message = "Outputs were not compared: the two do not both end in a tensor or a number."
        return {"agree": None, "message": message}
    worst, is_sampled = 0.0, False
    for name in names:
        subject = "the result" if name == RESULT else name
        shapes = [[shape for shape, _ in side[name]] for side in (candidate, baseline)]
        if shapes[0] != shapes[1]:
            new, old = (str(one[0] if len(one) == 1 else one)[:200] for one in shapes)
            return _differ(f"{subject} has the shape {new}, and the baseline's {old}")
        for (shape, old_values), (_, new_values) in zip(baseline[name], candidate[name], strict=True):
            errors = _relative_errors(old_values, new_values)
            if wrong := int((errors > _tolerance(old_values, new_values)).sum()):
                old_value, new_value = (
                    f"{one[errors.argmax()].item():.9g}" for one in (old_values, new_values)
                )
                return _differ(
                    f"in {subject}, {wrong:,} of {len(errors):,} values differ. The worst is {new_value}, "
                    f"where the baseline has {old_value}"
                )
            worst = max(worst, float(errors.max()) if len(errors) else 0.0)
            is_sampled |= math.prod(shape) > len(errors)
    how = f"to within {_percent(worst)}" if worst else "exactly"
    which = "" if names == [RESULT] else f" ({', '.join(names)})"
    sample = f", in a sample of {_MOST_ELEMENTS:,} values or fewer" if is_sampled else ""
    return {"agree": True, "message": f"The outputs{which} agree {how}{sample}."}


def _differ(how: str) -> dict[str, Any]:
    return {"agree": False, "message": f"The outputs differ: {how}."}


def _percent(fraction: float) -> str:
    return f"{float(f'{fraction * 100:.2g}'):.12f}".rstrip("0").rstrip(".") + "%"


def _tensors(value: Any, depth: int) -> Iterator[torch.Tensor]:
    """A number counts as a tensor, since the fix for `.item()` leaves one in its place."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type | Mapping):
        value = [getattr(value, field.name) for field in dataclasses.fields(value)]
    if isinstance(value, Mapping):
        value = [value[key] for key in sorted(value, key=str)]
    if isinstance(value, torch.Tensor):
        yield from value.unbind() if value.is_nested else [value]
    elif isinstance(value, numbers.Number | list | tuple) or hasattr(type(value), "__array__"):
        try:
            yield _as_tensor(value)
        except (TypeError, ValueError, RuntimeError, OverflowError):
            for item in value if depth and isinstance(value, list | tuple) else ():
                yield from _tensors(item, depth - 1)


def _as_tensor(value: Any) -> torch.Tensor:
    tensor = torch.as_tensor(value, device="cpu")
    # Python's floats would otherwise be rounded to 32 bits.
    is_pythons = tensor.is_floating_point() and not hasattr(value, "dtype")
    return torch.as_tensor(value, dtype=torch.float64, device="cpu") if is_pythons else tensor


def _sample(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.detach()
    dense = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    # An odd step does not keep to the same few columns.
    step = math.ceil(dense.numel() / _MOST_ELEMENTS) | 1
    return dense.reshape(-1)[::step].to("cpu", copy=True).contiguous().as_subclass(torch.Tensor)


def _relative_errors(old: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
    wide = torch.complex128 if old.is_complex() or new.is_complex() else torch.float64
    old, new = old.to(wide), new.to(wide)
    sizes = old.abs()[old.isfinite()]
    # The median, since a mask's huge values would excuse any error in the rest.
    typical = float(sizes[sizes > 0].median()) if bool((sizes > 0).any()) else 1.0
    errors = ((new - old).abs() / (old.abs() + typical)).nan_to_num(nan=math.inf, posinf=math.inf)
    return errors.masked_fill((old == new) | (old.isnan() & new.isnan()), 0)


def _tolerance(*tensors: torch.Tensor) -> float:
    inexact = [one.dtype.to_real() for one in tensors if one.is_floating_point() or one.is_complex()]
    return max((_TOLERANCES.get(dtype, _COARSEST_TOLERANCE) for dtype in inexact), default=0.0)
