"""Keeps the GPU busy throughout a call, so that whatever can wait for it does."""

import math
from time import perf_counter_ns

import torch

from syncpoint.measure.spin import Spin

_TOP_UP_SHARE = 0.25
# A loop that polls a stream would never end if the stream were topped up in it.
_LINES_LEFT_ALONE_AFTER_QUERY = 30


class Holder:
    """Goes by the clock alone, since asking the GPU would disturb the capture of a CUDA graph."""

    def __init__(self, spin: Spin, hold_seconds: float, longest_seconds: float) -> None:
        self._spin, self._hold = spin, round(hold_seconds * 1e9)
        self._deadline = perf_counter_ns() + round(longest_seconds * 1e9)
        self._stream = self._first_stream = torch.cuda.current_stream()
        self._busy_until = {self._stream: 0}
        self._lines_to_leave = 0
        self.due = 0 if hold_seconds else math.inf
        # When our own launches were made.
        self.launches: list[tuple[int, int]] = []
        self.gave_up = False

    @property
    def saw_other_streams(self) -> bool:
        return len(self._busy_until) > 1

    def top_up(self) -> None:
        """Call this at each line, once `due` has passed."""
        now = perf_counter_ns()
        if self._lines_to_leave:
            self._lines_to_leave -= 1
        elif now > self._deadline:
            self.due, self.gave_up = math.inf, True
        else:
            until = now + round(self._hold * (1 + _TOP_UP_SHARE))
            self._launch(until - max(now, self._busy_until[self._stream]))
            self._busy_until[self._stream], self.due = until, until - self._hold

    def on_query(self) -> None:
        self._lines_to_leave = _LINES_LEFT_ALONE_AFTER_QUERY

    def on_stream_change(self) -> None:
        self._stream = torch.cuda.current_stream()
        until = self._busy_until.setdefault(self._stream, 0)
        if self._hold and not self.gave_up:
            self.due = until - self._hold

    def _launch(self, nanoseconds: int) -> None:
        started = perf_counter_ns()
        if not torch.cuda.is_current_stream_capturing():
            self._spin(nanoseconds / 1e9)
        self.launches.append((started, perf_counter_ns()))


class SideStreamHolder(Holder):
    """Delays each other stream once, so that work which nothing waits for outlasts the call."""

    def __init__(self, spin: Spin, delay_seconds: float) -> None:
        super().__init__(spin, 0, 0)
        self._delay = round(delay_seconds * 1e9)

    def on_stream_change(self) -> None:
        known = len(self._busy_until)
        super().on_stream_change()
        if len(self._busy_until) > known:
            self._launch(self._delay)
