"""Puts the working tree's benchmarks into the tree of an older commit, and leaves its code alone."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from syncpoint.measure.workloads.checkout import is_benchmark_file
from syncpoint.sources.archive import Tree

# Such a folder holds nothing that is itself measured, so its helpers and inputs are today's too.
_BENCHMARK_FOLDER = re.compile(r"(.*[_.-])?(bench|benches|benchmarks?|perf|tests?)([_.-].*)?", re.IGNORECASE)
_PYTEST_FILE = re.compile(r"(test_.*|.*_test|conftest)\.py")


def put_into(old: Tree, today: Tree, paths: Sequence[str], working_directory: str) -> Tree:
    """Takes a suite's `paths`, which are relative to the root."""
    named = [PurePosixPath(path.partition("::")[0]) for path in paths]

    def folder_of(path: PurePosixPath) -> PurePosixPath | None:
        inner = (
            up for up in reversed((path, *path.parents)) if PurePosixPath(working_directory) in up.parents
        )
        return next(
            (up for up in inner if _BENCHMARK_FOLDER.fullmatch(up.name) and str(up) not in today.files), None
        )

    searched = [folder_of(path) or path for path in named]

    def is_todays(name: str) -> bool:
        file = PurePosixPath(name)
        if not any(map(file.is_relative_to, searched)):
            return False
        is_a_benchmark = file in named or is_benchmark_file(file.name) or _PYTEST_FILE.fullmatch(file.name)
        return bool(is_a_benchmark or folder_of(file.parent))

    kept = {name: file for name, file in old.files.items() if not is_todays(name)}
    return Tree((kept | {name: file for name, file in today.files.items() if is_todays(name)}).items())
