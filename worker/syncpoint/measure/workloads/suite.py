"""Builds the timed call from a repository's `@benchmark` function."""

import dataclasses
import enum
import functools
import inspect
import json
import math
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType, ModuleType
from typing import Any

import torch

from syncpoint.measure.workloads import base
from syncpoint.measure.workloads.checkout import Checkout
from syncpoint.protocol.failures import BenchmarkError
from syncpoint.protocol.requests import Params, SuiteFunction
from syncpoint.suite import MARK


def build(code: SuiteFunction, labels: Params, device: torch.device) -> base.Workload:
    checkout, file, function = Checkout(code.tree), code.file, code.function
    module = checkout.load(file)
    set_up = getattr(module, function)
    grid = parameter_grid(function, getattr(set_up, MARK).get("params") or {})
    arguments = {name: _labelled(name, grid.get(name, []), label) for name, label in labels.items()}
    signature = inspect.signature(set_up)
    if any(one.name == "device" or one.kind is one.VAR_KEYWORD for one in signature.parameters.values()):
        arguments["device"] = device
    line = definition_line(set_up, module)
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise BenchmarkError(
            f"{function}() is called with device and its params, but {error} ({file}:{line})."
        ) from None
    call = set_up(**arguments)
    if not callable(call):
        raise BenchmarkError(
            f"{function}() must return the call to time, as in `return lambda: model(x)`, "
            f"but it returned {'nothing' if call is None else type(call).__name__} ({file}:{line})."
        )
    checkout.check_no_copy_is_loaded()
    variables = named_by(call)
    if not (isinstance(call, FunctionType) and checkout.name_of(call.__code__.co_filename)):
        call = called_from(call, str(checkout.root / file), line)
    workload = base.of_checkout(call, checkout, variables)
    return dataclasses.replace(workload, params=arguments, module_variables=vars(module))


def definition_line(function: Any, module: ModuleType) -> int:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return int(code.co_firstlineno) if code and code.co_filename == module.__file__ else 1


def parameter_grid(function: str, params: object) -> dict[str, list[object]]:
    if not isinstance(params, Mapping):
        raise BenchmarkError(f'The params of {function}() should be a dict, such as {{"batch": [1, 32]}}.')
    grid = {}
    for name, values in params.items():
        is_one = isinstance(values, str | Mapping | torch.Tensor) or not isinstance(values, Iterable)
        grid[name] = (
            [values] if is_one else sorted(values, key=str) if isinstance(values, set) else list(values)
        )
    return grid


def value_label(name: str, value: object) -> object:
    """Returns a parameter's value as it is stored and shown, which must be the same in every process."""
    if isinstance(value, enum.Enum):
        return value.name
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, list | tuple):
        return [value_label(name, item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): value_label(name, item) for key, item in value.items()}
    text = getattr(value, "__name__", None) or str(value).removeprefix("torch.")
    if " at 0x" in text or text == "<lambda>" or isinstance(value, torch.Tensor):
        raise BenchmarkError(
            f"A value of the parameter {name} has no lasting name. Pass a name, and look it up in the set-up."
        )
    return text


def _labelled(name: str, values: list[object], label: object) -> object:
    wanted = json.dumps(label, sort_keys=True)
    for value in values:
        if json.dumps(value_label(name, value), sort_keys=True) == wanted:
            return value
    raise BenchmarkError(f"The parameter {name} has other values each time that its file is imported.")


def named_by(call: Callable[[], object]) -> dict[str, object]:
    while isinstance(call, functools.partial):
        call = call.func
    if not isinstance(call, FunctionType):
        return {"model": getattr(call, "__self__", call)}
    try:
        seen = inspect.getclosurevars(call)
    except ValueError:
        # A variable of the set-up that only the call assigns.
        return {}
    return {**seen.globals, **seen.nonlocals}


def called_from(call: Callable[[], object], file: str, line: int) -> Callable[[], object]:
    """Wraps a call that starts in a library, since a diagnosis needs one of the repository's lines."""
    return at_line("call()", {"call": call}, file, line)


def at_line(expression: str, scope: dict[str, Any], file: str, line: int) -> Callable[[], object]:
    """Returns a function that evaluates the expression, as if that were written on this line."""
    function: Callable[[], object] = eval(
        compile("\n" * (line - 1) + f"lambda: {expression}", file, "eval"), scope
    )
    return function
