"""Finds and names the models among a call's variables, and runs a trial's lines on them."""

import collections
import contextlib
import dataclasses
import itertools
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import torch
from torch.nn import Module

from syncpoint.measure.outputs import reachable
from syncpoint.measure.workloads.base import Workload
from syncpoint.protocol.failures import BenchmarkError
from syncpoint.protocol.tuning import Edits, Model

_MOST_OBJECTS = 20_000


def find(variables: Mapping[str, object], is_users: reachable.IsUsers) -> dict[str, Module]:
    """Returns the modules that have parameters and are no part of another, each under its shortest path."""
    queue, seen, found = collections.deque(variables.items()), set[int](), dict[str, Module]()
    while queue and len(seen) < _MOST_OBJECTS:
        path, value = queue.popleft()
        if id(value) not in seen:
            seen.add(id(value))
            if issubclass(type(value), Module):
                found[path] = value  # type: ignore[assignment]
            else:
                parts = itertools.islice(reachable.parts_of(value, is_users), _MOST_OBJECTS)
                queue.extend((path + step, part) for step, part in parts)
    inner = {id(part) for one in found.values() for part in Module.modules(one) if part is not one}
    return {path: one for path, one in found.items() if id(one) not in inner and has_parameters(one)}


def has_parameters(module: Module) -> bool:
    return any(True for _ in Module.parameters(module))


def called_parts(path: str, module: Module, called: Collection[int]) -> Iterator[tuple[str, Module]]:
    """Yields the module if it is called. Otherwise, as for a ModuleList, its outermost parts that are."""
    if id(module) in called:
        yield path, module
        return
    for name, part in module.named_children():
        if has_parameters(part):
            yield from called_parts(f"{path}[{name}]" if name.isdigit() else f"{path}.{name}", part, called)


def describe(
    path: str, module: Module, taken: Collection[str], scope: Mapping[str, object] | None = None
) -> Model:
    """With a snippet's `scope`, a path that is an expression for the module is its name."""
    name = path if path.isidentifier() else None
    with contextlib.suppress(Exception):
        name = path if scope is not None and eval(path, dict(scope)) is module else name
    if not name or name in taken or name == "call":
        names = (f"model{number if number > 1 else ''}" for number in itertools.count(1))
        name = next(one for one in names if one not in taken)
    inner = vars(module)["_modules"].get("_orig_mod", module)
    return Model(name, type(inner).__name__, path, is_wrapper=inner is not module)


def run_lines(code: str, scope: dict[str, Any]) -> None:
    exec(compile(code, "<tuning>", "exec", dont_inherit=True), scope)


def edited(workload: Workload, edits: Edits) -> Workload:
    """Runs the lines that would end the set-up of a function."""
    scope: dict[str, Any] = {"torch": torch, "call": workload.call}
    roots = find(workload.observable.variables(), workload.is_users) if edits.models else {}
    run_lines(edits.settings, scope)
    for model, code in edits.models:
        scope[model.name] = _at(model.path, roots)
        run_lines(code, scope)
    run_lines(edits.wrapping, scope)
    if scope["call"] is workload.call:
        return workload
    observable = dataclasses.replace(workload.observable, evaluate=scope["call"])
    return dataclasses.replace(workload, call=scope["call"], observable=observable)


def _at(path: str, roots: Mapping[str, Module]) -> Module:
    for root, module in roots.items():
        if path == root or path.startswith((f"{root}.", f"{root}[")):
            return module.get_submodule(path[len(root) :].replace("[", ".").replace("]", "").lstrip("."))
    raise BenchmarkError(f"The set-up does not make the model {path} each time.")
