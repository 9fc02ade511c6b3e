"""Tells a script's own files from the libraries, which may lie in the same folder."""

import os
import re
import sysconfig
from pathlib import Path

import torch

from syncpoint.measure import OWN_FOLDER
from syncpoint.measure.workloads.checkout import Checkout
from syncpoint.protocol.requests import SourceTree

_LIBRARY = re.compile(r"(^|/)((site|dist)-packages|torchinductor_[^/]*|\.cache)/")
_LIBRARY_FOLDERS = (f"{sysconfig.get_path('stdlib')}/", f"{torch.__path__[0]}/", OWN_FOLDER)


class UsersFiles(Checkout):
    """They are those in the repository or the current folder, and those beside the script."""

    def __init__(self, tree: SourceTree | None) -> None:
        super().__init__(tree or SourceTree(str(Path.cwd()), ()))
        self.is_repository = tree is not None
        self.import_folders = [str(self.root / root) for root in self._import_roots]
        # Each folder, with the one that its files are named from.
        self._folders = [(self.root, self.root)]

    def add(self, folder: Path, named_from: Path) -> None:
        self._folders.append((folder, named_from))

    def name_of(self, file: str) -> str | None:
        if not file.startswith("/") or file.startswith(OWN_FOLDER):
            return None
        path = Path(os.path.normpath(file))
        for folder, named_from in self._folders:
            is_in_a_library = file.startswith(_LIBRARY_FOLDERS) and not f"{folder}/".startswith(
                _LIBRARY_FOLDERS
            )
            if path.is_relative_to(folder) and not (
                is_in_a_library or _LIBRARY.search(str(path.relative_to(folder)))
            ):
                return str(path.relative_to(named_from))
        return None

    def folder_with(self, module: str) -> str | None:
        """The current folder may be a whole home, which takes too long to search."""
        return super().folder_with(module) if self.is_repository else None
