"""Makes the timed call from a callable of the caller's process, and tells their code from libraries."""

import linecache
import os
import re
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from types import CodeType, FunctionType

import torch

from syncpoint.measure.outputs.observable import Observable
from syncpoint.measure.workloads import suite
from syncpoint.measure.workloads.base import Workload, library_file

# What Python's and IPython's prompts call the code that is typed at them.
_TYPED = re.compile(r"<(stdin|console|doctest|pyshell|i?python-input)")
# Installed packages, and code that a compiler has written or a hub has downloaded.
_NOT_THEIRS = re.compile(r"/((site|dist)-packages|torchinductor_[^/]*|\.cache/(torch|huggingface))/")


def build(call: Callable[[], object], caller: tuple[str, int]) -> Workload:
    """`caller` is the file and line that asked for the measurement."""
    variables, scope = suite.named_by(call), getattr(call, "__globals__", {})
    files = _UsersFiles(caller[0])
    if not (isinstance(call, FunctionType) and files.name_of(call.__code__.co_filename)):
        call = suite.called_from(call, *caller)
    # Only modules need names. Holding any other value would keep it alive after the call has replaced it.
    # IPython's `_` and `_3` would be poor names.
    modules = {
        name: value
        for name, value in (*variables.items(), *scope.items())
        if issubclass(type(value), torch.nn.Module) and not name.startswith("_")
    }
    observable = Observable.of_function(call, files.is_users)
    return Workload(call, files.sources, files.is_users, files.locate, files.users_line, modules, observable)


def cell_label(file: str) -> str | None:
    """Returns a notebook cell's label, such as "In[3]", or None for any other file."""
    shell = ipython.get_ipython() if (ipython := sys.modules.get("IPython")) else None
    named = shell and hasattr(shell.compile, "format_code_name") and shell.compile.format_code_name(file)
    return str(named[1]) if named else None


class _UsersFiles:
    def __init__(self, callers_file: str) -> None:
        ours = tuple(f"{folder}/" for folder in sys.modules["syncpoint"].__path__)
        # It is the user's even within an installed package. But the cell magic is a caller too.
        self._callers_file = None if callers_file.startswith(ours) else callers_file
        self._names: dict[str, str | None] = {}
        # A file is added once a line of it has been located.
        self.sources: dict[str, str] = {}
        self._lengths: dict[str, int] = {}
        folders = [sysconfig.get_path("stdlib"), *torch.__path__, *ours]
        folders += filter(None, [os.environ.get("TORCHINDUCTOR_CACHE_DIR")])
        self._libraries = tuple(f"{folder.rstrip('/')}/" for folder in folders)

    def name_of(self, file: str) -> str | None:
        if file not in self._names:
            self._names[file] = self._new_name(file) if self._is_theirs(file) else None
        return self._names[file]

    def is_users(self, code: CodeType) -> bool:
        return self.name_of(code.co_filename) is not None

    def users_line(self, file: str, line: int) -> tuple[str, int] | None:
        return (name, line) if line and (name := self.name_of(file)) else None

    def locate(self, code: CodeType, line: int | None) -> tuple[str, int]:
        line = line or 0
        if not (name := self.name_of(code.co_filename)):
            return library_file(code.co_filename), line
        if line > self._lengths.get(name, -1):
            # Python's prompt keeps no text, so there each line is blank.
            lines = linecache.getlines(code.co_filename)
            self.sources[name] = "".join(lines) + "\n" * (line - len(lines))
            self._lengths[name] = max(line, len(lines))
        return name, line

    def _is_theirs(self, file: str) -> bool:
        if file == self._callers_file or _TYPED.match(file) or cell_label(file):
            return True
        if file.startswith(("<", *self._libraries)) or _NOT_THEIRS.search(file):
            return False
        # The file may have been edited and reloaded since it was last read.
        linecache.checkcache(file)
        return bool(linecache.getlines(file))

    def _new_name(self, file: str) -> str:
        short = cell_label(file) or (file if file.startswith("<") else library_file(file))
        if Path(file).is_relative_to(Path.cwd()) and not cell_label(file):
            short = str(Path(file).relative_to(Path.cwd()))
        return file if short in self._names.values() else short
