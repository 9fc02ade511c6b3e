"""Finds and hashes the files that `data` names, in the working tree or in a commit.

Each side of a comparison gets its own version of a file that git tracks. Both get the same other files.
"""

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from syncpoint.ci import CiError, config
from syncpoint.ci.data_patterns import DataPattern
from syncpoint.ci.file_hashes import FileHashes, sha256
from syncpoint.ci.git import Git
from syncpoint.ci.todays_benchmarks import REQUIREMENTS_FILE
from syncpoint.ci.trees import CommitPart, Trees
from syncpoint.contract.data_files import MAX_DATA_BYTES, MAX_DATA_FILES, too_large
from syncpoint.report.units import joined, plural, quantity

# These stay in the source tree, where a worker looks for benchmarks, and for changes that it cannot measure.
_CODE = re.compile(
    rf".*(\.(py|pyx|c|cc|cpp|cxx|cu|cuh|h|hpp|rs|toml|lock)|CMakeLists\.txt)|{REQUIREMENTS_FILE.pattern}"
)
_LINK_MODE = "120000"
_NAMED_FILES = 3
# Less than this is hashed before anybody wonders.
_NOTICEABLE_BYTES = 200_000_000


@dataclass(frozen=True)
class Content:
    """Where the bytes of a data file are: in the working tree, or in a commit."""

    path: str
    size: int
    origin: Path | CommitPart

    @contextlib.contextmanager
    def on_disk(self) -> Iterator[Path]:
        if isinstance(self.origin, Path):
            yield self.origin
        else:
            with self.origin.checked_out([inner := self.path.removeprefix(self.origin.prefix)]) as folder:
                yield folder / inner


class DataFiles:
    """Its listings have each file's id by its path from the root, as a suite's `data` does."""

    def __init__(
        self,
        root: Path,
        folder: Path,
        settings: config.Config,
        git: Git | None,
        notice: Callable[[str], None],
    ) -> None:
        """`folder` is that of the settings."""
        self.root, self._folder, self._settings, self._git, self._notice = root, folder, settings, git, notice
        # By id, everything in any listing so far.
        self.contents: dict[str, Content] = {}
        # The ids of committed files, by their path and git's id.
        self._committed_ids: dict[tuple[str, str], str] = {}

    def working(self) -> dict[str, str]:
        paths = []
        for given in self._settings.data:
            if not (found := self._on_disk(self._pattern(given))):
                raise CiError(
                    f"`data` in [tool.syncpoint] has {given!r}, which matches no file in {self._folder}. "
                    "Has it been downloaded? Note that `exclude` applies, tracked links are not followed, "
                    "and only **/ searches every folder."
                )
            paths += found
        return self._hashed([path for path in dict.fromkeys(paths) if not self._is_code(path)])

    def committed(self, commit: str) -> dict[str, str]:
        """Uses the commit's own `data` as well as today's, since its code may read other files."""
        assert self._git
        if not (patterns := [*map(self._pattern, self._settings.data), *self._patterns_in(commit)]):
            return {}
        patterns = list({pattern.pattern: pattern for pattern in patterns}.values())
        parts = list(Trees(self._git, self._excluded).parts(commit))
        its_own = {part.prefix + path for part in parts for path in part.entries}
        here = [
            path
            for path in dict.fromkeys(path for pattern in patterns for path in self._on_disk(pattern))
            if not (path in self._tracked or self._is_code(path))
            and its_own.isdisjoint(map(str, (path, *PurePosixPath(path).parents)))
        ]
        listing: dict[str, str] = {}
        for part in parts:
            named = {
                path
                for path, entry in part.entries.items()
                if entry.mode != _LINK_MODE
                and not _CODE.fullmatch(path)
                and any(pattern.matches(part.prefix + path) for pattern in patterns)
            }
            unchanged = _unchanged(part, named)
            here += [part.prefix + path for path in unchanged]
            listing |= self._hashed_in(part, named - unchanged)
        return dict(sorted((self._hashed(here) | listing).items()))

    def say_what_is_shared(self, listing: Mapping[str, str], base: Mapping[str, str]) -> None:
        if shared := [
            path for path in listing if path not in self._tracked and listing[path] == base.get(path)
        ]:
            self._notice(
                f"Both sides get the same {plural(len(shared), 'data file')} that git does not track, "
                f"such as {shared[0]}. A change to those is not measured."
            )

    def _pattern(self, given: str) -> DataPattern:
        if not given.strip():
            raise CiError("`data` in [tool.syncpoint] has an empty path.")
        return DataPattern(self.root, self._from_root(given), self._excluded)

    def _from_root(self, given: str) -> PurePosixPath:
        advice = "For data that is kept elsewhere, name a link to it that git ignores."
        return PurePosixPath(config.from_root(self.root, self._folder, given, advice))

    def _patterns_in(self, commit: str) -> list[DataPattern]:
        assert self._git
        name = str(self._from_root(config.FILE_NAME))
        try:
            own = config.parse(os.fsencode(self._git.run("cat-file", "blob", f"{commit}:{name}")), name)
            return list(map(self._pattern, own.data)) if own else []
        except CiError:
            # It has no such file, or settings that it will not run with.
            return []

    @cached_property
    def _excluded(self) -> list[str]:
        return [str(self._from_root(pattern)) for pattern in self._settings.exclusions()]

    @cached_property
    def _tracked(self) -> set[str]:
        return set(self._git.listing("ls-files", "--cached", "--recurse-submodules") if self._git else ())

    @cached_property
    def _new(self) -> set[str]:
        return set(self._git.listing("ls-files", "--others", "--exclude-standard") if self._git else ())

    def _is_code(self, path: str) -> bool:
        return bool(_CODE.fullmatch(path)) and (not self._git or path in self._tracked or path in self._new)

    def _on_disk(self, pattern: DataPattern) -> list[str]:
        found = list(itertools.islice(pattern.files(self._tracked), MAX_DATA_FILES + 1))
        _check_count(found)
        return found

    def _hashed(self, paths: Collection[str]) -> dict[str, str]:
        """Checks the limits before it reads anything."""
        if not paths:
            return {}
        _check_count(paths)
        for path in paths:
            if not path.isprintable():
                raise CiError(
                    f"The data file {path!r} has a name that is not printable UTF-8. Rename or exclude it."
                )
        sizes = {path: (self.root / path).stat().st_size for path in sorted(paths)}
        _check_size(sizes)
        hashes = FileHashes(self.root)
        known = {path: hashes.known(path) for path in sizes}
        if (unknown := sum(size for path, size in sizes.items() if not known[path])) > _NOTICEABLE_BYTES:
            self._notice(f"Hashing {quantity(unknown, 'bytes')} of data.")
        listing = {path: known[path] or hashes.compute(path) for path in sizes}
        hashes.save()
        self.contents |= {
            listing[path]: Content(path, size, self.root / path) for path, size in sizes.items()
        }
        return listing

    def _hashed_in(self, part: CommitPart, paths: Collection[str]) -> dict[str, str]:
        keys = {path: (part.prefix + path, part.entries[path].object_id) for path in paths}
        if unknown := [path for path, key in keys.items() if key not in self._committed_ids]:
            with part.checked_out(unknown) as folder:
                _check_size(sizes := {path: (folder / path).stat().st_size for path in unknown})
                for path, size in sizes.items():
                    file_id = self._committed_ids[keys[path]] = sha256(folder / path)
                    self.contents.setdefault(file_id, Content(part.prefix + path, size, part))
        return {key[0]: self._committed_ids[key] for key in keys.values()}


def _unchanged(part: CommitPart, paths: set[str]) -> set[str]:
    """Returns those that the working tree has as the commit does, and that need not be checked out."""
    if not paths:
        return set()
    # Any other tag means that git does not look at the file, as after --assume-unchanged.
    watched = {entry[2:] for entry in part.git.listing("ls-files", "-v") if entry.startswith("H ")}
    changed = part.git.listing("diff", "--name-only", "--no-renames", part.commit, "--")
    return (paths & watched) - set(changed)


def _check_count(paths: Collection[str]) -> None:
    if len(paths) > MAX_DATA_FILES:
        raise CiError(
            f"`data` in [tool.syncpoint] names more than the limit of {MAX_DATA_FILES:,} files. "
            "Name fewer, or pack them into one."
        )


def _check_size(sizes: Mapping[str, int]) -> None:
    if (total := sum(sizes.values())) > MAX_DATA_BYTES:
        largest = sorted(sizes, key=lambda path: -sizes[path])[:_NAMED_FILES]
        named = joined([f"{path} ({sizes[path] / 10**9:,.2f} GB)" for path in largest])
        raise CiError(f"`data` in [tool.syncpoint] adds up to {too_large(total)}. The largest: {named}.")
