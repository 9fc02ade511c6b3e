"""Sees where optimizers and DataLoaders are made, and passes further arguments to those from given lines."""

import functools
import inspect
import sys
import weakref
from collections.abc import Iterable
from types import CodeType, FrameType
from typing import Any

import torch
from torch.optim import Optimizer
from torch.utils.data import DataLoader, IterableDataset

from syncpoint.measure.workloads.base import Workload
from syncpoint.protocol.tuning import Made, Site

_SETTABLE = ("fused", "capturable", "differentiable", "num_workers", "pin_memory", "persistent_workers")


class Constructors:
    def __init__(self, arguments: Iterable[tuple[Site, dict[str, bool | int]]]) -> None:
        self._arguments = dict(arguments)
        # Each object's site, its stack from there outwards, and its arguments.
        self._made = weakref.WeakKeyDictionary[
            object, tuple[Site, list[tuple[CodeType, int]], dict[str, Any]]
        ]()

    def install(self) -> None:
        optimizers = (one for one in vars(torch.optim).values() if isinstance(one, type))
        for kind in (DataLoader, *(one for one in optimizers if Optimizer in one.__mro__[1:])):
            self._wrap(kind)

    def describe(self, used: Iterable[object], workload: Workload) -> list[Made]:
        """Returns one for each site. It leaves out a class of the user's own, whose arguments are unknown."""
        found = {}
        for one in filter(self._made.__contains__, used):
            site, stack, arguments = self._made[one]
            users = [workload.locate(code, line) for code, line in stack if workload.is_users(code)]
            library = None if workload.is_users(stack[0][0]) else workload.locate(*stack[0])
            is_iterable = isinstance(getattr(one, "dataset", None), IterableDataset)
            found[site] = Made(site, users[0] if users else None, library, arguments, is_iterable)
        return list(found.values())

    def loaders_of(self, datasets: set[int]) -> list[object]:
        """Takes the datasets' ids, since a loader's iterator does not refer to the loader."""
        return [one for one in self._made if isinstance(one, DataLoader) and id(one.dataset) in datasets]

    def _wrap(self, kind: Any) -> None:
        construct = kind.__init__
        signature = inspect.signature(construct)

        @functools.wraps(construct)
        def constructing(made: object, *args: Any, **kwargs: Any) -> None:
            # As when AdamW's constructor calls Adam's.
            if made in self._made:
                construct(made, *args, **kwargs)
                return
            stack = _stack(sys._getframe(1))
            site = Site(kind.__name__, stack[0][0].co_filename, stack[0][1])
            bound = signature.bind(made, *args, **kwargs)
            bound.apply_defaults()
            given = self._arguments.get(site, {})
            bound.arguments.update(given | ({"foreach": None} if given.get("fused") else {}))
            self._made[made] = (site, stack, _settable(bound.arguments))
            construct(*bound.args, **bound.kwargs)

        kind.__init__ = constructing


def _stack(frame: FrameType | None) -> list[tuple[CodeType, int]]:
    stack = []
    while frame:
        stack.append((frame.f_code, frame.f_lineno))
        frame = frame.f_back
    return stack


def _settable(arguments: dict[str, Any]) -> dict[str, bool | int | None]:
    return {name: arguments[name] and int(arguments[name]) for name in _SETTABLE if name in arguments}
