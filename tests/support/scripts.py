"""Runs scripts on the CPU through a real executor, whose fork server all the tests of a module share."""

import functools
import multiprocessing
import textwrap
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import pytest

from syncpoint.contract.parsing import validate_job
from syncpoint.contract.result import Result
from syncpoint.runner.executor import Executor
from syncpoint.runner.gpu import usable_device
from syncpoint.runner.observer import Observer
from tests.support.measuring_python import MEASURING_PYTHON

# `spend(seconds)` advances the measuring process's clock and returns at once, so figures are exact under any
# load. Nothing else takes any time. `linger` also gives the sampler time to see where it was called from.
CLOCK = """\
import threading, time
from syncpoint.measure.timers import clock
now = clock.nanoseconds()
def read():
    global now
    if threading.current_thread() is threading.main_thread():
        now += 1
    return now
clock.nanoseconds = read
def spend(seconds):
    global now
    now += round(seconds * 1e9)
def linger(seconds):
    for _ in range(40):
        spend(seconds / 40)
        time.sleep(0.005)
"""
PARTS = """\
import torch
from timing import spend

class Slow(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x.clone()
    @staticmethod
    def backward(context, gradient):
        spend(0.004)
        return gradient

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 2)
    def forward(self, x):
        spend(0.002)
        return Slow.apply(self.layer(x)).sum()

class Descent(torch.optim.Optimizer):
    def __init__(self, model):
        # Not through Optimizer.__init__, which imports the compiler for seconds.
        self.__setstate__({"defaults": {}, "state": {}, "param_groups": [{"params": [*model.parameters()]}]})
    def step(self, closure=None):
        if closure:
            closure()
        spend(0.001)

class Rows(torch.utils.data.Dataset):
    def __init__(self, rows=10**6, seconds=0.003):
        self.rows, self.seconds = rows, seconds
    def __len__(self):
        return self.rows
    def __getitem__(self, row):
        spend(self.seconds)
        return torch.ones(2)
"""
# Takes two lines, so a script's own first line is 3.
HEADING = """\
import itertools, sys, time, torch; from torch.utils.data import DataLoader
from parts import *; from timing import linger; x, model = torch.ones(2), Net(); optimizer = Descent(model)
"""
# A heading of the same length, for a script that keeps the real clock.
REAL_TIME = "import itertools, time, torch\nfrom torch.utils.data import DataLoader\n"


class Ran(NamedTuple):
    result: Result
    output: str

    @property
    def report(self):
        return self.result.script

    def mean(self, metric):
        return self.result.metrics[metric].median


@pytest.fixture(scope="module")
def script_executor(tmp_path_factory):
    """In a process of its own, since an executor ends every child of its process, such as our servers."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        folder = tmp_path_factory.mktemp("scripts")
        yield lambda job: process.submit(_run, folder, job).result()


@functools.cache
def _executor(folder):
    return Executor(usable_device(None, cpu=True), folder, MEASURING_PYTHON)


def _run(folder, job):
    results, output = [], []
    observer = Observer(lambda: None, lambda *found: results.append(found[2]), output=output.append)
    _executor(folder).run(validate_job(job), observer)
    return Ran(results[0], "".join(output))


@pytest.fixture
def run_script(script_executor, tmp_path):
    def run(code, heading=HEADING, files=None, timeout=120, benchmark=None, **script):
        given = {
            "timing.py": CLOCK,
            "parts.py": PARTS,
            "train.py": heading + textwrap.dedent(code).lstrip("\n"),
        }
        for name, text in (given | (files or {})).items():
            (tmp_path / name).write_text(textwrap.dedent(text))
        script = {"file": str(tmp_path / "train.py"), "steps": 20} | script
        benchmark = {"name": "train", "script": script, "env": {"OMP_NUM_THREADS": "1"}} | (benchmark or {})
        return script_executor({"project": "p", "timeout": timeout, "benchmarks": [benchmark]})

    return run
