"""Looks at the tensors that a benchmark keeps: whether they are zero or finite, and what graphs they hold."""

import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal

import torch

from syncpoint.measure.outputs import reachable
from syncpoint.measure.profile.holdings import address_of
from syncpoint.measure.workloads.base import Workload
from syncpoint.protocol.memory import KeptTensor, KeptTensors

_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
# No norm takes these, so their values are not looked at.
_NARROW_DTYPES = (torch.float8_e4m3fn, torch.float8_e5m2, torch.int8, torch.uint8)
_MOST_OBJECTS, _MOST_TENSORS = 60_000, 2_000
_MOST_GRAPHS, _MOST_GRAPH_NODES = 20, 10_000
_LAST_INDEX = re.compile(r"\[[^\[\]]*\][^\[\]]*$")


def describe(workload: Workload, device_type: str) -> KeptTensors:
    # A tensor subclass's own code could change what is measured.
    with torch._C.DisableTorchFunction():
        found = reachable.search(workload.observable.variables(), workload.is_users, _MOST_OBJECTS)
        return _describe(found.by_path, device_type)


def _describe(found: Mapping[str, reachable.Found], device_type: str) -> KeptTensors:
    counts, with_graphs, tensors = Counter[str](), set[str](), dict[str, torch.Tensor]()
    for path, (_, value) in found.items():
        # The search gives a list of scalar tensors as one item.
        items = value if isinstance(value, list | tuple) else [value]
        if items and isinstance(items[-1], torch.Tensor) and items[-1].device.type == device_type:
            container = path if items is value else _LAST_INDEX.sub("", path)
            counts[container] += len(items)
            with_graphs.update([container] if _graph_of(items[-1]) else ())
            if items is not value and len(tensors) < _MOST_TENSORS and _is_plain(value):
                tensors[path] = value
    roots = itertools.islice((path for path, one in tensors.items() if _graph_of(one)), _MOST_GRAPHS)
    nodes = {path: _graph_nodes(tensors[path]) for path in roots}
    largest = _largest_magnitudes(
        [one for one in tensors.values() if one.dtype in _DTYPES and _is_stored(one)]
    )
    kept = [
        KeptTensor(
            path,
            address_of(tensor),
            str(tensor.dtype).removeprefix("torch."),
            tensor.nbytes,
            _kind_of_values(largest.get(id(tensor), 1)),
            nodes.get(path, 0),
        )
        for path, tensor in tensors.items()
    ]
    containers = {path: count for path, count in counts.items() if count > 1}
    return KeptTensors(kept, containers, sorted(with_graphs & containers.keys()))


def _is_plain(tensor: torch.Tensor) -> bool:
    has_memory = address_of(tensor) and not tensor.is_nested and tensor.numel()
    return bool(has_memory) and tensor.dtype in (*_DTYPES, *_NARROW_DTYPES)


def _is_stored(tensor: torch.Tensor) -> bool:
    """A broadcast can have far more elements than its storage, and a storage can have been shrunk."""
    reach = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)) + 1
    elements = max(tensor.numel(), int(tensor.storage_offset()) + reach)
    return elements * tensor.element_size() <= tensor.untyped_storage().nbytes()


def _graph_of(tensor: torch.Tensor) -> object:
    """Autograd raises for some views whose base was changed in place."""
    try:
        return tensor.grad_fn
    except RuntimeError:
        return None


def _largest_magnitudes(tensors: Sequence[torch.Tensor]) -> dict[int, float]:
    """By each tensor's id. A norm needs no temporary, so this cannot run the GPU out of memory."""
    by_dtype = defaultdict[torch.dtype, list[torch.Tensor]](list)
    for tensor in tensors:
        by_dtype[tensor.dtype].append(tensor)
    largest: dict[int, float] = {}
    with torch.no_grad():
        for group in by_dtype.values():
            norms = torch.stack(torch._foreach_norm(group, math.inf)).tolist()
            largest |= zip(map(id, group), norms, strict=True)
    return largest


def _kind_of_values(largest: float) -> Literal["zero", "finite", "non_finite"]:
    return "zero" if largest == 0 else "finite" if math.isfinite(largest) else "non_finite"


def _graph_nodes(tensor: torch.Tensor) -> int:
    seen, pending = {tensor.grad_fn}, [tensor.grad_fn]
    while pending and len(seen) < _MOST_GRAPH_NODES:
        node = pending.pop()
        following = {one for one, _ in node.next_functions if one} - seen if node else set()
        seen |= following
        pending += following
    return len(seen)
