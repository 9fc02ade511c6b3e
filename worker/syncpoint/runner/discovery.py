"""Unpacks a suite's trees, finds the benchmarks in them, and pairs each with its base."""

import contextlib
import itertools
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from syncpoint.contract.fields import canonical_json
from syncpoint.contract.job import SuiteCase
from syncpoint.contract.name_filter import NameFilter
from syncpoint.contract.parsing import field_error
from syncpoint.contract.spec import MAX_COMBINATIONS, BenchmarkSpec, Case, SuiteBenchmark
from syncpoint.contract.suite import Suite
from syncpoint.measure.checkout import is_benchmark_file, python_files
from syncpoint.report.units import case_label, joined
from syncpoint.runner.bench import Bench, Side, Unpacked
from syncpoint.runner.deaths import Failure
from syncpoint.runner.observer import SuiteKeeper
from syncpoint.runner.output import OutputBuffer, storable

_LONGEST_NAME = 200


class SuiteError(Exception):
    """The job has nothing that it could run."""


def plan(bench: Bench, suite: Suite, keeper: SuiteKeeper, folder: Path) -> list[tuple[Side, Side | None]]:
    """Each candidate, and its baseline if it has one."""
    bench.say("Unpacking the sources")
    # Names of one length, so that the two sides' processes differ in as little as can be.
    trees = [Unpacked(folder / name, suite) for name in (("head", "base") if suite.base else ("head",))]
    for tree, source_id in zip(trees, (suite.source, suite.base), strict=False):
        keeper.tree(str(source_id)).unpack(tree.root)
    for path in suite.paths:
        if not (trees[0].root / path.partition("::")[0]).exists():
            raise SuiteError(f"{path} is not in the uploaded tree. Does it exist, and does git ignore it?")

    started = time.monotonic()
    candidates, *others = _find(bench, trees)
    bench.seconds_left -= time.monotonic() - started
    if len(candidates) > MAX_COMBINATIONS:
        raise SuiteError(
            f"{len(candidates):,} combinations are more than the limit of {MAX_COMBINATIONS:,} a job."
        )
    baselines = others[0] if others else []
    pairs = _paired(candidates, baselines)
    broken_files = {_benchmark(side).file for side in candidates if side.failure}
    matched = {id(baseline) for _, baseline in pairs}
    removed = [
        side
        for side in baselines
        if id(side) not in matched and not side.failure and _benchmark(side).file not in broken_files
    ]
    new = [side for side, baseline in pairs if suite.base and not baseline and not side.failure]
    listed = {"found": candidates, "new": new, "removed": removed}
    keeper.discovered(
        {
            kind: [SuiteCase.of(_benchmark(side), side.case.params) for side in sides]
            for kind, sides in listed.items()
        }
    )
    if not candidates:
        chosen = f" that matches {suite.filter!r}" if suite.filter else ""
        raise SuiteError(
            f"There is no benchmark{chosen} in {joined(suite.paths, 'or')}. A benchmark is a function with "
            "@benchmark, in a file named bench_*.py or *_bench.py."
        )
    return pairs


def _benchmark(side: Side) -> SuiteBenchmark:
    assert isinstance(side.case.benchmark, SuiteBenchmark)
    return side.case.benchmark


def _files(tree: Unpacked) -> dict[str, set[str]]:
    """Each with the names that were asked for in it. An empty name stands for all."""
    files: dict[str, set[str]] = {}
    for path, _, name in (given.partition("::") for given in tree.suite.paths):
        target = tree.root / path
        within = [file for file in python_files(target) if is_benchmark_file(file.name)]
        for file in [target] if target.is_file() else within:
            files.setdefault(str(file.relative_to(tree.root)), set()).add(name)
    return files


def _find(bench: Bench, trees: Sequence[Unpacked]) -> list[list[Side]]:
    """Each file is imported in a process of its own, so that a broken one costs no other its results."""
    found: list[list[Side]] = [[] for _ in trees]
    root = bench.launchers.ready(trees[0].suite.env, bench.observer.check)
    with root.branch(bench.observer.check) as second:
        for files in itertools.zip_longest(*(_files(tree).items() for tree in trees)):
            bench.say(f"Looking for benchmarks in {storable(next(file for file in files if file)[0])}")
            with contextlib.ExitStack() as running:
                started = []
                for tree, launcher, sides, file in zip(trees, (root, second), found, files, strict=False):
                    if file:
                        printed, request = OutputBuffer(), {"task": "find", "file": file[0]}
                        process = running.enter_context(bench.process(launcher, request, tree, printed.add))
                        started.append((process, printed, tree, sides, file))
                for process, printed, tree, sides, (name, wanted) in started:
                    outcome = process.finish()
                    if outcome.failure:
                        bench.observer.output(printed.text())
                        sides.append(_broken(tree, name, outcome.failure))
                    else:
                        sides += _sides(tree, name, wanted, outcome.observations["found"])
    return found


def _sides(tree: Unpacked, file: str, wanted: set[str], found: list[dict[str, Any]]) -> list[Side]:
    suite, benchmarks = tree.suite, []
    for settings in found:
        try:
            benchmarks.append(_with_suites_settings(SuiteBenchmark(**settings, file=file), suite))
        except ValidationError as error:
            problem = field_error(error.errors()[0], BenchmarkSpec)
            where = f"In the @benchmark of {settings['function']}() ({file}:{settings['line']})"
            message = f"{where}, {problem.field}: {problem.message.rstrip('.?')}."
            return [_broken(tree, file, Failure("invalid", message))]
    names = Counter(benchmark.name for benchmark in benchmarks)
    if twice := [name for name, uses in names.items() if uses > 1]:
        message = f"Two benchmarks in {file} are named {twice[0]!r}, and would share one history."
        return [_broken(tree, file, Failure("invalid", message))]
    name_filter = NameFilter(suite.filter or "")
    return [
        Side(Case(benchmark, params), tree)
        for benchmark in benchmarks
        if wanted & {"", benchmark.name, benchmark.function}
        for params in benchmark.combinations()
        if name_filter.matches(f"{file}::{case_label(benchmark.name, params)}")
        and (suite.params is None or canonical_json(suite.params) == canonical_json(params))
    ]


def _with_suites_settings(benchmark: SuiteBenchmark, suite: Suite) -> SuiteBenchmark:
    return benchmark.model_copy(
        update={
            "thresholds": benchmark.thresholds.over(suite.thresholds),
            "allow_stalls": [*benchmark.allow_stalls, *suite.allow_stalls],
            "env": suite.env | benchmark.env,
            "budget": benchmark.budget or suite.budget,
            "compare_budget": benchmark.compare_budget or suite.compare_budget,
        }
    )


def _broken(tree: Unpacked, file: str, failure: Failure) -> Side:
    """Stands for whatever benchmarks the file has."""
    file = storable(file)
    name = "".join(filter(str.isprintable, file))[-_LONGEST_NAME:]
    return Side(Case(SuiteBenchmark(name=name, file=file, function="", line=1), {}), tree, failure)


def _paired(candidates: list[Side], baselines: list[Side]) -> list[tuple[Side, Side | None]]:
    def key(side: Side) -> tuple[str, str, str]:
        return _benchmark(side).file, _benchmark(side).name, canonical_json(side.case.params)

    by_key = {key(side): side for side in baselines}
    broken = {_benchmark(side).file: side for side in baselines if side.failure}
    # A benchmark that moved to another file is still compared, if its name leaves no doubt.
    here = set(map(key, candidates))
    gone, come = (Counter(one[1:] for one in keys) for keys in (by_key.keys() - here, here - by_key.keys()))
    moved = {one[1:]: by_key[one] for one in by_key.keys() - here if gone[one[1:]] == come[one[1:]] == 1}
    return [
        (side, by_key.get(key(side)) or broken.get(_benchmark(side).file) or moved.get(key(side)[1:]))
        for side in candidates
    ]
