"""A worker's limits on installing and building, on a GPU that another job has locked."""

import dataclasses
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from syncpoint.contract.parsing import validate_job
from syncpoint.protocol.device import Device
from syncpoint.runner import gpu_lock
from syncpoint.runner.confinement import Confinement
from syncpoint.runner.executor import Executor
from syncpoint.runner.observer import Observer, StoppedError
from syncpoint.settings import EnvironmentSettings
from syncpoint.sources.archive import File, Tree


@pytest.fixture(scope="module")
def process():
    """An executor ends every child of its process, so it gets a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        yield pool


def last_words(folder, suite, settings):
    """Returns the job's error, or what it had printed when it began to wait for the GPU."""
    device, printed = Device("A GPU", "GPU-0"), []
    tree = Tree([("requirements.txt", File(b""))])
    spec = validate_job({"project": "team", "suite": suite | {"source": tree.describe().id}})
    defaults = EnvironmentSettings.from_environment()
    # `syncpoint measure` has none.
    environments = None if settings is None else dataclasses.replace(defaults, folder=folder, **settings)

    def stop_when_waiting(progress):
        if progress.message.startswith("Waiting for another job"):
            raise StoppedError

    observer = Observer(lambda: None, print, stop_when_waiting, printed.append)
    executor = Executor(device, confinement=Confinement(environments=environments), lock_folder=folder)
    with gpu_lock.exclusive(device, print, folder), closing(executor):
        try:
            return executor.run(spec, observer, SimpleNamespace(tree=lambda _: tree))[1]
        except StoppedError:
            return "".join(printed)


@pytest.mark.parametrize(
    ("suite", "settings", "words"),
    [
        (
            {"build": "echo $CUDA_VISIBLE_DEVICES", "requirements": "requirements.txt"},
            {},
            "new code\nGPU-0\n",
        ),
        ({"build": "sleep 600"}, {"seconds": 1}, "more than 1 s, which SYNCPOINT_BUILD_SECONDS sets"),
        (
            {"build": f"{sys.executable} -c 'import time; held = b\"x\" * 200_000_000; time.sleep(600)'"},
            {"memory_bytes": 100_000_000},
            "more than 100 MB of memory",
        ),
        ({"build": "yes"}, {}, "The new code could not be built: it printed more than 50 MB"),
        ({"requirements": "absent.txt"}, {}, "The new code has no file absent.txt"),
        ({"build": "exit 1"}, None, "`requirements` and `build` are for workers."),
        ({"build": "true"}, {"may_build": False}, "This worker's operator has turned off `build`"),
        ({"requirements": "requirements.txt"}, {"may_install": False}, "SYNCPOINT_ALLOW_REQUIREMENTS=no"),
    ],
)
def test_preparing_comes_before_the_lock_and_within_the_limits(process, tmp_path, suite, settings, words):
    assert words in process.submit(last_words, tmp_path, suite, settings).result()
