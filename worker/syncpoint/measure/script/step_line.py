"""Makes a line that the user names end a step, by compiling a call into its file. The file is not changed."""

import ast
import builtins
import os
from collections.abc import Callable, Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType

from torch.compiler import is_dynamo_compiling

from syncpoint.measure.compiler_guard import hide_wrapper_from_compiler
from syncpoint.protocol.failures import BenchmarkError

_HOOK = "__syncpoint_step__"
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_REPEATS_ITS_BODY = (ast.For, ast.AsyncFor, ast.While, *_FUNCTIONS)


def install(step: str, folders: Sequence[Path], on_reach: Callable[[], None]) -> tuple[Path, int]:
    """`step` is FILE:LINE, with the file in one of the folders. Returns that file and line."""
    name, _, number = step.rpartition(":")
    if not (file := next((one / name for one in folders if (one / name).is_file()), None)):
        raise BenchmarkError(f"The step is to end at {step}, but there is no file {name}.")
    tree = ast.parse(file.read_bytes(), str(file))
    if not _insert_call(tree, int(number)):
        raise BenchmarkError(f"The step is to end at {step}, but no statement is on that line.")
    get_code, real = SourceFileLoader.get_code, os.path.realpath(file)

    def with_call(loader: SourceFileLoader, module: str) -> CodeType | None:
        if os.path.realpath(loader.path) != real:
            return get_code(loader, module)
        # Not through the loader, which would read or write a .pyc file.
        return compile(tree, loader.path, "exec", dont_inherit=True)

    def reach() -> None:
        if not is_dynamo_compiling():
            on_reach()

    hide_wrapper_from_compiler(reach)
    setattr(builtins, _HOOK, reach)
    SourceFileLoader.get_code = with_call  # type: ignore[assignment]
    return file, int(number)


def _insert_call(tree: ast.Module, line: int) -> bool:
    """Puts it before the line's statement. For a loop's or a function's heading, it starts the body."""
    blocks = [
        block
        for node in ast.walk(tree)
        for _, block in ast.iter_fields(node)
        if isinstance(block, list) and block and isinstance(block[0], ast.stmt)
    ]
    # Inner blocks come later.
    for block in reversed(blocks):
        for position, statement in enumerate(block):
            body = getattr(statement, "body", None)
            last = max(statement.lineno, body[0].lineno - 1) if body else statement.end_lineno
            if statement.lineno <= line <= last:
                if isinstance(statement, _REPEATS_ITS_BODY):
                    block = statement.body
                    position = int(isinstance(statement, _FUNCTIONS) and bool(ast.get_docstring(statement)))
                call = ast.Expr(ast.Call(ast.Name(_HOOK, ast.Load()), [], []))
                for node in ast.walk(call):
                    ast.copy_location(node, statement)
                block.insert(position, call)
                return True
    return False
