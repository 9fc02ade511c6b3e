"""Builds the timed call from set-up code and statements."""

import ast
import copy
import dis
import linecache
import sys
import types
from collections.abc import Mapping
from typing import Any

import torch

from syncpoint.measure import pasted, workload
from syncpoint.measure.cpu_fallback import CudaToCpu
from syncpoint.measure.mistakes import BenchmarkError
from syncpoint.measure.reporter import Reporter

_SAVED_PREFIX = "__set_up_"


def build(
    setup: str, stmt: str, params: Mapping[str, Any], device: torch.device, reporter: Reporter
) -> workload.Workload:
    setup_tree, stmt_tree = _parse(setup, pasted.SETUP_NAME), _parse(stmt, pasted.STMT_NAME)
    _check_does_something(stmt_tree)
    # Code written for timeit declares its globals, which may not follow the assignments added below.
    stmt_tree.body = [statement for statement in stmt_tree.body if not isinstance(statement, ast.Global)]
    if device.type == "cpu":
        _redirect_cuda([setup_tree, stmt_tree], reporter)
    # Compiled before the set-up runs, so that a misplaced `return` does not wait for a slow one.
    rebound = _rebound_names(_compile(stmt_tree, pasted.STMT_NAME), stmt_tree)

    # A real __main__, since pickle, dataclasses and pasted scripts all look for one.
    module = sys.modules["__main__"] = types.ModuleType("__main__")
    scope = vars(module)
    scope.update(params, torch=torch, device=device)
    exec(_compile(setup_tree, pasted.SETUP_NAME), scope)

    # Left to carry over, `x = f(x)` would decay to zeros or grow its autograd graph without end,
    # and `x = x.to(device)` would do nothing from its second call on.
    restored = sorted(name for name in rebound if _holds_tensors(scope.get(name)))
    for name in restored:
        scope[_SAVED_PREFIX + name] = scope[name]
        stmt_tree.body[:0] = _on_no_line(f"{name} = {_SAVED_PREFIX}{name}")
    if restored:
        reporter.note("restored", f"Each call starts with the set-up's value of {', '.join(restored)}.")

    # Or the last call's output, with its autograd graph, would count in this call's memory.
    for name in sorted(_outputs(stmt_tree.body) - _names(setup_tree) - scope.keys()):
        stmt_tree.body[:0] = _on_no_line(f"{name} = None")

    # Module-level code made into a function keeps its names global, and costs less than exec().
    call = types.FunctionType(_compile(stmt_tree, pasted.STMT_NAME), scope)
    return workload.of_snippet(call, scope, lambda: _run_for_outputs(stmt_tree, scope))


def _run_for_outputs(stmt_tree: ast.Module, scope: dict[str, Any]) -> dict[str, object]:
    """The value of the last statement, and of each variable that the statements assign."""
    tree = copy.deepcopy(stmt_tree)
    body = tree.body
    while body and isinstance(body[-1], ast.With):
        body = body[-1].body
    kept, last_name = ast.Name(workload.RESULT, ast.Store()), workload.RESULT
    match body[-1:]:
        case [ast.Expr(value=value) as last]:
            body[-1] = ast.copy_location(ast.Assign([kept], value), last)
        case [ast.Assign(targets=targets)]:
            targets.append(kept)
        case [ast.AugAssign(target=ast.Name(id=name)) | ast.AnnAssign(target=ast.Name(id=name))]:
            last_name = name
    exec(_compile(ast.fix_missing_locations(tree), pasted.STMT_NAME), scope)
    assigned = {name: scope.get(name) for name in _names(stmt_tree, context=ast.Store)}
    result = scope.get(last_name)
    scope.pop(workload.RESULT, None)
    return assigned | {workload.RESULT: result}


def _on_no_line(code: str) -> list[ast.stmt]:
    """Line 0, so that the user's first line is not charged for our statements."""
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


def _redirect_cuda(trees: list[ast.Module], reporter: Reporter) -> None:
    redirect = CudaToCpu()
    for tree in trees:
        redirect.visit(tree)
    if redirect.changed:
        reporter.note("no_gpu", 'The code asks for "cuda", but this worker has no GPU, so it ran on the CPU.')


def _rebound_names(code: types.CodeType, tree: ast.Module) -> set[str]:
    """Names that the statements both read and rebind. `x += 1` changes a tensor in place instead."""
    stored = {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_NAME"}
    nodes = list(ast.walk(tree))
    in_place = {node.target for node in nodes if isinstance(node, ast.AugAssign)}
    names = [node for node in nodes if isinstance(node, ast.Name) and node not in in_place]
    return (
        {name.id for name in names if isinstance(name.ctx, ast.Store)}
        & _names(tree, context=ast.Load)
        & stored
    )


def _outputs(statements: list[ast.stmt]) -> set[str]:
    """Names that every call assigns before anything mentions them, so their old values cannot matter."""
    outputs: set[str] = set()
    mentioned: set[str] = set()
    for statement in statements:
        if isinstance(statement, ast.Assign):
            stored = _names(*statement.targets, context=ast.Store)
            outputs |= stored - mentioned - _names(statement, context=ast.Load)
        elif isinstance(statement, ast.With):
            outputs |= _outputs(statement.body) - mentioned - _names(*statement.items)
        mentioned |= _names(statement)
    return outputs


def _names(*trees: ast.AST, context: type[ast.expr_context] = ast.expr_context) -> set[str]:
    nodes = (node for tree in trees for node in ast.walk(tree))
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, context)}


def _holds_tensors(value: object) -> bool:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return any(_holds_tensors(item) for item in value)
    return isinstance(value, torch.Tensor)
