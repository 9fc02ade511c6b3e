"""Runs one round of a comparison, in a fresh process for each side: interleaved, or each alone."""

import contextlib
import itertools
import time
from collections.abc import Iterator, Sequence

from syncpoint.contract.result import Result
from syncpoint.protocol.messages import SetUp, Timed, Traced, WarmedUp
from syncpoint.protocol.requests import Interleave, TraceKernels, WarmUp
from syncpoint.protocol.script import TOO_FEW_STEPS
from syncpoint.runner import interleaved_runs
from syncpoint.runner.job_context import JobContext, Measured, Side
from syncpoint.runner.output_check import OutputChecker
from syncpoint.runner.process.child import Child, ChildError
from syncpoint.runner.process.server import ForkServer

_TRACE_SECONDS, _TRACED_CALLS, _LONGEST_TRACE_SECONDS = 0.1, 30, 1.0
_FULLEST_SHARE = 0.95
# Multiples of the last round's length: the time needed to start another, and the time that means a hang.
TIME_MARGIN, HANG_RATIO = 1.5, 4

# By metric: a timing's samples, or the bytes of `memory`.
SoloFigures = dict[str, list[float] | int]


class RoundError(Exception):
    def __init__(self, side: int, error: ChildError, were_together: bool) -> None:
        self.were_together = were_together
        self.side, self.failure, self.output = side, error.failure, error.child.printed.text()


class Rounds:
    """Drives `syncpoint.measure.tasks.interleave`. A process is paused whenever another one runs."""

    def __init__(
        self, job: JobContext, sides: Sequence[Side], servers: Sequence[ForkServer], outputs: OutputChecker
    ) -> None:
        self._job, self._sides, self._servers, self._outputs = job, sides, servers, outputs
        # Each side starts in turn. A comparison's very first process was the candidate's, so its
        # baseline starts here.
        indices = range(len(sides))
        orders = [(*indices[first:], *indices[:first]) for first in indices]
        self._interleaved_orders, self._solo_orders = itertools.cycle(orders), itertools.cycle(orders)

    def interleaved(self) -> interleaved_runs.Runs:
        started, order = time.monotonic(), next(self._interleaved_orders)
        with self._started(order) as children:
            # One at a time, so that none tunes its kernels on a busy GPU.
            warmed = [self._warm_up(side, child) for side, child in children.items()]
            return interleaved_runs.take(
                order, warmed, time.monotonic() - started, lambda side, run: children[side].ask(run, Timed)
            )

    def solo(self, with_wall: bool, with_busy: bool) -> tuple[SoloFigures, ...]:
        figures = tuple(SoloFigures() for _ in self._sides)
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

    def only_outputs(self) -> None:
        """Saves every side's outputs, and times nothing. Starting them together saves most of the time."""
        with self._started(range(len(self._sides))) as children:
            for side, child in children.items():
                self._warm_up(side, child)

    def _warm_up(self, index: int, child: Child) -> WarmedUp:
        side = self._sides[index]
        warmed = child.ask(WarmUp(self._outputs.file_to_save(side)), WarmedUp)
        self._outputs.saved(side, warmed.outputs_error)
        return warmed

    @contextlib.contextmanager
    def _started(self, order: Sequence[int]) -> Iterator[dict[int, Child]]:
        """Yields each side's process, once it has run the set-up."""
        have_one_runtime = all(side.runtime == self._sides[0].runtime for side in self._sides)
        children: dict[int, Child] = {}
        with contextlib.ExitStack() as stack:
            for position, index in enumerate(order):
                # Swap fork servers each round, so that inherited state cannot favour one side.
                server, side = self._servers[position if have_one_runtime else index], self._sides[index]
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
                raise RoundError(failed, error, were_together=len(order) > 1) from None
            # Kill all before waiting for any, since releasing a CUDA context takes a while.
            for child in children.values():
                child.kill()


def lack_of_steps(result: Result) -> str | None:
    """Says why a script cannot take part in rounds."""
    if not (script := result.script) or script.ending == "stopped":
        return None
    if not script.step:
        return f"No steps were found in {script.command}. Name a line of its loop with `step`."
    if script.ending != "finished":
        return f"{script.command} was cut short after {script.steps_made:,} steps."
    return TOO_FEW_STEPS.format(script.command, script.steps_made)


def overfull_memory(sides: Sequence[Measured]) -> str | None:
    """Names the memory, "host" or "GPU", in which the sides do not fit together."""
    shares = [one.observations.memory_shares or {} for one in sides]
    full = [name for name in shares[0] if sum(one.get(name, 0) for one in shares) > _FULLEST_SHARE]
    return full[-1] if full else None
