"""Finds what a call changes outside the GPU. A CUDA graph replays kernels alone, and would freeze all of it.

Values cannot show that in a few calls: a schedule may first move after a thousand. Its counter moves at once.
"""

import collections
import io
import itertools
import numbers
import random
import sys
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import torch

from syncpoint.measure.outputs import capture, reachable
from syncpoint.measure.workloads.base import Workload
from syncpoint.measure.workloads.checkout import loaded_files

_MOST_OBJECTS = 200_000
_MOST_HASHED_VALUES = 2**20
RANDOM_NUMBERS = "the host's random numbers"


def snapshot(workload: Workload, device: torch.device) -> dict[str, object]:
    """Returns something that differs if it has changed, for each path that leads to such state."""
    modules = {name for name, file in loaded_files().items() if workload.users_line(file, 1)} | {"__main__"}
    queue = collections.deque(_roots(workload, modules))
    # The objects are kept, since a temporary one's id could be used again.
    seen, found = dict[int, object](), dict[str, object]()
    while queue and len(seen) < _MOST_OBJECTS:
        path, value = queue.popleft()
        kind = type(value)
        if value is None or issubclass(kind, numbers.Number | str | bytes):
            found[path] = repr(value)
        elif id(value) not in seen:
            seen[id(value)] = value
            found[path] = _state_of(value, device)
            queue.extend((path + step, part) for step, part in _parts(value, workload, modules))
    return found


def changed(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    return [path for path, state in after.items() if path in before and before[path] != state]


def random_state(device: torch.device) -> str:
    """A graph draws new numbers from the GPU's generator, and from no other."""
    generators: list[Any] = [random, *([torch.default_generator] if device.type != "cpu" else [])]
    return capture.digest(generators + [one.random for one in [sys.modules.get("numpy")] if one])


def _roots(workload: Workload, modules: set[str]) -> Iterator[tuple[str, object]]:
    for variables in (workload.variables, workload.observable.variables(), workload.module_variables):
        yield from ((name, value) for name, value in variables.items() if not name.startswith("__"))
    for module in sorted(modules - {"__main__"}):
        variables = vars(sys.modules[module])
        yield from ((f"{module}.{name}", one) for name, one in variables.items() if not name.startswith("__"))


def _state_of(value: Any, device: torch.device) -> object:
    kind = type(value)
    if issubclass(kind, torch.Tensor):
        if value.device.type == device.type or torch.nn.parameter.is_lazy(value):
            return None
        return _hash(value) if value.numel() <= _MOST_HASHED_VALUES else value._version
    if hasattr(kind, "__array_interface__"):
        return _hash(value) if getattr(value, "size", 0) in range(_MOST_HASHED_VALUES) else None
    if reachable.is_generator(value):
        return capture.digest([value])
    if hasattr(kind, "__next__") and not issubclass(kind, io.IOBase):
        # There is no telling how far it has got, so it counts as changed.
        return object()
    base = next((one for one in (dict, list, set, collections.deque) if issubclass(kind, one)), None)
    return base and base.__len__(value)


def _hash(array: Any) -> int | None:
    try:
        return hash(repr(capture.as_tensor(array).tolist()))
    except capture.UNREADABLE:
        return None


def _parts(value: Any, workload: Workload, modules: set[str]) -> Iterator[tuple[str, object]]:
    kind = type(value)
    if issubclass(kind, ModuleType) or hasattr(kind, "__next__"):
        return
    if issubclass(kind, type):
        own = vars(value).items() if value.__module__ in modules else ()
        yield from ((f".{name}", part) for name, part in own if not name.startswith("__"))
        return
    parts = itertools.islice(reachable.parts_of(value, workload.is_users), _MOST_OBJECTS)
    # With capturable=True, an optimizer's own counters move to the GPU.
    is_optimizer = issubclass(kind, torch.optim.Optimizer)
    yield from (one for one in parts if not (is_optimizer and one[0] == ".state"))
    if kind.__module__ in modules:
        yield ".__class__", kind
