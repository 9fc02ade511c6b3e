"""Runs one measuring process, from the fork to its exit."""

import contextlib
import faulthandler
import os
import resource
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

from syncpoint.measure import descendants, failure, preloading
from syncpoint.measure.reporter import Reporter
from syncpoint.measure.script.running import RunningScript
from syncpoint.measure.tasks import (
    check_outputs,
    discover,
    interleave,
    interleave_script,
    measure,
    measure_script,
    peaks,
    rerun,
    trial,
)
from syncpoint.measure.workloads.checkout import Checkout
from syncpoint.protocol import codec, requests
from syncpoint.protocol.messages import Finished
from syncpoint.python_versions import assert_never


def main(files: requests.ChildFiles) -> NoReturn:
    with _exiting():
        _detach(files)
        sys.stderr.buffer.write(preloading.printed)
        with os.fdopen(files.request, "rb") as file:
            request = codec.loads(requests.Request, file.read())
        reporter = Reporter.on_descriptor(files.messages)
        checkout = Checkout(request.tree) if request.tree else None
        with _reporting_failure(reporter, checkout):
            _enter_directory(request)
            match task := request.task:
                case requests.Measure(benchmark) | requests.Interleave(benchmark) if isinstance(
                    benchmark.code, requests.Script
                ):
                    script = RunningScript(benchmark, benchmark.code, request.tree)
                    arguments = (task, reporter, script, files.commands)
                    threading.Thread(target=_drive, args=arguments, name="syncpoint", daemon=True).start()
                    script.serve()
            _run(request, reporter, files.commands)
    raise AssertionError


@contextlib.contextmanager
def _exiting() -> Iterator[None]:
    try:
        yield
        for stream in (sys.stdout, sys.stderr):
            # The benchmark may have closed or replaced it.
            with contextlib.suppress(Exception):
                stream.flush()
    except BaseException:
        traceback.print_exc()
    finally:
        # Never return into the fork server's loop, nor wait for the benchmark's threads.
        os._exit(0)


@contextlib.contextmanager
def _reporting_failure(reporter: Reporter, checkout: Checkout | None) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        reporter.send(Finished(failure.describe(error, checkout)))
    else:
        reporter.send(Finished(failure=None))


def _drive(
    task: requests.Measure | requests.Interleave, reporter: Reporter, script: RunningScript, commands: int
) -> None:
    """Runs a task beside its script, which has the main thread."""
    with _exiting(), _reporting_failure(reporter, script.files):
        if isinstance(task, requests.Measure):
            measure_script.run(task, reporter, script, commands)
        elif isinstance(task, requests.Trial):
            trial.run_script(task, reporter, script, os.fdopen(commands, "rb"))
        else:
            interleave_script.run(task, reporter, script, os.fdopen(commands, "rb"))


def _detach(files: requests.ChildFiles) -> None:
    os.setsid()
    descendants.die_with_parent()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # If the host runs out of memory, the kernel should pick this process, not the service.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    os.dup2(files.output, 1)
    os.dup2(files.output, 2)
    os.close(files.output)
    for descriptor in (files.messages, files.commands):
        os.set_inheritable(descriptor, False)
    # These let the worker name the line of a crash, or of a loop that outlasts the timeout.
    faulthandler.enable(files.stack)
    faulthandler.register(signal.SIGUSR1, files.stack)


def _enter_directory(request: requests.Request) -> None:
    # A base commit may be older than its suite's working directory.
    Path(request.directory).mkdir(parents=True, exist_ok=True)
    os.chdir(request.directory)
    if request.extensions:
        os.environ["TORCH_EXTENSIONS_DIR"] = request.extensions


def _run(request: requests.Request, reporter: Reporter, commands: int) -> None:
    if not request.tree:
        sys.path.insert(0, request.directory)
    sys.argv = ["benchmark"]
    match task := request.task:
        case requests.Measure():
            measure.run(task, reporter, request.tree.root if request.tree else request.directory)
        case requests.Trial():
            trial.run(task, reporter, os.fdopen(commands, "rb"))
        case requests.Interleave():
            interleave.run(task, reporter, os.fdopen(commands, "rb"))
        case requests.Discover():
            reporter.phase("setup")
            reporter.send(discover.run(task))
        case requests.CheckOutputs():
            reporter.send(check_outputs.run(task))
        case requests.Rerun():
            rerun.run(task, reporter)
        case requests.MeasurePeaks():
            reporter.send(peaks.run())
        case _:
            assert_never(task)
