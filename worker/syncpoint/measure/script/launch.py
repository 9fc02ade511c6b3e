"""Runs a script as `python` would: with its `__main__`, its arguments and its import path."""

import atexit
import builtins
import contextlib
import gc
import importlib.machinery
import importlib.util
import io
import os
import runpy
import signal
import sys
import threading
import traceback
import types
import warnings
from pathlib import Path
from typing import NoReturn

from syncpoint.measure.script.users_files import UsersFiles
from syncpoint.protocol.failures import BenchmarkError
from syncpoint.protocol.requests import Script
from syncpoint.python_versions import SAFE_PATH

# The files that were open before the script began.
_ours: list[io.IOBase] = []


def note_open_files() -> None:
    _ours.extend(_open_files())


def prepare(script: Script, files: UsersFiles) -> Path:
    """Sets up all but the script's own code. Returns the folder that it imports from first."""
    if script.code is not None:
        Path(script.program).write_text(script.code, "utf-8")
    folder = Path.cwd()
    if not script.is_module:
        if not Path(script.program).is_file():
            raise BenchmarkError(f"There is no file {script.program} to run.")
        folder = Path(script.program).resolve().parent
        for beside in (folder, Path(os.path.normpath(Path(script.program).absolute())).parent):
            files.add(beside, beside)
    sys.path[:0] = [*([] if SAFE_PATH else [str(folder)]), *files.import_folders]
    if script.is_module:
        _add_package(script.program, files)
    sys.argv = ["-m" if script.is_module else script.program, *script.args]
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    # A fork server that was started in the background ignores it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The other thread is the task's, which holds no lock that a child needs.
    warnings.filterwarnings("ignore", "This process .* is multi-threaded", DeprecationWarning)
    _forget_shadowed(folder)
    return folder


def run(script: Script) -> None:
    if script.is_module:
        # What `python -m` calls. The public run_module() puts the module's globals elsewhere.
        vars(runpy)["_run_module_as_main"](script.program)
        return
    file, scope = str(Path(script.program).absolute()), vars(sys.modules["__main__"])
    loader = importlib.machinery.SourceFileLoader("__main__", file)
    # Python keeps no .pyc file of a script, and a loader keeps none of a file whose age it cannot tell.
    vars(loader).update(path_stats=_no_stats)
    scope.update(__file__=file, __cached__=None, __loader__=loader)
    code = loader.get_code("__main__")
    assert code
    exec(code, scope)


def clean_up(waits_for_threads: bool) -> None:
    """Does what Python does at its exit, since a measuring process ends with os._exit."""
    if waits_for_threads:
        vars(threading)["_shutdown"]()
    atexit._run_exitfuncs()
    files = [file for file in _open_files() if not any(file is one for one in _ours)]
    # Each before the file that it writes to, as text goes to gzip, and that to a buffer.
    files.sort(
        key=lambda file: (
            not isinstance(file, io.TextIOBase),
            type(file).__module__ == "_io",
            isinstance(file, io.RawIOBase),
        )
    )
    for file in files:
        with contextlib.suppress(Exception):
            file.close()


def _open_files() -> list[io.IOBase]:
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if issubclass(kind, io.IOBase)}
    return [one for one in objects if type(one) in kinds]


def exit_fork(error: BaseException | None) -> NoReturn:
    """Ends a child that the script has forked, once that has left the script's code."""
    status = error.code if isinstance(error, SystemExit) else error
    if not isinstance(status, int | None):
        traceback.print_exception(error)
        status = 1
    clean_up(waits_for_threads=False)
    os._exit(status or 0)


def _forget_shadowed(folder: Path) -> None:
    """A statistics.py beside the script would hide the standard one, had that not been imported already."""
    for top in {name for name in sys.modules if "." not in name} - {"torch", "syncpoint", "__main__"}:
        loaded = getattr(sys.modules[top], "__spec__", None)
        own = importlib.machinery.PathFinder.find_spec(top, [str(folder)])
        if own and own.origin and loaded and loaded.has_location and own.origin != loaded.origin:
            for name in [name for name in sys.modules if name.partition(".")[0] == top]:
                del sys.modules[name]


def _no_stats(path: str) -> None:
    raise OSError


def _add_package(module: str, files: UsersFiles) -> None:
    """An installed package is the user's if it is the one that they run."""
    top = module.partition(".")[0]
    if not (spec := importlib.util.find_spec(top) if top != "__main__" else None):
        raise BenchmarkError(f"There is no module named {top} in {Path.cwd()} or among those installed.")
    for path in map(Path, spec.submodule_search_locations or ([spec.origin] if spec.origin else [])):
        files.add(path, path.parent)
