"""Builds the timed call from a request's benchmark."""

import random
import sys

import torch

from syncpoint.measure.reporter import Reporter
from syncpoint.measure.workloads import models, pytest_tests, snippet, suite
from syncpoint.measure.workloads.base import Use, Workload
from syncpoint.protocol.requests import Benchmark, NamedModel, Script, Snippet, SuiteFunction


def start_device(benchmark: Benchmark) -> torch.device:
    if benchmark.device == "cuda":
        torch.cuda.synchronize()
    return torch.device(benchmark.device)


def seed(number: int) -> None:
    random.seed(number)
    torch.manual_seed(number)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(number)


def run_with(benchmark: Benchmark, device: torch.device, reporter: Reporter, use: Use) -> None:
    """Runs the set-up, and then `use`. A pytest test's set-up is in force only during such a callback."""
    if isinstance(code := benchmark.code, SuiteFunction) and code.is_a_test:
        _begin(benchmark, reporter)
        pytest_tests.require_pytest(code.file)
        from syncpoint.measure.workloads.pytest_tests import session

        session.run_around(code, reporter, use)
    else:
        use(build(benchmark, device, reporter))


def _begin(benchmark: Benchmark, reporter: Reporter) -> None:
    seed(benchmark.seed)
    reporter.phase("setup")


def build(benchmark: Benchmark, device: torch.device, reporter: Reporter) -> Workload:
    _begin(benchmark, reporter)
    match code := benchmark.code:
        case Snippet():
            return snippet.build(code.setup, code.stmt, benchmark.params, device, reporter)
        case NamedModel():
            return models.build(code, benchmark.params, device)
        case SuiteFunction():
            return suite.build(code, benchmark.params, device)
        case Script():
            raise TypeError("A script runs on its own thread: see syncpoint.measure.script.")
