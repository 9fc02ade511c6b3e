"""Imports large libraries in a fork server, so that the processes it forks need not.

That is done only if a fork could not tell the difference. Otherwise `preload` raises, and each process
imports for itself.
"""

import contextlib
import ctypes
import gc
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from syncpoint.measure.workloads.checkout import loaded_files
from syncpoint.protocol.observations import ImportedModules
from syncpoint.protocol.requests import Preload

# These take seconds to import. Any other package might start threads, which a fork would lose.
LIBRARIES = ("numpy", "scipy", "sympy", "timm", "torch", "torchvision", "transformers", "triton")
# A benchmark sets these after CUDA has started. Set before a fork, they would take effect, and could even
# change the GPU.
CUDA_VARIABLES = ("CUDA_", "NVIDIA_", "PYTORCH_")
_CUDA_SUCCESS = 0
# jemalloc turns this thread off in a fork, and frees memory without it. pyarrow starts one, and transformers
# imports pyarrow through scikit-learn and pandas if they are installed.
_JEMALLOC_THREAD = "jemalloc_bg_thd"
_MOST_PRINTED_BYTES = 100_000

# What the libraries printed. Each fork prints it again, since a warning can explain a slow figure.
printed = bytearray()


def preload(request: Preload) -> None:
    # Imports are a third quicker without the garbage collector.
    gc.disable()
    os.environ.update(request.variables)
    environ, finder = dict(os.environ), _WatchingFinder(request.own_modules)
    sys.meta_path.insert(0, finder)
    with _in_empty_folder() as folder, _saving_output():
        for module, names in request.imports:
            __import__(module, fromlist=names)
        changed = dict(os.environ.items() - environ.items())
        if any(Path(folder).iterdir()) or any(Path(folder).name in value for value in changed.values()):
            raise ImportError("A library uses the current folder, which differs for each side.")
    sys.meta_path.remove(finder)
    if finder.sought:
        raise ImportError(f"A library would have used the repository's {finder.sought[0]}.")
    if any(name.startswith(CUDA_VARIABLES) for name in changed):
        raise ImportError("A library sets a variable that CUDA reads as it starts.")
    # Thread pools that are safe to fork, such as OpenBLAS's, end at the first fork.
    os.waitpid(os.fork() or os._exit(0), 0)
    threads = [file.read_text().strip() for file in Path("/proc/self/task").glob("*/comm")]
    if len(threads) - threads.count(_JEMALLOC_THREAD) > 1 or _has_started_cuda():
        raise ImportError("A library started a thread or CUDA, which no fork could then use.")
    # No gc.freeze(): a collection must cost what it would in a process that had made these imports itself.
    gc.collect()
    gc.enable()


class ImportRecorder:
    """Records what a benchmark imports and which variables it sets. Make one before its code runs."""

    def __init__(self, own_directory: str) -> None:
        self._directory, self._modules, self._environ = own_directory, set(sys.modules), dict(os.environ)

    def so_far(self) -> ImportedModules:
        files = {name: file for name, file in loaded_files().items() if name not in self._modules}
        own = {
            name.partition(".")[0]
            for name, file in files.items()
            if file.startswith(self._directory + os.sep) and "/site-packages/" not in file
        }
        libraries = set(LIBRARIES) - own
        modules = [name for name in files if name.partition(".")[0] in libraries]
        return ImportedModules(modules, sorted(own), dict(os.environ.items() - self._environ.items()))


class _WatchingFinder:
    """An import finder that finds nothing, and notes which of the given names were looked for."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names, self.sought = set(names), list[str]()

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in self._names:
            self.sought.append(name)


@contextlib.contextmanager
def _in_empty_folder() -> Iterator[str]:
    earlier = Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            yield folder
        finally:
            os.chdir(earlier)


@contextlib.contextmanager
def _saving_output() -> Iterator[None]:
    with tempfile.TemporaryFile() as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
        yield
        file.seek(0)
        printed.extend(file.read(_MOST_PRINTED_BYTES))


def _has_started_cuda() -> bool:
    """Asks the driver, since torch knows only of its own calls. It refuses to count devices before cuInit."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) == _CUDA_SUCCESS)
