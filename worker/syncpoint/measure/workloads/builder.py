"""Builds the timed call from a request's benchmark."""

import random
import sys
from collections.abc import Callable

import torch

from syncpoint.measure.reporter import Reporter
from syncpoint.measure.workloads import models, snippet, suite
from syncpoint.measure.workloads.base import Workload
from syncpoint.protocol.requests import Benchmark, NamedModel, Script, Snippet, SuiteFunction

Build = Callable[[Benchmark, torch.device, Reporter], Workload]


def start_device(benchmark: Benchmark) -> torch.device:
    if benchmark.device == "cuda":
        torch.cuda.synchronize()
    return torch.device(benchmark.device)


def seed(number: int) -> None:
    random.seed(number)
    torch.manual_seed(number)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(number)


def build(benchmark: Benchmark, device: torch.device, reporter: Reporter) -> Workload:
    seed(benchmark.seed)
    reporter.phase("setup")
    match code := benchmark.code:
        case Snippet():
            return snippet.build(code.setup, code.stmt, benchmark.params, device, reporter)
        case NamedModel():
            return models.build(code, benchmark.params, device)
        case SuiteFunction():
            return suite.build(code, benchmark.params, device)
        case Script():
            raise TypeError("A script runs on its own thread: see syncpoint.measure.script.")
