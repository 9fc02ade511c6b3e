"""The worker processes of `syncpoint up`."""

import logging
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from syncpoint.runner import privileges
from syncpoint.runner.devices import visible_gpus
from syncpoint.settings import Settings

_log = logging.getLogger(__name__)

_RESTART_SECONDS = 5
_STOP_SECONDS = 20
# A worker's exit status when its operator must mend something; a restart would fail the same way.
_CANNOT_START = 2


@contextmanager
def running_workers(settings: Settings, cpu: bool, python: Path | None) -> Iterator[None]:
    privileges.hide_this_process()
    gpus = [] if cpu else visible_gpus()
    choices = [["--gpu", str(index)] for index in range(len(gpus))] or [["--cpu"]]
    if not gpus and not cpu:
        _log.info("No GPU found, so jobs will be measured on the CPU")
    command = [sys.executable, "-P", "-m", "syncpoint.cli", "worker", "--stop-with-stdin"]
    command += ["--python", str(python)] if python else []
    stopping = threading.Event()
    keepers = [
        threading.Thread(
            target=_keep_running, args=[[*command, "--data", str(settings.data_dir), *choice], stopping]
        )
        for choice in choices
    ]
    for keeper in keepers:
        keeper.start()
    try:
        yield
    finally:
        stopping.set()
        for keeper in keepers:
            keeper.join()


def _keep_running(command: list[str], stopping: threading.Event) -> None:
    while not stopping.is_set():
        # The worker stops when this pipe closes, which also happens if we are killed.
        with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as worker:
            while worker.poll() is None and not stopping.wait(0.5):
                pass
            try:
                worker.communicate(timeout=_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                worker.kill()
        if worker.returncode == _CANNOT_START:
            _log.error("A worker could not start, for the reason above")
            return
        if not stopping.is_set():
            _log.warning("A worker ended with status %s; starting another", worker.returncode)
            stopping.wait(_RESTART_SECONDS)
