"""Describes the timed call, and which of its code is the user's."""

import functools
import inspect
import linecache
import sys
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType
from typing import NamedTuple

from syncpoint.measure.outputs.observable import Observable
from syncpoint.measure.workloads.checkout import Checkout
from syncpoint.snippets.pasted import SOURCE_NAMES, STMT_NAME

# Takes a file's path and a line. Returns them as they are shown, if that line is the user's.
UsersLine = Callable[[str, int], tuple[str, int] | None]


class Items(NamedTuple):
    """What one call handles, such as 32 images."""

    number: int
    name: str


@dataclass(frozen=True)
class Workload:
    call: Callable[[], object]
    # The text of the user's files, by the names under which they are shown.
    sources: dict[str, str]
    is_users: Callable[[CodeType], bool]
    # The file and line under which a line of any code is shown.
    locate: Callable[[CodeType, int | None], tuple[str, int]]
    users_line: UsersLine
    # Modules are named after these.
    variables: Mapping[str, object]
    observable: Observable
    # As the code was given them. A suite's may be any object.
    params: Mapping[str, object] = field(default_factory=dict)
    # The globals of a suite's file.
    module_variables: Mapping[str, object] = field(default_factory=dict)
    items: Items | None = None
    # Must run before each call, untimed. The calls then cannot be made back to back.
    prepare: Callable[[], None] | None = None

    def before_each_call(self, flush: Callable[[], None] | None) -> Callable[[], None] | None:
        """Returns what a timer runs then. The flush comes last, or `prepare` would warm the cache again."""
        if not ((prepare := self.prepare) and flush):
            return prepare or flush

        def both() -> None:
            prepare()
            flush()

        return both


# Runs a task on a workload. It returns the samples of `wall` if the code after the call is to run too.
Use = Callable[[Workload], list[float] | None]


def of_snippet(call: Callable[[], object], scope: Mapping[str, object], observable: Observable) -> Workload:
    sources = {name: "".join(linecache.getlines(name)) for name in SOURCE_NAMES}

    def is_users(code: CodeType) -> bool:
        return code.co_filename in sources

    return Workload(call, sources, is_users, _locate, snippets_line, scope, observable)


def snippets_line(file: str, line: int) -> tuple[str, int] | None:
    return (file, line) if file in SOURCE_NAMES and line else None


def of_function(call: Callable[[], object], variables: Mapping[str, object]) -> Workload:
    """Shows the body of one of Syncpoint's functions as the statements. Its `def` must take one line."""
    own, (lines, definition) = call.__code__, inspect.getsourcelines(call)

    def locate(code: CodeType, line: int | None) -> tuple[str, int]:
        return (STMT_NAME, (line or definition) - definition) if code is own else _locate(code, line)

    def is_users(code: CodeType) -> bool:
        return code is own

    def users_line(file: str, line: int) -> tuple[str, int] | None:
        return locate(own, line) if file == own.co_filename and 0 < line - definition < len(lines) else None

    sources = {STMT_NAME: textwrap.dedent("".join(lines[1:]))}
    observable = Observable.of_function(call, is_users)
    return Workload(call, sources, is_users, locate, users_line, variables, observable)


def of_checkout(call: Callable[[], object], checkout: Checkout, variables: Mapping[str, object]) -> Workload:
    """Wraps a repository's call. A file is added to `sources` once a line of it has been located."""
    sources: dict[str, str] = {}

    @functools.cache
    def name_of(file: str) -> str | None:
        name = checkout.name_of(file)
        return name if name and linecache.getlines(file) else None

    def locate(code: CodeType, line: int | None) -> tuple[str, int]:
        if not (name := name_of(code.co_filename)):
            return _locate(code, line)
        if name not in sources:
            sources[name] = "".join(linecache.getlines(code.co_filename))
        return name, line or 0

    def is_users(code: CodeType) -> bool:
        return name_of(code.co_filename) is not None

    observable = Observable.of_function(call, is_users)
    return Workload(call, sources, is_users, locate, checkout.users_line, variables, observable)


def _locate(code: CodeType, line: int | None) -> tuple[str, int]:
    return library_file(code.co_filename), line or 0


def library_file(file: str) -> str:
    """Names a library's file by its import path, which is short and the same on every host."""
    roots = [root for root in sys.path if root and file.startswith(root.rstrip("/") + "/")]
    if roots:
        file = file[len(max(roots, key=len).rstrip("/")) + 1 :]
    return Path(file).name if file.startswith("/") else file
