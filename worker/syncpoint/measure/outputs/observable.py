"""Exposes a call's outputs: its value, and the variables that it can reach."""

import ast
import copy
import numbers
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from syncpoint.measure.outputs import reachable
from syncpoint.measure.outputs.saved import RESULT, Ending
from syncpoint.python_versions import Self
from syncpoint.snippets.pasted import STMT_NAME

# Calls that often end a pasted snippet, after the statement that has its value.
_EPILOGUE = re.compile(r"(\w*_)?sync(hronize)?|record|print")


@dataclass(frozen=True)
class Observable:
    # Makes one call, and returns its value.
    evaluate: Callable[[], object]
    variables: Callable[[], Mapping[str, object]]
    ending: Ending = "return"
    # Of a snippet: the variables that its statements name, and those that they assign and go on to read.
    named: frozenset[str] | None = None
    intermediates: frozenset[str] = frozenset()

    @classmethod
    def of_function(cls, call: Callable[[], object], is_users: reachable.IsUsers) -> Self:
        return cls(call, lambda: reachable.variables_of(call, is_users))

    @classmethod
    def of_statements(
        cls, prologue: list[ast.stmt], statements: ast.Module, scope: dict[str, object]
    ) -> Self:
        """Takes the last statement's value as the result. `prologue` runs before the statements."""
        tree = copy.deepcopy(statements)
        scratch, used = _loop_variables(tree), _used_further(tree)
        named, assigned = names_in(tree), names_in(tree, ast.Store)
        ending = _keep_last_value(tree.body)
        tree.body[:0] = prologue

        def evaluate() -> object:
            exec(compile(ast.fix_missing_locations(tree), STMT_NAME, "exec", dont_inherit=True), scope)
            return scope.pop(RESULT, None)

        def variables() -> dict[str, object]:
            # A number that the code goes on to use is a size, an index or a timer's start.
            return {
                name: value
                for name, value in scope.items()
                if not (name.startswith("__") or name in scratch)
                and not (issubclass(type(value), numbers.Number) and name in used)
            }

        return cls(evaluate, variables, ending, frozenset(named), frozenset(assigned & used))


def _keep_last_value(body: list[ast.stmt]) -> Ending:
    """Makes the last statement store its value in RESULT."""
    position = max(
        (index for index, one in enumerate(body) if not _EPILOGUE.fullmatch(_called_name(one))), default=None
    )
    if position is None:
        return "expression"
    kept = ast.Name(RESULT, ast.Store())
    match last := body[position]:
        case ast.Expr(value=value):
            body[position] = ast.copy_location(ast.Assign([kept], value), last)
            return "expression"
        case ast.Assign(targets=[ast.Name() | ast.Tuple() | ast.List(), *_] as targets):
            targets.append(kept)
        case (
            ast.AugAssign(target=ast.Name(id=name))
            | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr())
        ):
            body.insert(position + 1, ast.copy_location(ast.Assign([kept], ast.Name(name, ast.Load())), last))
        case ast.With(body=inner):
            return _keep_last_value(inner)
        case ast.If(body=inner, orelse=otherwise):
            _keep_last_value(otherwise)
            return _keep_last_value(inner)
        # Only a loop that repeats the same work. The last pass of another handles just a part of it.
        case ast.For(target=target, body=inner) if not names_in(target, ast.Store) & names_in(last, ast.Load):
            return _keep_last_value(inner)
    return "assignment"


def _called_name(statement: ast.AST) -> str:
    match statement:
        case ast.Expr(value=ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name))):
            return name
    return ""


def _used_further(node: ast.AST) -> set[str]:
    """Returns the names that are read, other than by `print` or as in `total = total + loss`."""
    if _called_name(node) == "print":
        return set()
    if isinstance(node, ast.Assign | ast.Name):
        return names_in(node, ast.Load) - names_in(node, ast.Store)
    return {name for child in ast.iter_child_nodes(node) for name in _used_further(child)}


def _loop_variables(tree: ast.Module) -> set[str]:
    """Returns the variables that serve only one iteration of a loop, and so are not outputs."""
    scratch = {"_"}
    everywhere = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    for loop in (node for node in ast.walk(tree) if isinstance(node, ast.For | ast.While)):
        inside = set(ast.walk(loop))
        outside = {node.id for node in everywhere if node not in inside}
        scratch |= (_set_before_any_use(loop) & names_in(loop, ast.Load)) - outside
        if isinstance(loop, ast.For):
            scratch |= names_in(loop.target, ast.Store)
    return scratch


def _set_before_any_use(loop: ast.For | ast.While) -> set[str]:
    """Returns the variables that carry no value from one iteration to the next."""
    fresh: set[str] = set()
    mentioned = names_in(loop.test if isinstance(loop, ast.While) else loop.iter, ast.Load)
    statements = [node for node in ast.walk(loop) if isinstance(node, ast.Assign | ast.AugAssign | ast.Expr)]
    for statement in sorted(statements, key=lambda node: (node.lineno, node.col_offset)):
        mentioned |= names_in(statement, ast.Load)
        if isinstance(statement, ast.Assign):
            fresh |= names_in(statement, ast.Store) - mentioned
        mentioned |= names_in(statement, ast.Store)
    return fresh


def names_in(tree: ast.AST, context: type[ast.expr_context] = ast.expr_context) -> set[str]:
    """Returns the variables that the code names: all, or only those that it loads or stores."""
    nodes = ast.walk(tree)
    return {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, context)}
