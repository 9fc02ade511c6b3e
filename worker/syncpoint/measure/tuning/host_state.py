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
from types import FunctionType, ModuleType
from typing import Any

import torch

from syncpoint.measure.outputs import capture, reachable
from syncpoint.measure.workloads.base import Workload
from syncpoint.measure.workloads.checkout import loaded_files

_MOST_OBJECTS = 200_000
_MOST_HASHED_VALUES = 2**20
_HOOK_TABLES = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
RANDOM_NUMBERS = "the host's random numbers"


class Snapshot:
    """Has something for each path that differs if its state has changed."""

    def __init__(self, workload: Workload, result: object, device: torch.device) -> None:
        self._is_users, self._device = workload.is_users, device
        self._modules = {name for name, file in loaded_files().items() if workload.users_line(file, 1)}
        self._modules.add("__main__")
        # The objects are kept, so that no later one can have the same id.
        self._seen, self._states = dict[int, object](), dict[str, object]()
        variables, named = dict(workload.observable.variables()), workload.observable.named
        if named is not None:
            variables = {name: workload.variables[name] for name in named if name in workload.variables}
        self._walk({"result": result} | dict(sorted(variables.items())), is_used=True)
        self._walk({**workload.variables, **workload.module_variables}, is_used=False)
        for module in sorted(self._modules - {"__main__"}):
            self._walk({f"{module}.{name}": one for name, one in vars(sys.modules[module]).items()}, False)

    def changed_since(self, earlier: "Snapshot") -> list[str]:
        return [path for path, state in self._states.items() if earlier._states.get(path, state) != state]

    def _walk(self, variables: Mapping[str, object], is_used: bool) -> None:
        queue = collections.deque((name, one) for name, one in variables.items() if "__" not in name)
        while queue and len(self._seen) < _MOST_OBJECTS:
            path, value = queue.popleft()
            if value is None or issubclass(type(value), numbers.Number | str | bytes):
                self._states[path] = repr(value)
            elif id(value) not in self._seen:
                self._seen[id(value)] = value
                self._states[path] = self._state_of(value, is_used)
                queue.extend((path + step, part) for step, part in self._parts(value))

    def _state_of(self, value: Any, is_used: bool) -> object:
        kind = type(value)
        if issubclass(kind, torch.Tensor):
            if value.device.type == self._device.type or torch.nn.parameter.is_lazy(value):
                return None
            # A new array with the same values is still work that a graph would skip.
            return id(value), _hash(value) if value.numel() <= _MOST_HASHED_VALUES else value._version
        if hasattr(kind, "__array_interface__"):
            is_small = getattr(value, "size", 0) in range(_MOST_HASHED_VALUES)
            return id(value), _hash(value) if is_small else None
        if reachable.is_generator(value):
            return capture.digest([value])
        if is_used and hasattr(kind, "__next__") and not issubclass(kind, io.IOBase):
            # There is no telling how far it has got, so it counts as changed.
            return object()
        base = next((one for one in (dict, list, set, collections.deque) if issubclass(kind, one)), None)
        return base and base.__len__(value)

    def _parts(self, value: Any) -> Iterator[tuple[str, object]]:
        kind = type(value)
        if issubclass(kind, ModuleType) or hasattr(kind, "__next__"):
            return
        if issubclass(kind, type | FunctionType) and value.__module__ in self._modules:
            yield from ((f".{name}", part) for name, part in vars(value).items() if name != "__dict__")
        parts = itertools.islice(reachable.parts_of(value, self._is_users), _MOST_OBJECTS)
        # With capturable=True, an optimizer's own counters move to the GPU.
        is_capturable = issubclass(kind, torch.optim.Optimizer) and "capturable" in value.defaults
        yield from (one for one in parts if not (is_capturable and one[0] == ".state"))
        if issubclass(kind, torch.nn.Module):
            yield from ((f".{name}", vars(value)[name]) for name in _HOOK_TABLES if vars(value).get(name))
        elif issubclass(kind, torch.Tensor):
            yield "._backward_hooks", value._backward_hooks
        if kind.__module__ in self._modules:
            yield ".__class__", kind


def random_state(device: torch.device) -> str:
    """A graph draws new numbers from the GPU's generator, and from no other."""
    generators: list[Any] = [random, *([torch.default_generator] if device.type != "cpu" else [])]
    return capture.digest(generators + [one.random for one in [sys.modules.get("numpy")] if one])


def _hash(array: Any) -> int | None:
    try:
        return hash(repr(capture.as_tensor(array).tolist()))
    except capture.UNREADABLE:
        return None
