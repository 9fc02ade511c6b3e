"""The call that is timed, and which code in it is its owner's."""

import inspect
import linecache
import sys
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import CodeType

from syncpoint.measure.pasted import SOURCE_NAMES, STMT_NAME


@dataclass(frozen=True)
class Workload:
    call: Callable[[], object]
    # The text of the owner's files, by the names under which they are shown.
    sources: dict[str, str]
    is_users: Callable[[CodeType], bool]
    # The file and line under which a line of any code is shown.
    locate: Callable[[CodeType, int | None], tuple[str, int]]
    # Modules are named after these.
    variables: Mapping[str, object]


def of_snippet(call: Callable[[], object], scope: Mapping[str, object]) -> Workload:
    sources = {name: "".join(linecache.getlines(name)) for name in SOURCE_NAMES}
    return Workload(call, sources, lambda code: code.co_filename in sources, _locate, scope)


def of_function(call: Callable[[], object], variables: Mapping[str, object]) -> Workload:
    """The body of one of our own functions stands for the statements. Its `def` must take one line."""
    own, (lines, definition) = call.__code__, inspect.getsourcelines(call)

    def locate(code: CodeType, line: int | None) -> tuple[str, int]:
        return (STMT_NAME, (line or definition) - definition) if code is own else _locate(code, line)

    sources = {STMT_NAME: textwrap.dedent("".join(lines[1:]))}
    return Workload(call, sources, lambda code: code is own, locate, variables)


def _locate(code: CodeType, line: int | None) -> tuple[str, int]:
    """A library's file is named as it is imported, which is short and the same on every host."""
    file = code.co_filename
    roots = [root for root in sys.path if root and file.startswith(root.rstrip("/") + "/")]
    if roots:
        file = file[len(max(roots, key=len).rstrip("/")) + 1 :]
    return (Path(file).name if file.startswith("/") else file), line or 0
