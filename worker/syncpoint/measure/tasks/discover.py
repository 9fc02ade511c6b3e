"""Imports a benchmark file, and lists its `@benchmark` functions and its pytest-benchmark tests."""

import inspect
import json
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from syncpoint.measure.workloads import pytest_tests
from syncpoint.measure.workloads.checkout import Checkout, is_benchmark_file
from syncpoint.measure.workloads.suite import definition_line, parameter_grid, value_label
from syncpoint.protocol.failures import BenchmarkError
from syncpoint.protocol.messages import Discovered, FoundBenchmark
from syncpoint.protocol.requests import Discover
from syncpoint.suite import MARK, MARKED


def run(task: Discover) -> Discovered:
    checkout = Checkout(task.tree)
    if not checkout.is_for_pytest(task.file):
        return Discovered(_marked_functions(checkout.load(task.file), task.file))
    pytest_tests.require_pytest(task.file)
    from syncpoint.measure.workloads.pytest_tests import session

    module, tests = session.collect(checkout, task.file)
    return Discovered(_marked_functions(module, task.file) + tests)


def _marked_functions(module: ModuleType, file: str) -> list[FoundBenchmark]:
    found: dict[int, FoundBenchmark] = {}
    for name, value in list(vars(module).items()):
        if _is_marked(value) and not _is_another_files(value, module):
            settings = {key: given for key, given in getattr(value, MARK).items() if given is not None}
            if "params" in settings:
                grid = parameter_grid(name, settings["params"])
                settings["params"] = {key: [value_label(key, one) for one in grid[key]] for key in grid}
            plain = json.loads(json.dumps(settings, default=_plain))
            found.setdefault(
                id(getattr(value, MARK)), FoundBenchmark(name, definition_line(value, module), plain)
            )
    for function in MARKED:
        if (
            id(getattr(function, MARK)) not in found
            and getattr(function, "__module__", None) == module.__name__
        ):
            raise BenchmarkError(
                f"The @benchmark at {file}:{definition_line(function, module)} would not be run. "
                "It must be the outermost decorator of a function at the top of its file, with a name of "
                "its own."
            )
    return list(found.values())


def _is_marked(value: object) -> bool:
    # Statically, since some objects, such as torch.ops, claim to have any attribute.
    return isinstance(inspect.getattr_static(value, MARK, None), dict)


def _is_another_files(function: Any, module: ModuleType) -> bool:
    home = sys.modules.get(getattr(function, "__module__", ""), module)
    return (
        home is not module
        and is_benchmark_file(Path(home.__file__ or "").name)
        and any(value is function for value in vars(home).values())
    )


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, Iterable) else str(value)
