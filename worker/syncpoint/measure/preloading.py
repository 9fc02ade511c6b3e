"""A job starts many processes. The large libraries that they import are loaded once, before they fork."""

import ctypes
import importlib
import os
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from syncpoint.measure.checkout import loaded_files

# These take seconds to import. Any other package might start threads, which a fork would lose.
LIBRARIES = ("numpy", "scipy", "sympy", "timm", "torch", "torchvision", "transformers", "triton")
_CUDA_SUCCESS = 0


class Imports:
    """Make one before the benchmark's code runs."""

    def __init__(self) -> None:
        self._modules, self._environ = set(sys.modules), dict(os.environ)

    def describe(self, directory: str) -> dict[str, Any]:
        """The arguments of `preload`. The benchmark's own code is under `directory`."""
        files = {name: file for name, file in loaded_files().items() if name not in self._modules}
        own = {
            _package(name)
            for name, file in files.items()
            if file.startswith(directory + os.sep) and "/site-packages/" not in file
        }
        return {
            "modules": [name for name in files if _package(name) in LIBRARIES and _package(name) not in own],
            "own": sorted(own),
            "environ": dict(os.environ.items() - self._environ.items()),
        }


def preload(
    modules: Sequence[str] = (),
    opening: Sequence[tuple[str, Sequence[str]]] = (),
    own: Sequence[str] = (),
    environ: Mapping[str, str] | None = None,
) -> None:
    """Takes the modules that a process was seen to import, or the statements that a file starts with.

    Raises if the forks must do it themselves.
    """
    # Libraries read variables as they are imported, and a benchmark may have set some just before.
    os.environ.update(environ or {})
    _import_in_order(opening, own)
    _import_less_own(modules, own)
    if (opening or modules) and (threading.active_count() > 1 or _has_started_cuda()):
        raise ImportError("A library started a thread or CUDA, which no fork could then use.")


class _OwnModules:
    """An import finder that notes which of the repository's modules were looked for."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names, self.sought = set(names), list[str]()

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in self._names:
            self.sought.append(name)


def _import_in_order(statements: Sequence[tuple[str, Sequence[str]]], own: Sequence[str]) -> None:
    sys.meta_path.insert(0, finder := _OwnModules(own))
    for module, names in statements:
        __import__(module, fromlist=names)
    sys.meta_path.remove(finder)
    if finder.sought:
        raise ImportError(f"A library would have used the repository's {finder.sought[0]}.")


def _import_less_own(modules: Sequence[str], own: Sequence[str]) -> None:
    before = set(sys.modules)
    for name in sorted(modules, key=lambda name: name.count(".")):
        importlib.import_module(name)
    for name in sys.modules.keys() - before:
        if _package(name) in own:
            del sys.modules[name]


def _has_started_cuda() -> bool:
    """Asks the driver, since torch knows only of its own calls. Until cuInit, it refuses to count devices."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == _CUDA_SUCCESS)


def _package(module: str) -> str:
    return module.partition(".")[0]
