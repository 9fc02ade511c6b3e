"""Runs one round of a comparison in two fresh processes: interleaved, or each alone on the device."""

import contextlib
import itertools
import time
from collections.abc import Iterator, Sequence

from syncpoint.protocol.messages import SetUp, Timed, Traced, WarmedUp
from syncpoint.protocol.requests import Interleave, TraceKernels, WarmUp
from syncpoint.runner import interleaved_runs
from syncpoint.runner.job_context import BASELINE, CANDIDATE, JobContext, Side
from syncpoint.runner.output_check import OutputChecker
from syncpoint.runner.process.child import Child, ChildError
from syncpoint.runner.process.server import ForkServer

_TRACE_SECONDS, _TRACED_CALLS, _LONGEST_TRACE_SECONDS = 0.1, 30, 1.0

# By metric: a timing's samples, or the bytes of `memory`.
SoloFigures = dict[str, list[float] | int]


class RoundError(Exception):
    def __init__(self, side: int, error: ChildError) -> None:
        self.side, self.failure, self.output = side, error.failure, error.child.printed.text()


class Rounds:
    """Drives `syncpoint.measure.tasks.interleave`. A process is paused whenever the other one runs."""

    def __init__(
        self, job: JobContext, sides: Sequence[Side], servers: Sequence[ForkServer], outputs: OutputChecker
    ) -> None:
        self._job, self._sides, self._servers, self._outputs = job, sides, servers, outputs
        # The comparison's very first process was the candidate's, so the baseline starts here.
        orders = [(BASELINE, CANDIDATE), (CANDIDATE, BASELINE)]
        self._interleaved_orders, self._solo_orders = itertools.cycle(orders), itertools.cycle(orders)

    def interleaved(self) -> interleaved_runs.Runs:
        started, order = time.monotonic(), next(self._interleaved_orders)
        with self._started(order) as children:
            # One at a time, so that neither tunes its kernels on a busy GPU.
            warmed = [self._warm_up(side, child) for side, child in children.items()]
            return interleaved_runs.take(
                order, warmed, time.monotonic() - started, lambda side, run: children[side].ask(run, Timed)
            )

    def solo(self, with_wall: bool, with_busy: bool) -> tuple[SoloFigures, SoloFigures]:
        figures = (SoloFigures(), SoloFigures())
        for side in next(self._solo_orders):
            with self._started([side]) as children:
                child = children[side]
                warmed = self._warm_up(side, child)
                if warmed.memory is not None:
                    figures[side]["memory"] = warmed.memory
                if with_wall:
                    commands = interleaved_runs.commands([warmed], 0, lambda: True)
                    runs = [child.ask(command, Timed) for command in commands]
                    figures[side].update(wall=[run.wall for run in runs], host=[run.host for run in runs])
                seconds = min(
                    max(_TRACE_SECONDS, warmed.call_seconds * _TRACED_CALLS), _LONGEST_TRACE_SECONDS
                )
                if with_busy and (busy := child.ask(TraceKernels(seconds), Traced).busy):
                    figures[side]["busy"] = busy
        return figures

    def _warm_up(self, side: int, child: Child) -> WarmedUp:
        warmed = child.ask(WarmUp(self._outputs.file_to_save(side)), WarmedUp)
        self._outputs.saved(side, warmed.outputs_error)
        return warmed

    @contextlib.contextmanager
    def _started(self, order: Sequence[int]) -> Iterator[dict[int, Child]]:
        """Yields each side's process, once it has run the set-up."""
        have_one_env = self._sides[BASELINE].env == self._sides[CANDIDATE].env
        children: dict[int, Child] = {}
        with contextlib.ExitStack() as stack:
            for position, index in enumerate(order):
                # Swap fork servers each round, so that inherited state cannot favour one side.
                server, side = self._servers[position if have_one_env else index], self._sides[index]
                task = Interleave(side.benchmark(self._job.device))
                children[index] = stack.enter_context(
                    self._job.child(server, task, side.tree, side.extensions)
                )
            try:
                for child in children.values():
                    child.ask(None, SetUp)
                yield children
            except ChildError as error:
                failed = next(index for index, child in children.items() if child is error.child)
                raise RoundError(failed, error) from None
            # Kill both before waiting for either, since releasing a CUDA context takes a while.
            for child in children.values():
                child.kill()
