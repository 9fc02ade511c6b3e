"""Says so when a benchmark has failed for lack of a file that is on this machine, and was not uploaded."""

import json
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from syncpoint.ci.trees import with_folders
from syncpoint.contract.job import Job
from syncpoint.report.units import first_few
from syncpoint.sources.archive import Tree

# Every library has its own words for a missing file, so any text that could be a path is tried.
_QUOTED = re.compile(r"""(?<!\w)(['"`])(.+?)\1(?!\w)""")
_BARE = re.compile(r"""[^\s'"`:,;()\[\]]+""")
_ABSENT_ABSOLUTE = re.compile(r"""No such file or directory: ['"]?(/[^'"\s]+)""")


def explain(job: Job, root: Path, tree: Tree) -> None:
    """Adds to the job's errors, so that every report has the advice. `tree` is the upload of `root`."""
    suite = job.spec.get("suite")
    if job.status != "failed" or not isinstance(suite, dict):
        return
    folder, data = root / str(suite.get("working_directory", ".")), suite.get("data")
    uploaded = with_folders([*tree.files, *(data if isinstance(data, dict) else ())])
    for failed in filter(None, (job, *job.results, *(result.comparison for result in job.results))):
        if failed.error and (advice := _advice(failed.error, root, folder, uploaded)):
            failed.error = f"{failed.error.rstrip('.')}. {advice}"


def _advice(error: str, root: Path, folder: Path, uploaded: Collection[str]) -> str | None:
    if paths := list(dict.fromkeys(_left_behind(error, root, folder, uploaded))):
        setting = f"data = {json.dumps(paths, ensure_ascii=False)}"
        return (
            f"This machine has {first_few(paths)}, which was not uploaded, since it is ignored or excluded. "
            f"To upload it, add it to `data` in [tool.syncpoint], as in {setting}."
        )
    if (found := _ABSENT_ABSOLUTE.search(error)) and os.path.lexists(found[1]):
        return (
            f"This machine has {found[1]}, but an absolute path leads to the worker's own files. "
            "Open it by a path within the repository, and add that to `data` in [tool.syncpoint]."
        )
    return None


def _left_behind(error: str, root: Path, folder: Path, uploaded: Collection[str]) -> Iterator[str]:
    """Yields paths from `folder`, where the benchmark ran. A worker gives absolute ones from the root."""
    words = (word.rstrip(".") for word in _BARE.findall(error))
    names = [text for _, text in _QUOTED.findall(error)] + [word for word in words if {".", "/"} & set(word)]
    for name in (name for name in names if not name.startswith("/")):
        for file in (Path(os.path.normpath(start / name)) for start in (folder, root)):
            if file.is_relative_to(root) and os.path.lexists(file):
                # The second is where a link that was uploaded leads.
                real = Path(os.path.realpath(file))
                known = (one.relative_to(root).as_posix() for one in (file, real) if one.is_relative_to(root))
                if not any(path in uploaded for path in known):
                    yield os.path.relpath(file, folder)
                break
