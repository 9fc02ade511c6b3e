"""Finds and imports the benchmark files of an unpacked repository, and tells its code from libraries."""

import contextlib
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

from syncpoint.measure.workloads.pytest_tests import search
from syncpoint.protocol.failures import BenchmarkError
from syncpoint.protocol.requests import SourceTree

_BENCHMARK_FILE = re.compile(r"bench_.*\.py|.*_bench\.py")
_NOT_SEARCHED = ("__pycache__", "node_modules", "site-packages", "build", "dist", "venv")
# If two packages have this share of their files in common, one is an installed copy of the other.
_COPY_SHARE = 0.5


def is_benchmark_file(name: str) -> bool:
    return bool(_BENCHMARK_FILE.fullmatch(name))


def python_files(folder: Path) -> Iterator[Path]:
    """Yields Python files in a fixed order, and skips the folders that pytest skips."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NOT_SEARCHED)
        yield from (Path(parent, name) for name in sorted(files) if name.endswith(".py"))


def benchmark_files(folder: Path, root: Path | None = None) -> list[Path]:
    """Returns those with `@benchmark`s or pytest-benchmark tests. A fixture may be anywhere under `root`."""
    root = root or folder
    tests = _test_search(root, python_files(root))
    return [
        file
        for file in python_files(folder)
        if is_benchmark_file(file.name) or tests.is_collected(str(file.relative_to(root)))
    ]


def looks_like_benchmarks(file: Path) -> bool:
    """Tells a file of benchmarks from a script, where its repository is not known yet."""
    file = file.absolute()
    root, above = Path(file.anchor), (folder / "conftest.py" for folder in file.parents)
    return is_benchmark_file(file.name) or _test_search(root, [file, *above]).is_collected(
        str(file.relative_to(root))
    )


def _test_search(root: Path, files: Iterable[Path]) -> search.Search:
    def read(name: str) -> bytes:
        # Not a pipe, which would never end.
        with contextlib.suppress(OSError):
            return (root / name).read_bytes() if (root / name).is_file() else b""
        return b""

    return search.Search((str(file.relative_to(root)) for file in files), read)


class Checkout:
    def __init__(self, tree: SourceTree) -> None:
        self.root, self._import_roots = Path(tree.root), tree.import_roots

    def root_folders(self) -> list[str]:
        return [str(self.root / root) for root in self._import_roots]

    def name_of(self, file: str) -> str | None:
        """Returns the file's path in the repository, or None if it is outside."""
        inside = os.path.normpath(file).removeprefix(f"{self.root}/")
        return inside if file.startswith("/") and not inside.startswith("/") else None

    def users_line(self, file: str, line: int) -> tuple[str, int] | None:
        return (name, line) if (name := self.name_of(file)) else None

    def is_for_pytest(self, file: str) -> bool:
        """A plain test file is, since a plugin may supply a fixture that the search cannot know of."""
        path = self.root / file
        tests = _test_search(self.root, [path, *python_files(self.root)])
        is_named_so = any(map(path.match, search.TEST_FILES)) and not is_benchmark_file(path.name)
        return (is_named_so and "syncpoint" not in tests.text(file)) or tests.has_benchmarks(file)

    def files_run_for(self, file: str) -> list[Path]:
        """Returns the repository's files that importing this one starts with, in their order."""
        above = (self.root / folder / "conftest.py" for folder in reversed(Path(file).parents))
        conftests = list(filter(os.path.isfile, above))
        return (conftests if conftests and self.is_for_pytest(file) else []) + self._with_packages(file)

    def _with_packages(self, file: str) -> list[Path]:
        """Returns the __init__.py of each enclosing package, outermost first, and then the file."""
        files, folder = [self.root / file], (self.root / file).parent
        while folder != self.root and (folder / "__init__.py").is_file() and folder.name.isidentifier():
            files.insert(0, folder / "__init__.py")
            folder = folder.parent
        return files

    def search_path(self, file: str) -> list[str]:
        """Returns the folders that the file imports from, before anything installed."""
        top = (self.root / file).parents[len(self._with_packages(file)) - 1]
        return list(dict.fromkeys([*self.root_folders(), str(top)]))

    def load(self, file: str) -> ModuleType:
        """Imports a file as pytest does: under its package's name, and with its neighbours importable."""
        *packages, path = self._with_packages(file)
        sys.path[:0] = self.search_path(file)
        name = ".".join([*(one.parent.name for one in packages), path.stem.replace(".", "_")])
        if package := name.rpartition(".")[0]:
            importlib.import_module(package)
        if getattr(sys.modules.get(name), "__file__", None) != str(path):
            # By its path, since another folder may have a file of the same name.
            spec = importlib.util.spec_from_file_location(name, path)
            assert spec and spec.loader
            sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(sys.modules[name])
        return sys.modules[name]

    def folder_with(self, module: str) -> str | None:
        """Returns the import root that would make a missing module importable."""
        return next(filter(None, (self._root_for(file, module) for file in python_files(self.root))), None)

    def check_no_copy_is_loaded(self) -> None:
        """Refuses an installed copy of the repository's code. Both sides would time it, hiding any change."""
        ours: dict[str, list[Path]] = {}
        for file in python_files(self.root):
            ours.setdefault(file.name, []).append(file)
        for name, loaded in loaded_files().items():
            if self.name_of(loaded) or name.partition(".")[0] in ("syncpoint", *sys.stdlib_module_names):
                continue
            for file in ours.get(loaded.rpartition("/")[2], ()):
                if (root := self._root_for(file, name)) and _is_copy(file, Path(loaded)):
                    raise BenchmarkError(
                        f"{name} was imported from {loaded}, so the repository's own would not be measured. "
                        f'Add "{root}" to import-roots in [tool.syncpoint], and put nothing before that on '
                        "sys.path. If it is not meant to be, add it to exclude."
                    )

    def _root_for(self, file: Path, module: str) -> str | None:
        """Returns the import root under which this file is that module."""
        parts, names = file.relative_to(self.root).with_suffix("").parts, tuple(module.split("."))
        parts = parts[:-1] if file.name == "__init__.py" else parts
        root = Path(*parts[: -len(names)])
        return (
            str(root)
            if parts[-len(names) :] == names and not (self.root / root / "__init__.py").exists()
            else None
        )


def loaded_files() -> dict[str, str]:
    """Returns each loaded module's file, without triggering any lazy import."""
    return {
        name: spec.origin
        for name, module in list(sys.modules.items())
        if isinstance(module, ModuleType)
        and (spec := vars(module).get("__spec__"))
        and spec.name == name
        and spec.has_location
    }


def _is_copy(ours: Path, loaded: Path) -> bool:
    """Compares contents, since a library can share a name with a repository's folder by chance."""
    if ours.name == "__init__.py":
        files = [
            {file.relative_to(one.parent) for file in python_files(one.parent)} for one in (ours, loaded)
        ]
        return len(files[0] & files[1]) >= _COPY_SHARE * len(files[0] | files[1])
    is_a_working_copy = not {"site-packages", "dist-packages"} & set(loaded.parts)
    return is_a_working_copy or (loaded.is_file() and loaded.read_bytes() == ours.read_bytes())
