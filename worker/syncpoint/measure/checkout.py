"""An unpacked repository: which files hold benchmarks, how they are imported, and which code is its own."""

import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

_BENCHMARK_FILE = re.compile(r"bench_.*\.py|.*_bench\.py")
_NOT_SEARCHED = ("__pycache__", "node_modules", "site-packages", "build", "dist", "venv")
# Of two packages' files together: with this share in common, one is an installed copy of the other.
_COPY_SHARE = 0.5


def is_benchmark_file(name: str) -> bool:
    return bool(_BENCHMARK_FILE.fullmatch(name))


def python_files(folder: Path) -> Iterator[Path]:
    """In a fixed order, and not in the folders that pytest would pass over."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in _NOT_SEARCHED)
        yield from (Path(parent, name) for name in sorted(files) if name.endswith(".py"))


class Checkout:
    def __init__(self, root: str, import_roots: Sequence[str]) -> None:
        self.root, self._import_roots = Path(root), import_roots

    def name_of(self, file: str) -> str | None:
        """As the repository names it, or None if the file is not the repository's."""
        inside = os.path.normpath(file).removeprefix(f"{self.root}/")
        return inside if file.startswith("/") and not inside.startswith("/") else None

    def load(self, file: str) -> ModuleType:
        """As pytest does: by its package's name if it is in one, and with its neighbours importable."""
        path = self.root / file
        top = path.parent
        while top != self.root and (top / "__init__.py").is_file() and top.name.isidentifier():
            top = top.parent
        sys.path[:0] = dict.fromkeys([*(str(self.root / root) for root in self._import_roots), str(top)])
        name = ".".join([*path.parent.relative_to(top).parts, path.stem.replace(".", "_")])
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
        """The import root that would make a missing module importable."""
        for file in python_files(self.root):
            holder = file.parent.parent if file.name == "__init__.py" else file.parent
            provided = file.parent.name if file.name == "__init__.py" else file.stem
            if provided == module and not (holder / "__init__.py").exists():
                return str(holder.relative_to(self.root))
        return None

    def installed_copy(self) -> tuple[str, str] | None:
        """A package of ours that was imported from elsewhere, and the import root that would prevent it.

        Both sides of a comparison would time that one copy, and every change would pass.
        """
        for file in python_files(self.root):
            folder, name = file.parent, file.parent.name
            if file.name != "__init__.py" or folder == self.root or (folder.parent / file.name).exists():
                continue
            loaded = getattr(sys.modules.get(name), "__file__", None)
            if loaded and not self.name_of(loaded) and name not in ("syncpoint", *sys.stdlib_module_names):
                ours, theirs = _contents(folder), _contents(Path(loaded).parent)
                if len(ours & theirs) >= _COPY_SHARE * len(ours | theirs):
                    return name, str(folder.parent.relative_to(self.root))
        return None


def _contents(package: Path) -> set[Path]:
    return {file.relative_to(package) for file in python_files(package)}
