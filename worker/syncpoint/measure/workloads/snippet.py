"""Builds the timed call from set-up code and statements."""

import ast
import dataclasses
import dis
import linecache
import sys
import types
from collections.abc import Mapping

import torch

from syncpoint.measure.outputs.observable import Observable, names_in
from syncpoint.measure.reporter import Reporter
from syncpoint.measure.workloads import base, overrides
from syncpoint.measure.workloads.cpu_fallback import redirect_cuda
from syncpoint.protocol.failures import BenchmarkError
from syncpoint.protocol.requests import Params
from syncpoint.snippets import pasted

SAVED_PREFIX = "__set_up_"


def build(setup: str, stmt: str, params: Params, device: torch.device, reporter: Reporter) -> base.Workload:
    setup_tree, stmt_tree = _parse(setup, pasted.SETUP_NAME), _parse(stmt, pasted.STMT_NAME)
    for code, filename in ((setup, pasted.SETUP_NAME), (stmt, pasted.STMT_NAME)):
        for message in pasted.notebook_notes(code, filename):
            reporter.note("notebook", message)
    _check_does_something(stmt_tree)
    # Code written for timeit declares its globals, which may not follow the assignments added below.
    stmt_tree.body = [statement for statement in stmt_tree.body if not isinstance(statement, ast.Global)]
    if device.type == "cpu" and redirect_cuda(setup_tree, stmt_tree):
        reporter.note("no_gpu", 'The code asks for "cuda", but this worker has no GPU, so it ran on the CPU.')
    _protect_parameters(params, setup_tree, stmt_tree, reporter)
    # Compiled before the set-up runs, so that a misplaced `return` does not wait for a slow one.
    rebound = rebound_names(_compile(stmt_tree, pasted.STMT_NAME), stmt_tree)

    # A real __main__, since pickle, dataclasses and pasted scripts all look for one.
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    scope = vars(module)
    scope.update(params, torch=torch, device=device)
    scope.update({overrides.GIVEN_PREFIX + name: value for name, value in params.items()})
    exec(_compile(setup_tree, pasted.SETUP_NAME), scope)
    _check_parameters_survived(params, scope, setup_tree, reporter)

    prologue, restored = fresh_start(stmt_tree, rebound, scope, names_in(setup_tree))
    if restored:
        reporter.note("restored", f"Each call starts with the set-up's value of {', '.join(restored)}.")

    observable = Observable.of_statements(prologue, stmt_tree, scope)
    stmt_tree.body[:0] = prologue
    # Module-level code made into a function keeps its names global, and costs less than exec().
    call = types.FunctionType(_compile(stmt_tree, pasted.STMT_NAME), scope)
    return dataclasses.replace(base.of_snippet(call, scope, observable), params=params)


def fresh_start(
    tree: ast.Module, rebound: set[str], scope: dict[str, object], used_elsewhere: set[str]
) -> tuple[list[ast.stmt], list[str]]:
    """Returns the statements that start each call, and the names whose present values those restore."""
    # If it carried over, `x = f(x)` would decay to zeros or grow its autograd graph without end,
    # and `x = x.to(device)` would do nothing from its second call on.
    restored = sorted(name for name in rebound if _contains_tensors(scope.get(name)))
    prologue: list[ast.stmt] = []
    for name in restored:
        scope[SAVED_PREFIX + name] = scope[name]
        prologue += _on_no_line(f"{name} = {SAVED_PREFIX}{name}")

    # Otherwise the last call's output, with its autograd graph, would count in this call's memory.
    for name in sorted(assigned_before_use(tree.body) - used_elsewhere - scope.keys()):
        prologue += _on_no_line(f"{name} = None")
    return prologue, restored


def _protect_parameters(
    params: Params, setup_tree: ast.Module, stmt_tree: ast.Module, reporter: Reporter
) -> None:
    trees = {pasted.SETUP_NAME: setup_tree, pasted.STMT_NAME: stmt_tree}
    for name, value in params.items():
        if replaced := overrides.protect(name, trees):
            where = "; ".join(replaced)
            reporter.note(
                "overridden", f"The parameter {name} = {value!r} replaces the code's own ({where})."
            )
        if not overrides.is_read({name}, setup_tree, stmt_tree) and not replaced:
            reporter.note(
                "unused_parameter", f"The code never reads the parameter {name}, so it changes nothing."
            )


def _check_parameters_survived(
    params: Params, scope: Mapping[str, object], setup_tree: ast.Module, reporter: Reporter
) -> None:
    for name, given in params.items():
        value = scope.get(name, given)
        if value is not given and not overrides.is_bound(name, setup_tree):
            raise BenchmarkError(
                f"The set-up replaces the parameter {name}, as `import *` or exec() can, "
                "so its value would not be measured. Rename the parameter."
            )
        # A name that becomes a dtype or a model is used as it was meant.
        if {type(value), type(given)} <= {int, float} and value != given:
            reporter.note("overridden", f"The set-up changes the parameter {name} from {given} to {value}.")


def _on_no_line(code: str) -> list[ast.stmt]:
    """Parses code as line 0, so that the user's first line is not charged for it."""
    return ast.increment_lineno(ast.parse(code), -1).body


def _parse(code: str, filename: str) -> ast.Module:
    tree, text = pasted.parse(code, filename)
    # Tracebacks, TorchScript and Triton all read source through this cache.
    linecache.cache[filename] = (len(text), None, [f"{line}\n" for line in text.split("\n")], filename)
    return tree


def _compile(tree: ast.Module, filename: str) -> types.CodeType:
    return compile(tree, filename, "exec", dont_inherit=True)


def _check_does_something(tree: ast.Module) -> None:
    if not tree.body:
        raise BenchmarkError("stmt has only comments, so there is nothing to time.")
    body = [statement for statement in tree.body if not isinstance(statement, ast.Import | ast.ImportFrom)]
    names = [statement.name for statement in body if isinstance(statement, ast.FunctionDef | ast.ClassDef)]
    if names and len(names) == len(body):
        raise BenchmarkError(
            f"stmt defines {names[-1]} but never calls it. Define it in the set-up, and call it here."
        )


def rebound_names(code: types.CodeType, tree: ast.Module) -> set[str]:
    """Returns the names that the statements both read and rebind. `x += 1` works in place instead."""
    stored = {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_NAME"}
    nodes = list(ast.walk(tree))
    in_place = {node.target for node in nodes if isinstance(node, ast.AugAssign)}
    names = [node for node in nodes if isinstance(node, ast.Name) and node not in in_place]
    return {name.id for name in names if isinstance(name.ctx, ast.Store)} & names_in(tree, ast.Load) & stored


def assigned_before_use(statements: list[ast.stmt]) -> set[str]:
    """Returns the names that each call assigns before any use, so their old values cannot matter."""
    outputs: set[str] = set()
    mentioned: set[str] = set()
    for statement in statements:
        if isinstance(statement, ast.Assign):
            stored = {name for target in statement.targets for name in names_in(target, ast.Store)}
            outputs |= stored - mentioned - names_in(statement, ast.Load)
        elif isinstance(statement, ast.With):
            in_heading = {name for item in statement.items for name in names_in(item)}
            outputs |= assigned_before_use(statement.body) - mentioned - in_heading
        mentioned |= names_in(statement)
    return outputs


def _contains_tensors(value: object) -> bool:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return any(_contains_tensors(item) for item in value)
    return isinstance(value, torch.Tensor)
