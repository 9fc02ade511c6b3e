"""Tunes on the CPU through a real executor, whose fork server all the tests of a module share."""

import contextlib
import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

import pytest

from syncpoint.contract.parsing import validate_job
from syncpoint.contract.tuning import CHANGES
from syncpoint.runner.executor import Executor
from syncpoint.runner.gpu import usable_device
from syncpoint.runner.observer import Observer
from tests.support.measuring_python import MEASURING_PYTHON
from tests.support.virtual_clock import VIRTUAL_CLOCK

# A call takes 10 ms: 4 less in inference mode, and 3 less in bfloat16. Its layout makes no difference.
FORWARD = {
    "setup": VIRTUAL_CLOCK
    + "model = torch.nn.Conv2d(3, 4, 3)\nx = torch.randn(2, 3, 8, 8)\n"
    + "def pause():\n"
    + "    saved = 4 * torch.is_inference_mode_enabled() + 3 * torch.is_autocast_enabled('cpu')\n"
    + "    sleep((10 - saved) / 1000)",
    "stmt": "pause()\ny = model(x)",
    "tune": True,
    "tune_without": ["compile"],
    "budget": 0.05,
}
# Its first trial is a gain, and the one that leaves out channels_last never ends.
STUCK_AFTER_A_GAIN = FORWARD | {
    "stmt": FORWARD["stmt"]
    + "\nif model.weight.is_contiguous() and torch.is_inference_mode_enabled():\n"
    + "    __import__('time').sleep(1000)",
    "tune_without": ["compile", "autocast"],
}


def only(*names):
    """Returns a `tune_without`."""
    return [name for name in CHANGES if name not in names]


@pytest.fixture(scope="module")
def tune(tmp_path_factory):
    """Returns the result. `patches` replace names in the worker's own code."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        folder = tmp_path_factory.mktemp("tuning")

        def run(benchmark, patches=None):
            job = {"project": "p", "benchmarks": [{"name": "b", "tune": True, "budget": 0.05} | benchmark]}
            return process.submit(_run, folder, job, patches or {}).result()

        yield run


@functools.cache
def _executor(folder):
    return Executor(usable_device(None, cpu=True), folder, MEASURING_PYTHON)


def _run(folder, job, patches):
    results = []
    with contextlib.ExitStack() as stack:
        for name, value in patches.items():
            stack.enter_context(mock.patch(name, value))
        _executor(folder).run(
            validate_job(job), Observer(lambda: None, lambda *found: results.append(found[2]))
        )
    return results[-1]
