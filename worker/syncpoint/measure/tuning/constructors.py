"""Sees where optimizers and DataLoaders are made, and passes further arguments to those from given lines."""

import functools
import inspect
import sys
from collections.abc import Iterable
from types import CodeType, FrameType
from typing import Any, NamedTuple

import torch
from torch.optim import Optimizer
from torch.utils.data import DataLoader, IterableDataset

from syncpoint.measure.workloads.base import Workload
from syncpoint.protocol.tuning import Made, Site

_SETTABLE = ("fused", "capturable", "num_workers", "pin_memory")


class _Construction(NamedTuple):
    site: Site
    # From the site outwards.
    stack: list[tuple[CodeType, int]]
    arguments: dict[str, int]
    is_iterable: bool


class Constructors:
    def __init__(self, arguments: Iterable[tuple[Site, dict[str, bool | int]]]) -> None:
        self._arguments = dict(arguments)
        # By the id of an optimizer, or of a loader's sampler: its iterator has that, and may outlive it.
        self._made: dict[int, _Construction] = {}
        self._under_way: set[int] = set()

    def install(self) -> None:
        classes = (one for one in vars(torch.optim).values() if isinstance(one, type))
        for kind in (DataLoader, *(one for one in classes if Optimizer in one.__mro__[1:])):
            self._wrap(kind)

    def describe(self, ids: Iterable[int], workload: Workload) -> list[Made]:
        """Returns one for each site. An optimizer that is not torch's has none."""
        found = {}
        for site, stack, arguments, is_iterable in filter(None, map(self._made.get, ids)):
            users = [workload.locate(code, line) for code, line in stack if workload.is_users(code)]
            library = None if workload.is_users(stack[0][0]) else workload.locate(*stack[0])
            found[site] = Made(site, users[0] if users else None, library, arguments, is_iterable)
        return list(found.values())

    def _wrap(self, kind: Any) -> None:
        construct = kind.__init__
        signature = inspect.signature(construct)

        @functools.wraps(construct)
        def constructing(made: Any, *args: Any, **kwargs: Any) -> None:
            # As when AdamW's constructor calls Adam's.
            if id(made) in self._under_way:
                construct(made, *args, **kwargs)
                return
            stack = _stack(sys._getframe(1))
            site = Site(kind.__name__, stack[0][0].co_filename, stack[0][1])
            bound, given = signature.bind(made, *args, **kwargs), self._arguments.get(site, {})
            bound.apply_defaults()
            bound.arguments.update(given | ({"foreach": None} if given.get("fused") else {}))
            self._under_way.add(id(made))
            try:
                construct(*bound.args, **bound.kwargs)
            finally:
                self._under_way.remove(id(made))
            arguments = {
                name: int(bound.arguments[name] or 0) for name in _SETTABLE if name in bound.arguments
            }
            is_iterable = kind is DataLoader and isinstance(made.dataset, IterableDataset)
            key = made.batch_sampler if kind is DataLoader else made
            self._made[id(made.sampler if key is None else key)] = _Construction(
                site, stack, arguments, is_iterable
            )

        kind.__init__ = constructing


def _stack(frame: FrameType | None) -> list[tuple[CodeType, int]]:
    stack = []
    while frame:
        stack.append((frame.f_code, frame.f_lineno))
        frame = frame.f_back
    return stack
