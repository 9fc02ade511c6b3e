"""Finds the tensors, arrays and numbers in a call's variables, each under a path like `net.fc.weight`."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import numbers
import random
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple, TypeGuard

import torch

# A variable can lead to a whole dataset or vocabulary of Python objects. These limits are for each variable.
_MOST_OBJECTS, _MOST_NUMBERS = 20_000, 200
# What a variable still gets, once those before it have used up a limit for all.
_FEWEST_OBJECTS = 500
_LONGEST_LIST_OF_NUMBERS = 200_000
_INDEXING = ("__len__", "__iter__", "__getitem__")
_MODULE_TABLES = ("_parameters", "_buffers", "_modules")
_MODULE_INTERNALS = frozenset(vars(torch.nn.Module()))

IsUsers = Callable[[CodeType], bool]


class Found(NamedTuple):
    # The variable that it was found through.
    variable: str
    value: Any


class Search(NamedTuple):
    by_path: dict[str, Found]
    # Variables that hold too many objects to be searched to the end.
    unfinished: list[str]
    # Random generators that the code has made for itself.
    generators: list[Any]


def search(
    variables: Mapping[str, object],
    is_users: IsUsers,
    most_in_all: int = sys.maxsize,
    with_floats: bool = False,
) -> Search:
    """Runs none of the objects' own code, such as properties, since that could change what is measured.

    `with_floats` also finds the floats among an object's attributes, such as a meter's average.
    """
    found = Search({}, [], [])
    for variable, root in variables.items():
        queue, seen = collections.deque([(variable, root, True)]), set[int]()
        objects_left, numbers_left = min(_MOST_OBJECTS, max(most_in_all, _FEWEST_OBJECTS)), _MOST_NUMBERS
        while queue:
            path, value, counts_numbers = queue.popleft()
            most_in_all -= 1
            # A proxy keeps nothing alive, and any use of a dead one raises.
            if type(value) in weakref.ProxyTypes:
                continue
            if _is_array(value):
                found.by_path[path] = Found(variable, value)
                if isinstance(value, torch.Tensor) and _is_leaf(value) and value.grad is not None:
                    found.by_path[f"{path}.grad"] = Found(variable, value.grad)
            elif (counts_numbers and _is_numbers(value)) or (with_floats and type(value) is float):
                if (numbers_left := numbers_left - 1) >= 0:
                    found.by_path[path] = Found(variable, value)
            elif id(value) not in seen and not isinstance(value, str | bytes | numbers.Number | None):
                seen.add(id(value))
                if is_generator(value):
                    found.generators.append(value)
                    continue
                # An object's plain numbers are its settings and counters, not what it computes.
                is_data = isinstance(value, dict | list | tuple) or dataclasses.is_dataclass(type(value))
                parts = list(itertools.islice(parts_of(value, is_users), max(objects_left, 0) + 1))
                if objects_left >= 0:
                    queue.extend((path + step, part, counts_numbers and is_data) for step, part in parts)
                objects_left -= len(parts)
        if min(objects_left, numbers_left) < 0:
            found.unfinished.append(variable)
    return found


def variables_of(call: Callable[[], object], is_users: IsUsers) -> dict[str, object]:
    """Returns what a function, a method, a partial or a callable object refers to."""
    if isinstance(call, FunctionType) and is_users(call.__code__):
        return _function_variables(call, is_users)
    return {"call": call}


def is_generator(value: object) -> bool:
    is_numpys = type(value).__module__.startswith("numpy.random") and hasattr(value, "standard_normal")
    return is_numpys or isinstance(value, torch.Generator) or type(value) is random.Random


def _is_array(value: object) -> bool:
    if isinstance(value, torch.Tensor):
        # A lazy module's parameter has no values before the first call.
        return not torch.nn.parameter.is_lazy(value)
    return hasattr(type(value), "__array_interface__") and not isinstance(value, numbers.Number)


def _is_leaf(tensor: torch.Tensor) -> bool:
    """Autograd raises for some views whose base was changed in place."""
    try:
        return tensor.is_leaf
    except RuntimeError:
        return False


def _is_plain_sequence(value: object) -> TypeGuard[Sequence[object]]:
    """Excludes a subclass with its own indexing, such as a dataset."""
    kind = type(value)
    return any(
        issubclass(kind, base) and all(getattr(kind, name) is getattr(base, name) for name in _INDEXING)
        for base in (list, tuple)
    )


def _is_numbers(value: object) -> bool:
    """A list of numbers or of scalar tensors counts as one tensor, as after the fix for `.item()`."""
    if not _is_plain_sequence(value):
        return type(value) is torch.Size or isinstance(value, numbers.Number)
    width = len(value[0]) if value and _is_plain_sequence(value[0]) else None
    if len(value) * (width or 1) > _LONGEST_LIST_OF_NUMBERS:
        return False
    rows: list[Any] = list(itertools.takewhile(_is_plain_sequence, value))
    if len(rows) == len(value) and all(len(row) == width for row in rows):
        value = [item for row in rows for item in row]
    others = {kind for kind in set(map(type, value)) if not issubclass(kind, numbers.Number)}
    return bool(value) and all(_is_scalar(item) for item in value if type(item) in others)


def _is_scalar(value: Any) -> bool:
    """Excludes a parameter, whose gradient must be found too."""
    is_tensor = issubclass(type(value), torch.Tensor)
    return is_tensor and not value.dim() and not (value.requires_grad and _is_leaf(value))


def parts_of(value: Any, is_users: IsUsers) -> Iterator[tuple[str, object]]:
    """Yields each part with its path suffix. A wrapper has none, so compiling a model renames no weight."""
    # Not a module's namespace, which a JIT compiler's objects keep, and which leads everywhere.
    if isinstance(value, dict) and not dict.__contains__(value, "__builtins__"):
        for position, (key, item) in enumerate(list(itertools.islice(dict.items(value), _MOST_OBJECTS + 1))):
            yield f"[{key if isinstance(key, str | int) else position!r}]", item
    elif base := next(
        (one for one in (list, tuple, collections.deque) if issubclass(type(value), one)), None
    ):
        items = list(itertools.islice(base.__iter__(value), _MOST_OBJECTS + 1))
        yield from ((f"[{position}]", item) for position, item in enumerate(items))
    elif isinstance(value, FunctionType):
        if is_users(value.__code__):
            yield from ((f".{name}", item) for name, item in _function_variables(value, is_users).items())
        else:
            yield "", vars(value).get("__wrapped__")
    elif isinstance(value, MethodType):
        yield from (("", value.__self__), ("", value.__func__))
    elif isinstance(value, functools.partial):
        yield from (("", value.func), (".args", value.args), (".keywords", value.keywords))
    elif not isinstance(value, type | ModuleType | torch.Tensor):
        yield from _attributes(value)


def _attributes(value: Any) -> Iterator[tuple[str, object]]:
    attributes: dict[str, Any] = {}
    with contextlib.suppress(AttributeError, TypeError):
        attributes = dict(object.__getattribute__(value, "__dict__"))
    for name in getattr(type(value), "__slots__", ()):
        with contextlib.suppress(AttributeError, TypeError):
            attributes[name] = object.__getattribute__(value, name)
    if isinstance(value, torch.nn.Module):
        # TorchScript's tables are no dicts, but have items().
        own = {name: item for table in _MODULE_TABLES for name, item in attributes.get(table, {}).items()}
        if "_orig_mod" in own:
            yield "", own["_orig_mod"]
            return
        attributes = own | {name: item for name, item in attributes.items() if name not in _MODULE_INTERNALS}
    yield from ((f".{name}", item) for name, item in attributes.items())


def _function_variables(function: FunctionType, is_users: IsUsers) -> dict[str, object]:
    code, names = function.__code__, _names_in(function.__code__)
    variables = {name: function.__globals__[name] for name in names if name in function.__globals__}
    arguments = reversed(code.co_varnames[: code.co_argcount])
    variables |= dict(zip(arguments, reversed(function.__defaults__ or ()), strict=False))
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        # Empty until the call assigns it.
        with contextlib.suppress(ValueError):
            variables[name] = cell.cell_contents
    for name, module in list(variables.items()):
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if file and is_users(code.replace(co_filename=file)):
            variables |= {f"{name}.{part}": vars(module)[part] for part in names if part in vars(module)}
    return variables


def _names_in(code: CodeType) -> list[str]:
    inner = (name for one in code.co_consts if isinstance(one, CodeType) for name in _names_in(one))
    return [*code.co_names, *inner]
