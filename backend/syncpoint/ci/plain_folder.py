"""Collects the files to upload from a folder that is in no git repository."""

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath

from syncpoint.ci import CiError
from syncpoint.ci.trees import is_excluded, read_file, with_folders
from syncpoint.sources.archive import MAX_FILES, MAX_UNPACKED_BYTES, ArchiveTooLargeError, File

_LIBRARY_FOLDERS = ("site-packages", "node_modules", "__pycache__")
# A folder with one of these in it is a Python environment.
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def files(root: Path, excluded: Sequence[str], data: Collection[str]) -> Iterator[tuple[str, File]]:
    """Leaves out what is hidden, since no .gitignore says which of those files are secrets.

    It adds up the sizes before it reads anything, so that a folder of data is refused at once.
    """
    if Path.home().resolve().is_relative_to(root):
        raise CiError(
            f"{root} is or contains your home folder, and all of it would be uploaded. "
            "Put the script in a folder of its own, or in a git repository."
        )
    paths, size = list[str](), 0
    left_out = with_folders(data)
    for path in (path for path in _paths(root, excluded) if path not in left_out):
        paths.append(path)
        size += (root / path).lstat().st_size
        if size > MAX_UNPACKED_BYTES or len(paths) > MAX_FILES:
            limit = f"{MAX_FILES:,} files" if len(paths) > MAX_FILES else f"{MAX_UNPACKED_BYTES // 10**6} MB"
            raise ArchiveTooLargeError(f"{root} has more than the limit of {limit}, which {path} passed.")
    return ((path, file) for path in paths if (file := read_file(root / path, path)))


def may_have_code(folder: Path) -> bool:
    is_an_environment = any(os.path.lexists(folder / mark) for mark in _ENVIRONMENT_MARKS)
    return not (folder.name.startswith(".") or folder.name in _LIBRARY_FOLDERS or is_an_environment)


def _paths(root: Path, excluded: Sequence[str]) -> Iterator[str]:
    for parent, folders, names in os.walk(root):
        within = PurePosixPath(Path(parent).relative_to(root))
        folders[:] = [
            name
            for name in sorted(folders)
            if may_have_code(Path(parent, name)) and not is_excluded(within / name, excluded)
        ]
        links = [name for name in folders if Path(parent, name).is_symlink()]
        for name in sorted(names + links):
            if not (name.startswith(".") or is_excluded(within / name, excluded)):
                yield str(within / name)
