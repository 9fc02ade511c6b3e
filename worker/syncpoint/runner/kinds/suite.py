"""Runs a repository's benchmarks and scripts, and compares each with its base if there is one."""

import contextlib
from collections import Counter
from pathlib import Path

from syncpoint.contract.benchmark import MAX_COMBINATIONS
from syncpoint.contract.fields import canonical_json
from syncpoint.contract.job import SuiteCase
from syncpoint.contract.name_filter import NameFilter
from syncpoint.contract.spec import JobSpec
from syncpoint.contract.suite import Suite
from syncpoint.measure.workloads.checkout import benchmark_files
from syncpoint.report.units import case_label, joined
from syncpoint.runner import data_files, discovery, suite_scripts
from syncpoint.runner.discovery import benchmark_of
from syncpoint.runner.environments.preparation import prepare
from syncpoint.runner.job_context import JobContext, JobError, Side, SuiteTree
from syncpoint.runner.kinds.benchmark import measure_one
from syncpoint.runner.kinds.comparison import compare_one
from syncpoint.runner.kinds.tuning import tune_one
from syncpoint.runner.observer import SuiteStore
from syncpoint.runner.suite_scripts import Pair
from syncpoint.runner.unmeasured_changes import UnmeasuredChanges

_WHAT_COUNTS = (
    "A benchmark is a function with @benchmark, in a file named bench_*.py or *_bench.py, "
    "or a pytest test that uses the benchmark fixture. "
    "A script belongs under scripts, and with only scripts, paths can be empty."
)


def run(job: JobContext, spec: JobSpec) -> None:
    with contextlib.ExitStack() as environments_in_use:
        _run(job, spec, environments_in_use)


def _run(job: JobContext, spec: JobSpec, environments_in_use: contextlib.ExitStack) -> None:
    suite, store, folder = spec.suite, job.store, job.folder
    if not (suite and store):
        raise JobError("A suite's sources are on a server. Run it with `syncpoint ci`.")
    job.say("Unpacking the sources")
    # The names have one length, so that the two sides' processes differ as little as possible.
    head, base = SuiteTree(folder / "head", suite), SuiteTree(folder / "base", suite.as_in_the_base())
    (source := store.tree(suite.source)).unpack(head.root)
    searches, changes = [(head, _files(head.root, suite.paths))], None
    if suite.base:
        (earlier := store.tree(suite.base)).unpack(base.root)
        changes = UnmeasuredChanges(earlier, source, [base.root, head.root])
        deleted = [file for file in _files(base.root, base.suite.paths) if not (head.root / file).exists()]
        searches.append((base, list(dict.fromkeys(_files(base.root, suite.paths) + deleted))))
    data_files.place(job, [tree for tree, _ in searches])
    scripts, former_scripts = suite_scripts.pair(head, base if suite.base else None)
    search = discovery.Search(searches)
    job.confinement.account.give(folder)
    runs_the_base = suite.base and (searches[-1][1] or any(pair.baseline for pair in scripts))
    prepare(job, head, base if runs_the_base else None, changes, environments_in_use)
    job.lock_gpu()
    candidates, *others = discovery.find(job, search)
    chosen, removed = _choose(head, base, candidates, others[0] if others else [])
    chosen += [pair for pair in scripts if _matches(pair.candidate, suite)]
    removed += [side for side in former_scripts if _matches(side, suite)]
    _check_count(suite, len(chosen))

    job.total = len(chosen)
    chosen = [suite_scripts.tried(job, pair) for pair in chosen]
    _report(store, suite, chosen, removed)
    for candidate, baseline, *_ in chosen:
        if baseline:
            compare_one(job, baseline, candidate)
        elif suite.tune:
            tune_one(job, candidate)
        else:
            measure_one(job, candidate)
    if changes and (paths := changes.after_the_run()):
        store.left_unmeasured(paths)
    if job.skipped == job.total:
        raise JobError("Every benchmark was skipped, so nothing was measured.")


def _choose(
    head: SuiteTree, base: SuiteTree, candidates: list[Side], baselines: list[Side]
) -> tuple[list[Pair], list[Side]]:
    """Returns each `@benchmark` to run with its baseline, and those that were removed."""
    suite = head.suite
    _check_each_path_has_one(suite.paths, candidates)
    pairs = _paired(candidates, baselines)
    former_paths = suite.paths + [path for path in base.suite.paths if not _files(head.root, [path])]
    return (
        [Pair(*pair) for pair in pairs if _is_chosen(pair[0], suite, suite.paths)],
        [side for side in _unmatched(baselines, pairs) if _is_chosen(side, suite, former_paths)],
    )


def _check_count(suite: Suite, combinations: int) -> None:
    if not combinations:
        raise JobError(
            f"No benchmark in {joined(suite.contents, 'or')} matches {suite.filter or suite.params!r}."
        )
    if combinations > MAX_COMBINATIONS:
        raise JobError(
            f"{combinations:,} combinations are more than the limit of {MAX_COMBINATIONS:,} a job."
        )


def _report(store: SuiteStore, suite: Suite, chosen: list[Pair], removed: list[Side]) -> None:
    def described(pair: Pair) -> SuiteCase:
        return SuiteCase.of(benchmark_of(pair.candidate), pair.candidate.case.params, pair.replaces)

    listed = {
        "found": chosen,
        "new": [pair for pair in chosen if suite.base and not (pair.baseline or pair.candidate.failure)],
        "removed": list(map(Pair, removed)),
    }
    store.discovered({kind: list(map(described, pairs)) for kind, pairs in listed.items()})


def _files(root: Path, paths: list[str]) -> list[str]:
    files: list[Path] = []
    for target in (root / path.partition("::")[0] for path in paths):
        files += [target] if target.is_file() else benchmark_files(target, root)
    return list(dict.fromkeys(str(file.relative_to(root)) for file in files))


def _is_under(side: Side, given: str) -> bool:
    (path, _, name), benchmark = given.partition("::"), benchmark_of(side)
    is_named = bool(side.failure) or name in ("", benchmark.name, benchmark.function)
    # As under pytest, a test's name chooses all its parameters, and a class's all its tests.
    is_named |= benchmark.is_a_test and benchmark.name.startswith((f"{name}[", f"{name}::"))
    return is_named and Path(benchmark.file).is_relative_to(path)


def _check_each_path_has_one(paths: list[str], sides: list[Side]) -> None:
    """A mistyped path would otherwise leave its benchmarks ungated, and the gate green."""
    for path in paths:
        if not any(_is_under(side, path) for side in sides):
            raise JobError(f"There is no benchmark in {path}. {_WHAT_COUNTS}")


def _is_chosen(side: Side, suite: Suite, paths: list[str]) -> bool:
    if not any(_is_under(side, path) for path in paths):
        return False
    if side.failure:
        return NameFilter(suite.filter or "").may_match(f"{benchmark_of(side).file}::")
    return _matches(side, suite)


def _matches(side: Side, suite: Suite) -> bool:
    benchmark, params = benchmark_of(side), side.case.params
    has_params = suite.params is None or canonical_json(suite.params) == canonical_json(params)
    command = f" {benchmark.script.command(params)}" if benchmark.script else ""
    text = f"{benchmark.file}::{case_label(benchmark.name, params)}{command}"
    return has_params and NameFilter(suite.filter or "").matches(text)


def _paired(candidates: list[Side], baselines: list[Side]) -> list[tuple[Side, Side | None]]:
    def key(side: Side) -> tuple[str, str, str]:
        return benchmark_of(side).file, benchmark_of(side).name, canonical_json(side.case.params)

    by_key = {key(side): side for side in baselines}
    broken = {benchmark_of(side).file: side for side in baselines if side.failure}
    # A benchmark that moved to another file is still compared, if its name is unambiguous.
    here = set(map(key, candidates))
    removed, added = (
        Counter(one[1:] for one in keys) for keys in (by_key.keys() - here, here - by_key.keys())
    )
    moved = {one[1:]: by_key[one] for one in by_key.keys() - here if removed[one[1:]] == added[one[1:]] == 1}
    return [
        (side, by_key.get(key(side)) or broken.get(benchmark_of(side).file) or moved.get(key(side)[1:]))
        for side in candidates
    ]


def _unmatched(baselines: list[Side], pairs: list[tuple[Side, Side | None]]) -> list[Side]:
    """Returns the baselines with no candidate, except from a broken file, whose benchmarks are unknown."""
    matched = {id(baseline) for _, baseline in pairs}
    broken = {benchmark_of(side).file for side in (*baselines, *(side for side, _ in pairs)) if side.failure}
    return [side for side in baselines if id(side) not in matched and benchmark_of(side).file not in broken]
