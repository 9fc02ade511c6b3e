"""Puts a suite's data files into its trees, as links to the worker's cache."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from syncpoint.runner.job_context import JobContext, JobError, SuiteTree


def place(job: JobContext, trees: Sequence[SuiteTree]) -> None:
    """Comes after the trees are unpacked, and before any of their code runs."""
    assert job.store
    try:
        files = {
            f"{tree.root.name}/{path}": (tree.root / path, file_id)
            for tree in trees
            for path, file_id in tree.suite.data.items()
            if _is_free(tree.root, path)
        }
        if not files:
            return
        job.say("Preparing the data files")
        folder = job.store.data_folder({name: file_id for name, (_, file_id) in files.items()})
        for name, (link, _) in files.items():
            link.parent.mkdir(parents=True, exist_ok=True)
            # Not a hard link, whose content would change owner with the tree.
            link.symlink_to(folder / name)
    except OSError as error:
        raise JobError(f"The worker could not prepare the data files: {error}") from error


def _is_free(root: Path, path: str) -> bool:
    """The tree's own file or link stays, since it may be the very change that is to be measured."""
    above = (root / folder for folder in PurePosixPath(path).parents)
    return not (os.path.lexists(root / path) or any(one.is_symlink() or one.is_file() for one in above))
