"""Times each visit to one of the user's lines, with no profiler. On a GPU, each begins with a CUDA event."""

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

import torch

from syncpoint.measure.compiler_guard import hide_from_compiler, hide_wrapper_from_compiler
from syncpoint.measure.profile.attribution import FrameTable
from syncpoint.measure.profile.lines import LineTracer, RawFrame
from syncpoint.measure.script.step_log import StepLog, recorded_event
from syncpoint.measure.timers import clock
from syncpoint.protocol.script import LineVisit
from syncpoint.protocol.trace import NANOSECOND

# A visit costs about a microsecond, or ten with an event. Past this many, the sampler is the truer clock.
_MOST_VISITS = 20_000
# Before Python 3.12, tracing also slows down every call in every library. The clock gives up once these
# calls have cost this long, and this share of the time.
_CALL_SECONDS, _MOST_SECONDS, _MOST_SHARE = 0.5e-6, 0.1, 0.05


class LineClock(LineTracer):
    def __init__(self, is_users: Callable[[CodeType], bool], log: StepLog, on_gpu: bool) -> None:
        super().__init__(is_users, _MOST_VISITS)
        hide_from_compiler(LineTracer, LineClock)
        self._log, self._on_gpu = log, on_gpu
        self._running = contextlib.ExitStack()
        # For each of `events`: its CUDA event, and whether the GPU was idle.
        self._on_device: list[tuple[torch.cuda.Event, bool]] = []
        self.is_whole = False

    def start(self) -> None:
        self._calls, self._started = 0, clock.seconds()
        self._running.enter_context(self.installed())
        self._running.enter_context(_untraced_imports())
        self.is_whole = True

    def finish(self) -> None:
        self._running.close()

    def give_up(self) -> None:
        self.is_whole = False
        self._running.close()

    def visits(self, frames: FrameTable) -> list[LineVisit]:
        if not (self.is_whole and self.events):
            return []
        visits = [
            LineVisit(frames.convert(raw), (end - start) * NANOSECOND)
            for (start, raw), (end, _) in itertools.pairwise(self.events)
        ]
        if not self._on_gpu:
            return visits
        torch.cuda.synchronize()
        return [
            visit._replace(gpu=start.elapsed_time(end) / 1e3, was_idle=was_idle)
            for visit, ((start, was_idle), (end, _)) in zip(
                visits, itertools.pairwise(self._on_device), strict=True
            )
        ]

    def _on_call(self, frame: FrameType, event: str, _: object) -> Any:
        self._calls += 1
        cost = self._calls * _CALL_SECONDS
        if cost > _MOST_SECONDS and cost > _MOST_SHARE * (clock.seconds() - self._started):
            self.give_up()
        return super()._on_call(frame, event, None) if self.is_whole else None

    def _move(self, current: RawFrame | None) -> None:
        self._current = current
        if not (self.is_whole and self._log.is_running_script()):
            return
        if len(self.events) >= _MOST_VISITS:
            self.give_up()
            return
        if self._on_gpu:
            try:
                was_idle = torch.cuda.current_stream().query()
                self._on_device.append((recorded_event(), was_idle))
            except RuntimeError:
                # The script's own next use of the GPU reports that, with its own traceback.
                self.give_up()
                return
        super()._move(current)


@contextlib.contextmanager
def _untraced_imports() -> Iterator[None]:
    """Under sys.settrace, importing transformers takes two thirds longer. Its line is charged for it."""
    tracer, names = sys.gettrace(), vars(sys.modules["importlib._bootstrap"])
    find_and_load = names["_find_and_load"]

    def untraced(*args: Any) -> Any:
        if not tracer or sys.gettrace() is not tracer:
            return find_and_load(*args)
        sys.settrace(None)
        try:
            return find_and_load(*args)
        finally:
            # The module may have started the script's steps, which ends the tracing.
            if names["_find_and_load"] is untraced:
                sys.settrace(tracer)

    hide_wrapper_from_compiler(untraced)
    if not hasattr(sys, "monitoring"):
        names["_find_and_load"] = untraced
    try:
        yield
    finally:
        names["_find_and_load"] = find_and_load
