"""Collects the files to upload, from the working tree or from a commit."""

import os
import stat
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from syncpoint.ci import CiError
from syncpoint.ci.git import Git
from syncpoint.sources.archive import MAX_UNPACKED_BYTES, ArchiveTooLargeError, File, Tree, leads_outside

_SUBMODULE_MODE = "160000"


class Entry(NamedTuple):
    mode: str
    object_id: str


class CommitPart(NamedTuple):
    """The files that a commit has in one repository: the main one, or a submodule."""

    git: Git
    # The repository's folder with a slash, or nothing for the main one.
    prefix: str
    commit: str
    # By their paths in that repository.
    entries: dict[str, Entry]

    @contextmanager
    def checked_out(self, paths: Collection[str]) -> Iterator[Path]:
        """Checks files out through a temporary index, so LFS and line endings match a working tree."""
        with tempfile.TemporaryDirectory(prefix="syncpoint-") as folder:
            scratch = Git(self.git.root, {"GIT_INDEX_FILE": f"{folder}/index"})
            scratch.run("read-tree", self.commit)
            scratch.run(
                "checkout-index", f"--prefix={folder}/tree/", "-z", "--stdin", stdin="\0".join([*paths, ""])
            )
            yield Path(folder, "tree")


class Trees:
    def __init__(self, git: Git, excluded: Collection[str], outputs: Collection[Path] = ()) -> None:
        """`excluded` has patterns of paths from the root. `outputs` are files that this run will write."""
        self._git, self._excluded, self._outputs = git, excluded, outputs
        self.outward_links: set[str] = set()
        self.absent_submodules: set[str] = set()

    def working(self, data: Collection[str] = ()) -> Tree:
        """Reads every file that git does not ignore, committed or not, except the data files."""
        # A link to a folder of data would be in their way.
        return self._tree(self._working_files(self._git, "", with_folders(data)))

    def committed(self, commit: str, data: Collection[str] = ()) -> Tree:
        return self._tree(self._committed_files(commit, data))

    def parts(self, commit: str) -> Iterator[CommitPart]:
        """Lists a commit's files without reading them."""
        return self._parts(self._git, "", commit)

    def uncommitted(self) -> list[str]:
        changed = self._git.listing("status", "--porcelain", "--no-renames", "--untracked-files=no")
        paths = [entry[len("XY ") :] for entry in changed] + self._untracked(self._git)
        return [path for path in paths if self._is_wanted(path)]

    def _tree(self, found: Iterator[tuple[str, File]]) -> Tree:
        files, size = dict[str, File](), 0
        for path, file in found:
            files[path] = file
            # Tree then raises the error, which names the largest files.
            if (size := size + len(file.content)) > MAX_UNPACKED_BYTES:
                break
        tree, outward = without_outward_links(files)
        self.outward_links |= outward
        return tree

    def _is_wanted(self, path: str) -> bool:
        return (
            "__pycache__" not in PurePosixPath(path).parts
            and self._git.root / path not in self._outputs
            and not is_excluded(PurePosixPath(path), self._excluded)
        )

    @staticmethod
    def _untracked(git: Git) -> list[str]:
        """Lists untracked files outside virtual environments, which older Pythons do not make git ignore."""
        paths = git.listing("ls-files", "--others", "--exclude-standard")
        environments = tuple(
            path.removesuffix("pyvenv.cfg") for path in paths if path.endswith("/pyvenv.cfg")
        )
        return [path.rstrip("/") for path in paths if not path.startswith(environments)]

    def _working_files(self, git: Git, prefix: str, left_out: set[str]) -> Iterator[tuple[str, File]]:
        for path in dict.fromkeys([*git.listing("ls-files", "--cached"), *self._untracked(git)]):
            if not self._is_wanted(prefix + path):
                continue
            if prefix + path not in left_out and (file := read_file(git.root / path, prefix + path)):
                yield prefix + path, file
            elif (git.root / path / ".git").exists() and not (git.root / path).is_symlink():
                yield from self._working_files(Git(git.root / path), f"{prefix}{path}/", left_out)
            elif (git.root / path).is_dir() and not any((git.root / path).iterdir()):
                self.absent_submodules.add(prefix + path)

    def _committed_files(self, commit: str, data: Collection[str]) -> Iterator[tuple[str, File]]:
        for part in self.parts(commit):
            paths = [path for path in part.entries if part.prefix + path not in data]
            with part.checked_out(paths) as folder:
                for path in paths:
                    if file := read_file(folder / path, part.prefix + path):
                        yield part.prefix + path, file

    def _parts(self, git: Git, prefix: str, commit: str) -> Iterator[CommitPart]:
        lines = [line.split("\t", 1) for line in git.listing("ls-tree", "-r", commit)]
        wanted = {
            path: Entry(*fields.split()[::2]) for fields, path in lines if self._is_wanted(prefix + path)
        }
        files = {path: entry for path, entry in wanted.items() if entry.mode != _SUBMODULE_MODE}
        yield CommitPart(git, prefix, commit, files)
        for path, (mode, pinned) in wanted.items():
            if mode == _SUBMODULE_MODE and not (git.root / path / ".git").exists():
                self.absent_submodules.add(prefix + path)
            elif mode == _SUBMODULE_MODE:
                if not (submodule := Git(git.root / path)).commit(pinned):
                    raise CiError(
                        f"The base has the submodule {prefix}{path} at a commit that is not here. "
                        f"Fetch it with `git -C {prefix}{path} fetch origin {pinned}`."
                    )
                yield from self._parts(submodule, f"{prefix}{path}/", pinned)


def without_outward_links(files: Mapping[str, File]) -> tuple[Tree, set[str]]:
    """Returns the tree, and the links that were left out of it."""
    outward = {path for path, file in files.items() if file.kind == "link" and leads_outside(path, files)}
    return Tree(item for item in files.items() if item[0] not in outward), outward


def with_folders(paths: Collection[str]) -> set[str]:
    """Returns the paths, and every folder above one."""
    return {str(one) for path in paths for one in (path, *PurePosixPath(path).parents)}


def is_excluded(path: PurePosixPath, patterns: Collection[str]) -> bool:
    return any(fnmatchcase(str(one), pattern) for one in (path, *path.parents) for pattern in patterns)


def read_file(file: Path, name: str) -> File | None:
    """Returns None for a folder, and for a file that was deleted."""
    try:
        status = file.lstat()
        if stat.S_ISLNK(status.st_mode):
            return File(os.fsencode(file.readlink()), "link")
        if not stat.S_ISREG(status.st_mode):
            return None
        if status.st_size > MAX_UNPACKED_BYTES:
            raise ArchiveTooLargeError(
                f"{name} alone is larger than the limit of {MAX_UNPACKED_BYTES // 10**6} MB."
            )
        return File(file.read_bytes(), "executable" if status.st_mode & stat.S_IXUSR else "file")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise CiError(f"{name} cannot be read: {error.strerror}.") from error
