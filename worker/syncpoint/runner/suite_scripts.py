"""Makes the sides of the scripts that a suite lists, and finds each one's baseline.

Both sides always get the same arguments. Other arguments do other work, and a smaller batch must not hide
slower code. So a command that the base does not list is tried in the base as it is.
"""

import dataclasses
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from syncpoint.contract.benchmark import Case, SuiteBenchmark
from syncpoint.contract.fields import canonical_json
from syncpoint.contract.script import Script
from syncpoint.contract.suite import SuiteScript
from syncpoint.protocol.failures import Failure
from syncpoint.runner.discovery import benchmark_of, with_suites_settings
from syncpoint.runner.job_context import JobContext, Side, SuiteTree


class Pair(NamedTuple):
    """A suite's combination, and what it is compared with."""

    candidate: Side
    baseline: Side | None = None
    # Whether the base does not list the baseline's command, and so may be unable to run it.
    is_borrowed: bool = False
    # The other command that the base lists for this script.
    replaces: str | None = None


def pair(head: SuiteTree, base: SuiteTree | None) -> tuple[list[Pair], list[Side]]:
    """Returns each combination with its baseline, and those that only the base has.

    It reads the trees, so it comes before any benchmark can have changed them.
    """
    candidates = list(_sides(head))
    if not base:
        return [Pair(side) for side in candidates], []
    unmatched = [side for side in _sides(base) if not side.failure]
    same = _match(candidates, unmatched, _SAME_WORK, {})
    changed = _match(candidates, unmatched, _SAME_SCRIPT, same)
    pairs = []
    for position, side in enumerate(candidates):
        if position in same:
            pairs.append(Pair(side, same[position]))
        else:
            former = changed.get(position)
            borrowed = _borrowed(side, base, former)
            replaces = _command(former) if former else None
            pairs.append(Pair(side, borrowed, bool(borrowed), replaces))
    return pairs, unmatched


def tried(job: JobContext, found: Pair) -> Pair:
    """Drops a borrowed baseline that does not run, as when the change adds the option that it is given."""
    if not (found.baseline and found.is_borrowed):
        return found
    label = f"{found.candidate.label}, trying it in the base"
    job.pool.keep_only(found.baseline.runtime)
    result = job.measure(found.baseline, label, is_compared=True).result
    has_run = not result.error and result.script and result.script.ending == "stopped"
    return found if has_run else found._replace(baseline=None)


def _sides(tree: SuiteTree) -> Iterator[Side]:
    for listed in tree.suite.scripts:
        file = _file_of(listed, tree)
        benchmark = SuiteBenchmark.of_script(listed, file or listed.program)
        benchmark, failure = with_suites_settings(benchmark, tree.suite), None
        if listed.file and not (tree.root / benchmark.file).is_file():
            failure = Failure("invalid", f"The uploaded tree has no file {benchmark.file}.")
        for params in benchmark.combinations():
            yield Side(Case(benchmark, params), tree, failure)


def _file_of(listed: SuiteScript, tree: SuiteTree) -> str | None:
    """Returns its path from the tree's root, or None for a module that is not in the tree."""
    suite = tree.suite
    if not listed.module:
        return listed.path_from_root(suite.working_directory)
    paths = (
        posixpath.normpath(f"{root}/{listed.module.replace('.', '/')}{ending}")
        for root in (suite.working_directory, *suite.import_roots)
        for ending in ("/__main__.py", ".py")
    )
    return next((path for path in paths if (tree.root / path).is_file()), None)


def _script(side: Side) -> Script:
    assert side.case.benchmark.script
    return side.case.benchmark.script


def _command(side: Side) -> str:
    return _script(side).command(side.case.params)


def _name(side: Side) -> str:
    return side.case.benchmark.name


_Key = Callable[[Side], object]
# Unchanged, renamed, or moved to another file.
_SAME_WORK: tuple[_Key, ...] = (
    lambda side: (_name(side), _command(side), side.case.params),
    lambda side: (_name(side), _command(side)),
    _command,
    lambda side: (_name(side), _script(side).arguments(side.case.params)),
)
_SAME_SCRIPT: tuple[_Key, ...] = (
    lambda side: (_name(side), side.case.params),
    lambda side: (benchmark_of(side).file, side.case.params),
    _name,
    lambda side: benchmark_of(side).file,
)


def _match(
    candidates: list[Side], unmatched: list[Side], keys: tuple[_Key, ...], taken: dict[int, Side]
) -> dict[int, Side]:
    """Takes baselines out of `unmatched`, by the first key that fits. Returns them by position."""
    matches: dict[int, Side] = {}
    for key in keys:
        by_key = defaultdict[str, list[Side]](list)
        for side in unmatched:
            by_key[canonical_json(key(side))].append(side)
        for position, side in enumerate(candidates):
            is_free = position not in taken and position not in matches
            if is_free and (fitting := by_key[canonical_json(key(side))]):
                matches[position] = fitting.pop(0)
        used = set(map(id, matches.values()))
        unmatched[:] = [side for side in unmatched if id(side) not in used]
    return matches


def _borrowed(side: Side, base: SuiteTree, former: Side | None) -> Side | None:
    """Returns the base's code with the candidate's arguments, if it has the script and its step is known."""
    own, script = benchmark_of(side), _script(side)
    if former:
        benchmark = benchmark_of(former).model_copy(
            update={"script": _script(former).model_copy(update={"args": script.args})}
        )
        return dataclasses.replace(former, case=Case(benchmark, side.case.params))
    if not (base.root / own.file).is_file() or (script.step and _step_may_have_moved(side, base)):
        return None
    assert side.tree
    # The suite's variables are each tree's own, and the script's are not listed in the base.
    env = base.suite.env | dict(own.env.items() - side.tree.suite.env.items())
    return Side(Case(own.model_copy(update={"env": env}), side.case.params), base)


def _step_may_have_moved(side: Side, base: SuiteTree) -> bool:
    """A line's number in the new code says nothing about a file that differs in the base."""
    assert side.tree
    for path in side.tree.suite.step_files(_script(side), benchmark_of(side).file):
        if (new := side.tree.root / path).is_file():
            return not (old := base.root / path).is_file() or old.read_bytes() != new.read_bytes()
    return True
