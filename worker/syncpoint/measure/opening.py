"""Makes the imports that a benchmark file starts with, ahead of the forks that will run the file.

Wherever a fork could tell that it had not made them itself, this raises instead.
"""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from syncpoint.measure.preloading import CUDA_VARIABLES, check_forks_would_work

_MOST_PRINTED_BYTES = 100_000

# By the libraries, for each fork to print in their stead. A warning can explain a slow figure.
printed = bytearray()


def run(imports: Sequence[tuple[str, Sequence[str]]], own: Sequence[str]) -> None:
    """Takes each statement's module and names, and the repository's top-level modules."""
    environ, finder = dict(os.environ), _OwnModules(own)
    sys.meta_path.insert(0, finder)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), _kept_output():
        for module, names in imports:
            __import__(module, fromlist=names)
        changed = dict(os.environ.items() - environ.items())
        if any(Path(folder).iterdir()) or any(Path(folder).name in value for value in changed.values()):
            raise ImportError("A library uses the current folder, which is each side's own.")
    sys.meta_path.remove(finder)
    if finder.sought:
        raise ImportError(f"A library would have used the repository's {finder.sought[0]}.")
    if any(name.startswith(CUDA_VARIABLES) for name in changed):
        raise ImportError("A library sets a variable that CUDA reads as it starts.")
    check_forks_would_work()


class _OwnModules:
    """An import finder that only notes which of these names were looked for."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names, self.sought = set(names), list[str]()

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in self._names:
            self.sought.append(name)


@contextlib.contextmanager
def _kept_output() -> Iterator[None]:
    with tempfile.TemporaryFile() as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
        yield
        file.seek(0)
        printed.extend(file.read(_MOST_PRINTED_BYTES))
