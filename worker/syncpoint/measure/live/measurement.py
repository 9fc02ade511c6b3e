"""Measures a live callable in two stages, so that a comparison can time both sides before it traces one."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

from syncpoint.measure import environment
from syncpoint.measure.live.random_state import RandomState
from syncpoint.measure.profile import recompiles
from syncpoint.measure.profile.watch import BenchmarkWatch
from syncpoint.measure.reporter import Reporter
from syncpoint.measure.tasks.measure import Measurement
from syncpoint.measure.timers.l2_flush import L2Flush
from syncpoint.measure.workloads.base import Workload
from syncpoint.protocol.observations import Environment
from syncpoint.protocol.requests import Measure


@contextlib.contextmanager
def borrowed_process() -> Iterator[None]:
    """Puts back what measuring changes for good. Whatever else it hooks, it unhooks as it goes."""
    if torch._C._autograd._profiler_enabled():
        raise RuntimeError(
            "torch's profiler is running. It would slow every call, and Syncpoint needs its own session. "
            "Measure outside the profiler's block."
        )
    state = RandomState()
    try:
        yield
    finally:
        recompiles.detach_all()
        state.restore()


def settings() -> Environment:
    """Returns those of the process's settings that a result records, such as TF32 and the thread count."""
    facts = environment.describe(torch.device("cpu"), seed=0)
    return {name: value for name, value in facts.items() if name != "libraries"}


def shared_flush() -> Callable[[], L2Flush]:
    """With a buffer for each side, one side's would count in the other's memory."""
    return functools.cache(L2Flush)


class LiveMeasurement(Measurement):
    """`run` takes the host's timings, and `finish` all the rest."""

    def __init__(
        self,
        task: Measure,
        reporter: Reporter,
        watch: BenchmarkWatch,
        workload: Workload,
        device: torch.device,
        first_call: float | None,
        flush: Callable[[], L2Flush],
    ) -> None:
        """`first_call` is its seconds, if it has been made."""
        self._first_call, self._shared_flush = first_call, flush
        super().__init__(task, reporter, str(Path.cwd()), device, watch)
        self.attach(workload)

    def first_call(self) -> float:
        return self._first_call or super().first_call()

    def finish(self) -> None:
        super()._finish()

    def _finish(self) -> None:
        """Is put off until `finish`."""

    def _make_flush(self) -> L2Flush:
        return self._shared_flush()
