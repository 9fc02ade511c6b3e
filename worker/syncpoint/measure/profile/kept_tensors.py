"""Looks at the tensors that a benchmark keeps: whether they are zero or finite, and what graphs they hold."""

import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal

import torch

from syncpoint.measure.outputs import reachable
from syncpoint.measure.profile.holdings import address_of
from syncpoint.measure.workloads.base import Workload
from syncpoint.protocol.memory import KeptTensor, KeptTensors

_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
# No norm takes these, so their values are not looked at.
_NARROW_DTYPES = (torch.float8_e4m3fn, torch.float8_e5m2, torch.int8, torch.uint8)
_MOST_TENSORS = 2_000
_MOST_GRAPHS, _MOST_GRAPH_NODES = 20, 10_000
_LAST_INDEX = re.compile(r"\[[^\[\]]*\][^\[\]]*$")


def describe(workload: Workload, device_type: str) -> KeptTensors:
    found = reachable.search(workload.observable.variables(), workload.is_users).by_path
    counts, with_graphs, tensors = Counter[str](), set[str](), dict[str, torch.Tensor]()
    for path, (_, value) in found.items():
        # The search gives a list of scalar tensors as one item.
        items = value if isinstance(value, list | tuple) else [value]
        if items and isinstance(items[-1], torch.Tensor) and items[-1].device.type == device_type:
            container = path if items is value else _LAST_INDEX.sub("", path)
            counts[container] += len(items)
            with_graphs.update([container] if items[-1].grad_fn else ())
            is_plain = (
                items is not value
                and value.dtype in (*_DTYPES, *_NARROW_DTYPES)
                and address_of(value)
                and value.numel()
            )
            if is_plain and not value.is_nested and len(tensors) < _MOST_TENSORS:
                tensors[path] = value
    roots = itertools.islice((path for path, one in tensors.items() if one.grad_fn), _MOST_GRAPHS)
    nodes = {path: _graph_nodes(tensors[path]) for path in roots}
    largest = _largest_magnitudes([tensor for tensor in tensors.values() if tensor.dtype in _DTYPES])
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
