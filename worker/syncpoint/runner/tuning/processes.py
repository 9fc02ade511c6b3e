"""Starts the processes of trials, and times them in alternating loops.

A host's speed drifts by more than most changes gain, so a trial is timed beside the best so far. The
processes that were used last stay, paused, in case a later trial needs them.

Alternating flatters a CUDA graph. Once the GPU has switched to another process and back, an H100 or an H200
replays it with 0.33 µs less between kernels: 11% of ResNet-18 at batch 1. A user's process seldom gets that,
so a graph is also timed before any other process runs, and is never credited with less than that time.
"""

import contextlib
import dataclasses
import itertools
import math
import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from syncpoint.compare import ratios
from syncpoint.protocol import requests
from syncpoint.protocol.failures import Failure
from syncpoint.protocol.messages import Answer, Checked, Looped, SetUp, WarmedUp
from syncpoint.protocol.tuning import Check
from syncpoint.runner import interleaved_runs
from syncpoint.runner.job_context import JobContext, Side
from syncpoint.runner.process.child import Child, ChildError
from syncpoint.runner.process.server import ForkServer
from syncpoint.runner.tuning.editor import Editor
from syncpoint.tuning.search import Combination

Expected = TypeVar("Expected", bound=Answer)

_LOOP_SECONDS = 0.06
# A screening has this many loops a side, and up to this many while its error is above this. A confirmation's
# round may have twice as many, for half the error. More would use up the steps of a short script.
_FEWEST_LOOPS, _MOST_LOOPS, _SCREENING_ERROR = 4, 8, 0.015
_UNDISTURBED_LOOPS = 2


class TrialError(Exception):
    def __init__(self, changes: Combination, failure: Failure) -> None:
        self.changes, self.failure = changes, failure


class _OverdueError(Exception):
    pass


@dataclass
class Process:
    changes: Combination
    server: ForkServer
    child: Child
    closing: contextlib.ExitStack
    # A loop is a multiple of this many calls.
    round_calls: int
    warmed: WarmedUp | None = None
    warm_up_seconds: float = 0
    # A call with a CUDA graph, before any other process has run.
    undisturbed_seconds: float = 0

    def as_alone(self, times: Sequence[float]) -> list[float]:
        factor = max(1, self.undisturbed_seconds / statistics.median(times))
        return [one * factor for one in times]


class Processes:
    def __init__(self, job: JobContext, side: Side, servers: Sequence[ForkServer], editor: Editor) -> None:
        def check() -> None:
            job.observer.check()
            if time.monotonic() > self._deadline:
                raise _OverdueError

        self._job = dataclasses.replace(job, observer=job.observer._replace(check=check))
        self._side, self._servers, self._editor = side, servers, editor
        self._live: list[Process] = []
        self._deadline, self._allowed = math.inf, 0.0
        # Swapped at each start, so that what a process inherits cannot favour one side.
        self._turns = itertools.cycle(servers)

    @contextlib.contextmanager
    def within(self, seconds: float) -> Iterator[None]:
        """A process that is still at work after that long has hung."""
        self._deadline, self._allowed = time.monotonic() + seconds, seconds
        try:
            yield
        finally:
            self._deadline = math.inf

    def start(self, changes: Combination, check: Check | None) -> Process:
        used = [one.server for one in self._live]
        server = next(one for one in itertools.islice(self._turns, len(self._servers)) if one not in used)
        try:
            task = self._editor.task(changes, check)
        except SyntaxError as error:
            raise TrialError(
                changes, Failure("syntax", f"The code could not be rewritten: {error.msg}.")
            ) from None
        closing, side = contextlib.ExitStack(), self._side
        child = closing.enter_context(self._job.child(server, task, side.tree))
        self._live.append(
            process := Process(changes, server, child, closing, self._editor.workers(changes) or 1)
        )
        self._ask(process, None, SetUp)
        return process

    def find(self, changes: Combination) -> Process | None:
        return next((one for one in self._live if one.changes == changes), None)

    def make_room_for(self, *needed: Combination) -> None:
        """Ends those that have waited longest. One server stays free for a check."""
        self._live.sort(key=lambda one: one.changes in needed)
        others = [one.changes for one in reversed(self._live) if one.changes not in needed]
        self.keep_only(*needed, *others[: len(self._servers) - 1 - len(needed)])

    def check(self, process: Process) -> Checked:
        started = time.monotonic()
        checked = self._ask(process, requests.RunCheck(), Checked)
        process.warm_up_seconds += time.monotonic() - started
        return checked

    def warm_up(self, process: Process) -> WarmedUp:
        if not process.warmed:
            started = time.monotonic()
            process.warmed = self._ask(process, requests.WarmUp(None), WarmedUp)
            if process.round_calls > 1:
                # Uses up the batches that the workers prepared during the first calls.
                self._loop(process, requests.TimeCalls([], False, False), 2 * process.round_calls)
            process.warm_up_seconds += time.monotonic() - started
            if self._editor.has_graph(process.changes):
                process.undisturbed_seconds = min(self.alone(process, _UNDISTURBED_LOOPS))
        return process.warmed

    def interleave(self, processes: Sequence[Process], is_final: bool = False) -> list[list[float]]:
        """Returns each one's seconds a call in a few loops. Their ratios to the first decide how many."""
        times = [list[float]() for _ in processes]
        command = interleaved_runs.command_for([self.warm_up(one) for one in processes])
        scale = 2 if is_final else 1
        error = _SCREENING_ERROR / scale
        for count in range(1, _MOST_LOOPS * scale + 1):
            for process, own in list(zip(processes, times, strict=True))[:: 1 if count % 2 else -1]:
                own.append(self._loop(process, command))
            is_clear = all(ratios.paired(times[0], own).is_within(error) for own in times[1:])
            if count >= _FEWEST_LOOPS and count % 2 == 0 and is_clear:
                break
        return list(map(Process.as_alone, processes, times))

    def alone(self, process: Process, loops: int = _MOST_LOOPS) -> list[float]:
        command = interleaved_runs.command_for([self.warm_up(process)])
        return [self._loop(process, command) for _ in range(loops)]

    def keep_only(self, *kept: Combination) -> None:
        ending = [one for one in self._live if one.changes not in kept]
        # All are killed before any is waited for, since releasing a CUDA context takes a while.
        for process in ending:
            process.child.kill()
        for process in ending:
            self.end(process)

    def end(self, process: Process) -> None:
        self._live = [one for one in self._live if one is not process]
        process.closing.close()

    def _loop(self, process: Process, command: requests.TimeCalls, calls: int | None = None) -> float:
        # A DataLoader's workers would inherit a pinned thread's one core.
        pinned = command.pinned and process.round_calls == 1
        loop = requests.TimeLoop(command.cores, pinned, _LOOP_SECONDS, calls or process.round_calls)
        return self._ask(process, loop, Looped).call_seconds

    def _ask(self, process: Process, command: requests.Command | None, expected: type[Expected]) -> Expected:
        try:
            return process.child.ask(command, expected)
        except ChildError as error:
            failure = error.failure
        except _OverdueError:
            failure = Failure("timeout", f"It was stopped after {self._allowed:.0f} s.")
        self.end(process)
        raise TrialError(process.changes, failure)
