"""Finds the benchmarks in a tree's files, by importing them."""

import contextlib
from collections import Counter
from collections.abc import Sequence

from pydantic import ValidationError

from syncpoint.contract.benchmark import BenchmarkSpec, Case, SuiteBenchmark
from syncpoint.contract.parsing import field_error
from syncpoint.contract.suite import Suite
from syncpoint.measure.workloads.checkout import Checkout
from syncpoint.protocol.failures import Failure
from syncpoint.protocol.messages import Discovered, FoundBenchmark
from syncpoint.protocol.requests import Discover, Preload
from syncpoint.protocol.text import storable
from syncpoint.runner.job_context import JobContext, Side, SuiteTree
from syncpoint.runner.process.child import ChildError
from syncpoint.runner.process.preloads import leading_imports

_LONGEST_NAME = 200


def benchmark_of(side: Side) -> SuiteBenchmark:
    assert isinstance(side.case.benchmark, SuiteBenchmark)
    return side.case.benchmark


class Search:
    """The files to import, in each tree that has them."""

    def __init__(self, files_by_tree: Sequence[tuple[SuiteTree, list[str]]]) -> None:
        """It reads the files, so it comes before any of the trees' code can have changed them."""
        self.trees = [tree for tree, _ in files_by_tree]
        self.trees_with: dict[str, list[SuiteTree]] = {}
        for tree, files in files_by_tree:
            for file in files:
                self.trees_with.setdefault(file, []).append(tree)
        self.preloads = {
            file: leading_imports([Checkout(tree.source) for tree in trees], file)
            for file, trees in self.trees_with.items()
        }


def find(job: JobContext, search: Search) -> list[list[Side]]:
    """Returns every combination in each tree's files.

    Each file is imported in a process of its own, so that a broken file does not affect the others.
    """
    found, preloads = list[Side](), search.preloads
    for file, trees in search.trees_with.items():
        job.say(f"Looking for benchmarks in {storable(file)}")
        with job.spending_time(), contextlib.ExitStack() as running:
            servers = job.servers([tree.runtime for tree in trees], preloads[file])
            # The trees import the file at the same time.
            children = [
                running.enter_context(job.child(server, Discover(tree.source, file), tree))
                for server, tree in zip(servers, trees, strict=True)
            ]
            for child, tree in zip(children, trees, strict=True):
                try:
                    found += _sides(tree, file, child.result(Discovered).benchmarks, preloads[file])
                except ChildError as error:
                    job.observer.output(child.printed.text())
                    found.append(_broken(tree, file, error.failure))
    return [[side for side in found if side.tree is tree] for tree in search.trees]


def _sides(tree: SuiteTree, file: str, found: list[FoundBenchmark], preload: Preload) -> list[Side]:
    benchmarks = []
    for function, line, settings in found:
        fields = {"name": function, **settings, "file": file, "function": function, "line": line}
        try:
            benchmarks.append(with_suites_settings(SuiteBenchmark.model_validate(fields), tree.suite))
        except ValidationError as error:
            problem = field_error(error.errors()[0], BenchmarkSpec)
            where = f"In the @benchmark of {function}() ({file}:{line})"
            message = f"{where}, {problem.field}: {problem.message.rstrip('.?')}."
            return [_broken(tree, file, Failure("invalid", message))]
    names = Counter(benchmark.name for benchmark in benchmarks)
    if twice := [name for name, uses in names.items() if uses > 1]:
        message = f"Two benchmarks in {file} are named {twice[0]!r}, and would share one history."
        return [_broken(tree, file, Failure("invalid", message))]
    return [
        Side(Case(one, params), tree, preload=preload) for one in benchmarks for params in one.combinations()
    ]


def with_suites_settings(benchmark: SuiteBenchmark, suite: Suite) -> SuiteBenchmark:
    return benchmark.model_copy(
        update={
            "thresholds": benchmark.thresholds.over(suite.thresholds),
            "allow_stalls": [*benchmark.allow_stalls, *suite.allow_stalls],
            "env": suite.env | benchmark.env,
            "budget": benchmark.budget or suite.budget,
            "compare_budget": benchmark.compare_budget or suite.compare_budget,
            **suite.model_dump(include={"tune", "tune_budget", "tune_without"}),
            **{
                name: getattr(suite, name)
                for name in ("rtol", "atol", "check_outputs")
                if getattr(benchmark, name) is None
            },
        }
    )


def _broken(tree: SuiteTree, file: str, failure: Failure) -> Side:
    """Returns one failed side in place of the file's benchmarks."""
    file = storable(file)
    name = "".join(filter(str.isprintable, file))[-_LONGEST_NAME:]
    return Side(Case(SuiteBenchmark(name=name, file=file, function="", line=1), {}), tree, failure)
