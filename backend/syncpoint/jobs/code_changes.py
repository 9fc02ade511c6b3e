"""How the code of two runs differs, as a unified diff."""

import difflib
from collections.abc import Iterable, Mapping
from functools import lru_cache

from syncpoint.contract.benchmark import BenchmarkSpec
from syncpoint.contract.suite import Suite
from syncpoint.jobs.stored_comparisons import StoredResult
from syncpoint.store import sources
from syncpoint.store.database import Database, NotFoundError

_MOST_LINES, _MOST_FILES = 400, 60
# Comparing lines can take the square of their number.
_LARGEST_FILE_BYTES = 300_000
_CODE_SUFFIXES = (".py", ".cu", ".cuh", ".cpp", ".h")


def are_stored(old: StoredResult, new: StoredResult) -> bool:
    """Says no if either ran a script by its path, of which a job holds only the name."""
    return not any(side.case.benchmark.runs_unstored_code for side in (old, new))


def between(database: Database, old: StoredResult, new: StoredResult) -> str:
    before, after = (side.job.spec.get("suite") for side in (old, new))
    if isinstance(before, dict) and isinstance(after, dict):
        code = of_trees(database, str(before["source"]), str(after["source"]))
        return "\n".join(filter(None, [_of_data(old, new), code]))
    if not are_stored(old, new):
        return "The script's files are not stored, so their differences cannot be shown."
    was, now = (_texts(side.case.benchmark) for side in (old, new))
    return _diff((name, was.get(name, ""), now.get(name, "")) for name in was | now)


def _of_data(*sides: StoredResult) -> str:
    was, now = (Suite.model_validate(side.job.spec["suite"]).data for side in sides)
    changed = sorted({path for path, _ in was.items() ^ now.items()})
    return "\n".join(f"The data file {path} differs." for path in changed[:_MOST_LINES])


def _texts(benchmark: BenchmarkSpec) -> dict[str, str]:
    if script := benchmark.script:
        return {script.program: script.code or "", "step": script.step or ""}
    return {"setup": benchmark.setup, "stmt": benchmark.stmt or ""}


def of_trees(database: Database, old_id: str, new_id: str) -> str:
    try:
        return _of_trees(database, old_id, new_id)
    except NotFoundError:
        return "The sources have expired or were never uploaded, so their differences cannot be shown."


# A page that waits for a job asks again and again, and a tree never changes.
@lru_cache(maxsize=16)
def _of_trees(database: Database, old_id: str, new_id: str) -> str:
    old, new = (sources.listing(database, source_id).entries for source_id in (old_id, new_id))
    changed = sorted({path for path, _ in old.items() ^ new.items() if path.endswith(_CODE_SUFFIXES)})
    shown = changed[:_MOST_FILES]
    was, now = (
        _texts_in(database, source_id, {path: entries[path].size for path in shown if path in entries})
        for source_id, entries in ((old_id, old), (new_id, new))
    )
    return _diff(((path, was.get(path, ""), now.get(path, "")) for path in shown), shown != changed)


def _texts_in(database: Database, source_id: str, sizes: Mapping[str, int]) -> dict[str, str]:
    texts = {path: f"({size:,} bytes, too large to show)" for path, size in sizes.items()}
    if small := {path for path, size in sizes.items() if size <= _LARGEST_FILE_BYTES}:
        for path, file in sources.read(database, source_id, small).items():
            texts[path] = file.content.decode("utf-8-sig", "replace")
    return texts


def _diff(files: Iterable[tuple[str, str, str]], has_more: bool = False) -> str:
    lines: list[str] = []
    for name, before, after in files:
        lines += difflib.unified_diff(before.splitlines(), after.splitlines(), name, name, lineterm="")
        if len(lines) > _MOST_LINES:
            break
    return "\n".join([*lines[:_MOST_LINES], "… and more"] if has_more or len(lines) > _MOST_LINES else lines)
