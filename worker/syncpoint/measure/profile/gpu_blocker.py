"""Keeps blocking kernels queued throughout a call, so that anything that can wait for the GPU does."""

import math
import os
from functools import partial
from time import perf_counter_ns

import torch

from syncpoint.measure.timers.blocking_kernel import BlockingKernel

_TOP_UP_SHARE = 0.25
# A loop that polls a stream would never end if the stream were topped up in it. So after a query there
# is no top-up for twice as many lines as came since the last one, within these bounds.
_FEWEST_QUIET_LINES, _MOST_QUIET_LINES = 30, 2_000


class GpuBlocker:
    """Tops up the current stream at each line, so that at least `block_seconds` of work is always queued.

    It goes by the host's clock alone, since querying the GPU would disturb the capture of a CUDA graph.
    """

    # A fork, such as a DataLoader's worker, inherits our hooks and must not touch CUDA.
    in_fork = False
    needs_instructions = False
    # A worker's process sees one GPU. Asking for the current one at every line would add a CUDA call to each.
    device_index = 0

    def __init__(self, kernel: BlockingKernel, block_seconds: float = 0, longest_seconds: float = 0) -> None:
        # The measuring process is itself a fork.
        GpuBlocker.in_fork = False
        self._kernel, self.block_nanoseconds = kernel, round(block_seconds * 1e9)
        self._deadline = perf_counter_ns() + round(longest_seconds * 1e9)
        self._stream = _current_stream()
        self._busy_until = {self._stream: 0}
        self._due = 0 if self.block_nanoseconds else math.inf
        self._line = self._quiet_until = 0
        self._last_query: int | None = None
        # The host's clock before and after each blocking kernel's launch.
        self.launches: list[tuple[int, int]] = []
        self.gave_up = False

    def on_line(self) -> None:
        if GpuBlocker.in_fork:
            return
        self._line += 1
        if (stream := _current_stream()) != self._stream:
            self._change_stream(stream)
        if perf_counter_ns() > self._due and self._line > self._quiet_until:
            self._top_up()

    def on_query(self) -> None:
        between = 0 if self._last_query is None else self._line - self._last_query
        self._last_query = self._line
        self._quiet_until = self._line + min(max(2 * between, _FEWEST_QUIET_LINES), _MOST_QUIET_LINES)

    def _change_stream(self, stream: int) -> None:
        self._stream = stream
        until = self._busy_until.setdefault(stream, 0)
        if self.block_nanoseconds and not self.gave_up:
            self._due = until - self.block_nanoseconds

    def _top_up(self) -> None:
        now = perf_counter_ns()
        if now > self._deadline:
            self._due, self.gave_up = math.inf, True
        else:
            until = now + round(self.block_nanoseconds * (1 + _TOP_UP_SHARE))
            self._launch(until - max(now, self._busy_until[self._stream]))
            self._busy_until[self._stream], self._due = until, until - self.block_nanoseconds

    def _launch(self, nanoseconds: int) -> None:
        started = perf_counter_ns()
        if not torch.cuda.is_current_stream_capturing():
            self._kernel(nanoseconds / 1e9)
        self.launches.append((started, perf_counter_ns()))


class SideStreamBlocker(GpuBlocker):
    """Delays each other stream once, so that work which nothing waits for outlasts the call."""

    # `with stream: y = x + 1` changes the stream, launches and changes it back within one line.
    needs_instructions = True

    def __init__(self, kernel: BlockingKernel, delay_seconds: float) -> None:
        super().__init__(kernel)
        self._delay = round(delay_seconds * 1e9)

    def _change_stream(self, stream: int) -> None:
        if stream not in self._busy_until:
            self._launch(self._delay)
        super()._change_stream(stream)


def _current_stream() -> int:
    """Avoids torch.cuda.current_stream, which takes microseconds: this runs at every line."""
    return torch._C._cuda_getCurrentRawStream(GpuBlocker.device_index)


os.register_at_fork(
    before=partial(setattr, GpuBlocker, "in_fork", True),
    after_in_parent=partial(setattr, GpuBlocker, "in_fork", False),
)
