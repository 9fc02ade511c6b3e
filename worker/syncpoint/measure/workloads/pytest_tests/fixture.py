"""Stands in for pytest-benchmark's fixture, and hands each form of its call to `measure`."""

import contextlib
import importlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pytest

from syncpoint.measure.workloads.pytest_tests.calls import Call
from syncpoint.measure.workloads.pytest_tests.stats import Stats


class BenchmarkFixture:
    enabled, disabled = True, False

    def __init__(
        self, test: pytest.Item, measure: Callable[[Call], tuple[object, Stats]], ending: contextlib.ExitStack
    ) -> None:
        """`measure` returns the value of the last call. `ending` is closed after the test."""
        callspec, marker = getattr(test, "callspec", None), test.get_closest_marker("benchmark")
        self.name, self.fullname = test.name, test.nodeid
        self.param: str | None = callspec.id if callspec else None
        self.params: dict[str, object] | None = callspec.params if callspec else None
        self.group = marker.kwargs.get("group") if marker else None
        self.extra_info: dict[str, object] = {}
        self.stats: Stats | None = None
        # Behind a function, so that a search of a call's variables does not lead on into all of pytest.
        self._measure: Callable[[Call], tuple[object, Stats]] = lambda call: measure(call)
        self._ending = ending

    def __call__(self, function_to_benchmark: Callable[..., object], *args: object, **kwargs: object) -> Any:
        return self._run(Call(function_to_benchmark, args, kwargs))

    def pedantic(
        self,
        target: Callable[..., object],
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., object] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        """The timers choose the numbers of calls."""
        return self._run(Call(target, tuple(args), kwargs or {}, setup, teardown, is_pedantic=True))

    def weave(self, target: object, **options: object) -> None:
        def aspect(function: Callable[..., object]) -> Callable[..., object]:
            return lambda *args, **kwargs: self(function, *args, **kwargs)

        self._ending.callback(importlib.import_module("aspectlib").weave(target, aspect, **options).rollback)

    patch = weave

    def _run(self, call: Call) -> object:
        returned, self.stats = self._measure(call)
        return returned
