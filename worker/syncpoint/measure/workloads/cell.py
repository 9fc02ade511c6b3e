"""Makes a notebook's cell into a callable that runs with the notebook's variables."""

import ast
import contextlib
from collections.abc import Callable, Iterator
from types import FunctionType

from syncpoint.measure.workloads import snippet


@contextlib.contextmanager
def as_callable(
    tree: ast.Module, file: str, scope: dict[str, object]
) -> Iterator[tuple[Callable[[], object], list[str]]]:
    """Yields it with the variables that each call starts afresh, as a snippet's statements do."""
    rebound = snippet.rebound_names(compile(tree, file, "exec", dont_inherit=True), tree)
    prologue, restored = snippet.fresh_start(tree, rebound, scope, used_elsewhere=set())
    try:
        whole = ast.Module([*prologue, *tree.body], type_ignores=[])
        yield FunctionType(compile(whole, file, "exec", dont_inherit=True), scope), restored
    finally:
        for name in restored:
            scope.pop(snippet.SAVED_PREFIX + name, None)
