"""Matches the patterns of `data` as a shell would, against the disk and against a commit's paths alike."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from syncpoint.ci import CiError
from syncpoint.ci.plain_folder import may_have_code
from syncpoint.ci.trees import is_excluded

# A checkout's .git may contain the CI service's token.
_NEVER = (".git", "__pycache__")

# For each way in which a pattern can still match, its remaining parts. None are left once it has.
_Rests = set[tuple[str, ...]]


@dataclass(frozen=True)
class DataPattern:
    """All paths and patterns are relative to the root."""

    root: Path
    pattern: PurePosixPath
    excluded: Collection[str]

    def matches(self, path: str) -> bool:
        rests, reached = {self.pattern.parts}, PurePosixPath()
        for name in path.split("/"):
            if not (rests := self._after(rests, reached := reached / name)):
                return False
        return () in rests

    def files(self, tracked: Collection[str]) -> Iterator[str]:
        """Follows links, except tracked ones: those are part of the code, and may differ in the base."""
        return self._files(PurePosixPath(), {self.pattern.parts}, tracked, {self.root})

    def _files(
        self, folder: PurePosixPath, rests: _Rests, tracked: Collection[str], above: set[Path]
    ) -> Iterator[str]:
        try:
            entries = sorted(os.scandir(self.root / folder), key=lambda entry: entry.name)
        except OSError as error:
            raise CiError(f"{folder} cannot be searched for data files: {error.strerror}.") from error
        for entry in entries:
            path = folder / entry.name
            if (entry.is_symlink() and str(path) in tracked) or not (ahead := self._after(rests, path)):
                continue
            if entry.is_file() and () in ahead:
                yield str(path)
            elif entry.is_dir() and (real := Path(entry).resolve()) not in above:
                yield from self._files(path, ahead, tracked, above | {real})

    def _after(self, rests: _Rests, path: PurePosixPath) -> _Rests:
        """Steps over the path's last name."""
        ahead = {after for rest in rests for after in self._step(rest, path)}
        return ahead if ahead and path.name not in _NEVER and not is_excluded(path, self.excluded) else set()

    def _step(self, rest: tuple[str, ...], path: PurePosixPath) -> Iterator[tuple[str, ...]]:
        if rest in ((), ("**",)):
            yield ()
        elif rest[0] == "**":
            yield from self._step(rest[1:], path)
            # Otherwise **/*.pth would find a Python environment's files.
            if may_have_code(self.root / path):
                yield rest
        elif path.name == rest[0] or (
            fnmatchcase(path.name, rest[0]) and path.name.startswith(".") == rest[0].startswith(".")
        ):
            yield rest[1:]
