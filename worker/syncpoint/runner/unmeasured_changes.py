"""Finds what differs between two trees but cannot show in their timings.

A changed dependency counts only if `requirements` leads to its file. A changed C++ or CUDA source counts only
if it is compiled: by `build`, or by a benchmark, as with `torch.utils.cpp_extension.load`.
"""

import contextlib
import os
import re
import tomllib
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

from syncpoint.runner.environments import access_times
from syncpoint.sources.archive import File, Tree

_DEPENDENCIES = re.compile(
    r"""(.*/)?( [^/]*(requirements|constraints)[^/]*\.(txt|in|pip) | requirements/.*\.(txt|in)
    | (uv|poetry|pdm|pixi|Pipfile)\.lock | Pipfile | pixi\.toml | pylock[^/]*\.toml | setup\.cfg
    | Dockerfile[^/]* | \.python-version )""",
    re.VERBOSE,
)
# Files that often have these names for other purposes, and a word that identifies the real ones.
_IDENTIFYING_WORDS = {
    re.compile(r"(.*/)?setup\.py"): b"setuptools",
    re.compile(r"(.*/)?(env|conda)[^/]*\.ya?ml"): b"dependencies",
}
_NATIVE = re.compile(
    r""".*(\.(c|cc|cpp|cxx|cu|cuh|hip|ptx|h|hh|hpp|hxx|inl|inc|pyx|pxd|pxi|rs|[fF]90|cmake)
    | CMakeLists\.txt | Cargo\.(toml|lock) | meson\.build)""",
    re.VERBOSE,
)
_LIBRARY = re.compile(r".*\.so(\.\d+)*")
# The tables of pyproject.toml that say what is installed.
_DEPENDENCY_TABLES = (
    *("project.dependencies", "project.optional-dependencies", "dependency-groups", "build-system"),
    *("tool.uv", "tool.poetry.dependencies", "tool.poetry.group", "tool.pixi"),
)
_SETUP_FILE = re.compile(r"(.*/)?setup\.(py|cfg)")
_VERSIONED_REQUIREMENT = re.compile(rb"[\w.-]+(?:\[[^]]*\])? ?(?:[<>]=?|[=~!]=) ?\d[^'\"\n]*")


class UnmeasuredChanges:
    def __init__(self, base: Tree, head: Tree, roots: Sequence[Path]) -> None:
        """Takes the trees as they have just been unpacked into `roots`."""
        changed = sorted(
            path
            for path in base.files.keys() | head.files.keys()
            if base.files.get(path) != head.files.get(path)
        )
        self._dependencies = [
            path
            for path in changed
            if _changes_dependencies(path, base.files.get(path), head.files.get(path))
        ]
        self._native = list(filter(_NATIVE.fullmatch, changed))
        self._libraries = list(filter(_LIBRARY.fullmatch, changed))
        # A build measures a change to these, such as a compiler's flags, unless it is one of requirements.
        self._build_scripts = [
            path
            for path in filter(_SETUP_FILE.fullmatch, self._dependencies)
            if _versioned_requirements(base.files.get(path)) == _versioned_requirements(head.files.get(path))
        ]
        self._roots, self._in_the_base = roots, set(base.files)
        self._built, self._never_timed = list[str](), set[str]()
        # Whatever compiles a file must read it.
        for path in self._native + self._libraries + self._build_scripts:
            for root in roots:
                access_times.mark_unread(root / path)
        self._keeps_access_times = access_times.are_kept_in(roots[0].parent)

    def were_installed(self, files: Collection[str]) -> None:
        self._dependencies = [path for path in self._dependencies if path not in files]

    def were_built(self, in_the_base_too: bool) -> list[str]:
        """Follows the builds, and returns the changed files that they read. If that cannot be told, all."""
        changed = self._native + self._build_scripts
        if not in_the_base_too:
            # The former version of an edited file cannot be timed, whatever has read it.
            self._never_timed = self._in_the_base.intersection(changed)
            changed = [path for path in changed if path not in self._never_timed]
        self._built = [path for path in changed if self._was_read(path) or not self._keeps_access_times]
        return self._built

    def after_the_run(self) -> list[str]:
        # A committed library that has changed, and was loaded, has the sources' changes built in.
        is_rebuilt = any(map(self._was_read, self._libraries))
        unbuilt = [
            path
            for path in self._native
            if path in self._never_timed or not (is_rebuilt or self._was_read(path))
        ]
        return [path for path in self._dependencies + unbuilt if path not in self._built]

    def _was_read(self, path: str) -> bool:
        return any(access_times.was_read(root / path) or _is_in_a_build(root, path) for root in self._roots)


def _versioned_requirements(file: File | None) -> list[bytes]:
    return _VERSIONED_REQUIREMENT.findall(file.content if file else b"")


def _is_in_a_build(root: Path, path: str) -> bool:
    """Looks in ninja's list of an extension's sources, for file systems that keep no access times."""
    name = os.fsencode(root / path)
    for listing in Path(f"{root}-extensions").glob("*/.ninja_deps"):
        with contextlib.suppress(OSError):
            if listing.is_file() and name in listing.read_bytes():
                return True
    return False


def _changes_dependencies(path: str, old: File | None, new: File | None) -> bool:
    if PurePosixPath(path).name == "pyproject.toml":
        return _dependency_tables(old) != _dependency_tables(new)
    text = b"".join(file.content for file in (old, new) if file)
    has_the_word = any(name.fullmatch(path) and word in text for name, word in _IDENTIFYING_WORDS.items())
    is_listing = (has_the_word or bool(_DEPENDENCIES.fullmatch(path))) and not path.startswith(
        ("docs/", "doc/")
    )
    return is_listing and _without_comments(old) != _without_comments(new)


def _without_comments(file: File | None) -> list[bytes]:
    lines = (
        re.sub(rb"(^|\s)#.*", b"", line).strip() for line in (file.content if file else b"").splitlines()
    )
    return list(filter(None, lines))


def _dependency_tables(file: File | None) -> object:
    try:
        document = tomllib.loads(file.content.decode("utf-8-sig")) if file else {}
    except ValueError:
        return file
    tables: list[object] = []
    for name in _DEPENDENCY_TABLES:
        table: object = document
        for key in name.split("."):
            table = table.get(key) if isinstance(table, dict) else None
        tables.append(table or None)
    return tables
