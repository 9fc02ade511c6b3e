"""Puts the working tree's benchmarks into the tree of an older commit, and leaves its code alone."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import PurePosixPath
from typing import TypeVar

from syncpoint.measure.workloads.checkout import is_benchmark_file
from syncpoint.measure.workloads.pytest_tests.search import TEST_FILES
from syncpoint.sources.archive import Tree

# Such a folder holds nothing that is itself measured, so its helpers and inputs are today's too.
_WORD = re.compile(r"bench|benches|benchmarks?|perf|tests?", re.IGNORECASE)
_BENCHMARK_FOLDER = re.compile(rf"(.*[_.-])?({_WORD.pattern})([_.-].*)?", re.IGNORECASE)
_PYTEST_FILES = (*TEST_FILES, "conftest.py")
# The versions of packages are part of what is measured, wherever they are listed.
REQUIREMENTS_FILE = re.compile(r".*(requirements|constraints)[^/]*(/[^/]*)?\.(txt|in)")

# A source tree, and its data files.
_Files = tuple[Tree, dict[str, str]]
_File = TypeVar("_File")


def put_into(
    old: _Files, today: _Files, paths: Sequence[str], working_directory: str, kept: Collection[str] = ()
) -> _Files:
    """Takes a suite's `paths`, and files that stay the commit's own. Both are relative to the root."""
    (old_tree, old_data), (todays_tree, todays_data) = old, today
    named = [PurePosixPath(path.partition("::")[0]) for path in paths]

    def folder_of(path: PurePosixPath) -> PurePosixPath | None:
        inner = (
            up for up in reversed((path, *path.parents)) if PurePosixPath(working_directory) in up.parents
        )
        found = [
            up for up in inner if _BENCHMARK_FOLDER.fullmatch(up.name) and str(up) not in todays_tree.files
        ]
        # In llm_bench/benchmarks, the first is the package that is measured.
        return min(found, key=lambda up: not _WORD.fullmatch(up.name), default=None)

    searched = [folder_of(path) or path for path in named]

    def is_todays(name: str) -> bool:
        file = PurePosixPath(name)
        if name in kept or REQUIREMENTS_FILE.fullmatch(name) or not any(map(file.is_relative_to, searched)):
            return False
        is_a_benchmark = file in named or is_benchmark_file(file.name) or any(map(file.match, _PYTEST_FILES))
        return bool(is_a_benchmark or folder_of(file.parent))

    def mixed(own: Mapping[str, _File], todays: Mapping[str, _File]) -> dict[str, _File]:
        code = {name: file for name, file in own.items() if not is_todays(name)}
        return code | {name: file for name, file in todays.items() if is_todays(name)}

    return Tree(mixed(old_tree.files, todays_tree.files).items()), mixed(old_data, todays_data)
