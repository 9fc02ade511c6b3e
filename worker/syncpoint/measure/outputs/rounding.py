"""Finds the precision that operators compute in, and moves inputs by that precision's rounding error."""

import contextlib
import re
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from syncpoint.measure import torch_versions
from syncpoint.measure.outputs.closeness import EPSILONS

MATMUL = re.compile(r"aten::(add|b|badd|addb)?b?mm")
_PROFILERS_NAMES = {"c10::Half": "float16", "c10::BFloat16": "bfloat16", "double": "float64"}


def nudge(inputs: Iterable[object], epsilon: float, seed: int) -> None:
    """Moves each input by a rounding error. The outputs then move about as far as reordering moves them.

    That is far for a sum that cancels, for a gradient that is zero but for rounding, and in a deep network.
    """
    tensors = {id(one): one for one in inputs if isinstance(one, torch.Tensor)}
    for number, tensor in enumerate(tensors.values()):
        # A sparse or an expanded tensor cannot be written to.
        with contextlib.suppress(RuntimeError, TypeError), torch.inference_mode(tensor.is_inference()):
            if tensor.is_floating_point():
                values, step = tensor.data, max(epsilon, torch.finfo(tensor.dtype).eps)
                generator = torch.Generator(values.device).manual_seed(seed << 32 | number)
                shares = torch.empty_like(values).uniform_(-0.5, 0.5, generator=generator)
                # Whole numbers are masks, labels and counts, and have no rounding error.
                shares.masked_fill_(values == values.round(), 0)
                values.add_(shares.mul_(values).nan_to_num_(0, 0, 0), alpha=step)


def precisions(profiler: Any, device: torch.device) -> Iterator[tuple[str, str]]:
    """Yields each operator with a floating-point input, and its precision. The profiler records shapes."""
    for event in profiler.kineto_results.events() if profiler.kineto_results else ():
        dtypes = event.dtypes()
        used = {_PROFILERS_NAMES[name] for name in dtypes if name in _PROFILERS_NAMES}
        if "float" in dtypes:
            used.add("TF32" if device.type == "cuda" and _uses_tf32(event.name()) else "float32")
        if used:
            yield event.name(), coarsest(used)


def coarsest(names: Iterable[str]) -> str:
    return max(sorted({"float64", *names}), key=EPSILONS.__getitem__)


def _uses_tf32(operator: str) -> bool:
    if operator.startswith(("aten::cudnn_convolution", "aten::_cudnn_rnn")):
        return torch_versions.uses_tf32("convolution")
    return bool(MATMUL.fullmatch(operator)) and torch_versions.uses_tf32("matmul")
