"""Puts the working tree's benchmarks into the tree of an older commit, and leaves its code alone."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import TypeVar

from syncpoint.measure.workloads.checkout import is_benchmark_file
from syncpoint.sources.archive import Tree

# Such a folder holds nothing that is itself measured, so its helpers and inputs are today's too.
_BENCHMARK_FOLDER = re.compile(r"(.*[_.-])?(bench|benches|benchmarks?|perf|tests?)([_.-].*)?", re.IGNORECASE)
_PYTEST_FILE = re.compile(r"(test_.*|.*_test|conftest)\.py")

# A source tree, and its data files.
_Files = tuple[Tree, dict[str, str]]
_File = TypeVar("_File")


def put_into(old: _Files, today: _Files, paths: Sequence[str], working_directory: str) -> _Files:
    """Takes a suite's `paths`, which are relative to the root."""
    (old_tree, old_data), (todays_tree, todays_data) = old, today
    named = [PurePosixPath(path.partition("::")[0]) for path in paths]

    def folder_of(path: PurePosixPath) -> PurePosixPath | None:
        inner = (
            up for up in reversed((path, *path.parents)) if PurePosixPath(working_directory) in up.parents
        )
        return next(
            (up for up in inner if _BENCHMARK_FOLDER.fullmatch(up.name) and str(up) not in todays_tree.files),
            None,
        )

    searched = [folder_of(path) or path for path in named]

    def is_todays(name: str) -> bool:
        file = PurePosixPath(name)
        if not any(map(file.is_relative_to, searched)):
            return False
        is_a_benchmark = file in named or is_benchmark_file(file.name) or _PYTEST_FILE.fullmatch(file.name)
        return bool(is_a_benchmark or folder_of(file.parent))

    def mixed(own: Mapping[str, _File], todays: Mapping[str, _File]) -> dict[str, _File]:
        kept = {name: file for name, file in own.items() if not is_todays(name)}
        return kept | {name: file for name, file in todays.items() if is_todays(name)}

    return Tree(mixed(old_tree.files, todays_tree.files).items()), mixed(old_data, todays_data)
