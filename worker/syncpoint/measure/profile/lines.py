"""Records the time at which the calling thread reaches each line of some code."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from time import perf_counter_ns
from types import CodeType, FrameType
from typing import Any

# A stack, as (the caller's raw frame, code, line, the module's id or None). The hooks make plain tuples
# because those are the quickest to make, and the garbage collector soon stops tracking them.
RawFrame = tuple[Any, CodeType, int, int | None]
RawEvent = tuple[int, RawFrame | None]

_TOOL_IDS = (4, 3, 2)

# What ends each tracer that is installed.
_stoppers: list[Callable[[], object]] = []


class LineTracer:
    """Traces the code that `follows` accepts. It stops after `most_events`, and `gave_up` says when."""

    def __init__(self, follows: Callable[[CodeType], bool], most_events: int) -> None:
        self._follows, self._most_events = follows, most_events
        self._current: RawFrame | None = None
        self.events: list[RawEvent] = []
        self.gave_up: int | None = None

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """Uses sys.monitoring from Python 3.12 on, since that costs nothing in code that is not traced."""
        with self._monitored() if hasattr(sys, "monitoring") else self._traced():
            yield

    def resume(self, frames: Iterable[FrameType]) -> None:
        """Takes up code that is running already. Its frames are given outermost first."""
        for frame in frames:
            frame.f_trace = self._on_call(frame, "call", None)

    def pause(self) -> None:
        self._move(None)

    def take_events(self) -> list[RawEvent]:
        events, self.events = self.events, []
        return events

    def _move(self, current: RawFrame | None) -> None:
        self._current = current
        if len(self.events) < self._most_events:
            self.events.append((perf_counter_ns(), current))
        elif self.gave_up is None:
            self.gave_up = perf_counter_ns()
            sys.settrace(None)

    @contextlib.contextmanager
    def _traced(self) -> Iterator[None]:
        earlier = sys.gettrace()
        sys.settrace(self._on_call)
        try:
            with _ended_in_forks(_stop_tracing):
                yield
        finally:
            sys.settrace(earlier)

    def _on_call(self, frame: FrameType, event: str, _: object) -> Any:
        if not self._follows(frame.f_code):
            return None
        self._move((self._current, frame.f_code, frame.f_lineno, None))
        return self._on_event

    def _on_event(self, frame: FrameType, event: str, _: object) -> Any:
        current = self._current
        if current is not None:
            if event == "line":
                if current[2] != frame.f_lineno:
                    self._move((current[0], current[1], frame.f_lineno, current[3]))
            elif event == "return":
                self._move(current[0])
        return self._on_event

    @contextlib.contextmanager
    def _monitored(self) -> Iterator[None]:
        monitoring: Any = vars(sys)["monitoring"]
        tool = next(number for number in _TOOL_IDS if monitoring.get_tool(number) is None)
        follows, thread, get_thread = self._follows, threading.get_ident(), threading.get_ident

        def enter(code: CodeType, *_: object) -> Any:
            if not follows(code):
                return monitoring.DISABLE
            if get_thread() == thread:
                self._move((self._current, code, sys._getframe(1).f_lineno, None))
            return None

        def throw(code: CodeType, *_: object) -> None:
            if follows(code) and get_thread() == thread:
                self._move((self._current, code, sys._getframe(1).f_lineno, None))

        def reach(code: CodeType, line: int) -> Any:
            if not follows(code):
                return monitoring.DISABLE
            if get_thread() == thread and self._current is not None:
                self._move((self._current[0], code, line, None))
            return None

        def leave(code: CodeType, *_: object) -> Any:
            unwind(code)
            return None if follows(code) else monitoring.DISABLE

        def unwind(code: CodeType, *_: object) -> None:
            if self._current is not None and self._current[1] is code and get_thread() == thread:
                self._move(self._current[0])

        events = monitoring.events
        # Events that come from an exception cannot be disabled, so they have callbacks of their own.
        callbacks = {
            **dict.fromkeys((events.PY_START, events.PY_RESUME), enter),
            **dict.fromkeys((events.PY_RETURN, events.PY_YIELD), leave),
            events.PY_THROW: throw,
            events.PY_UNWIND: unwind,
            events.LINE: reach,
        }
        monitoring.use_tool_id(tool, "syncpoint")
        try:
            for event, callback in callbacks.items():
                monitoring.register_callback(tool, event, callback)
            monitoring.restart_events()
            monitoring.set_events(tool, sum(callbacks))
            with _ended_in_forks(lambda: monitoring.set_events(tool, 0)):
                yield
        finally:
            monitoring.set_events(tool, 0)
            monitoring.free_tool_id(tool)


def _stop_tracing() -> None:
    sys.settrace(None)
    sys.setprofile(None)


@contextlib.contextmanager
def _ended_in_forks(stop: Callable[[], object]) -> Iterator[None]:
    """A DataLoader's worker would otherwise stay traced for good, and run its Python ten times slower."""
    _stoppers.append(stop)
    try:
        yield
    finally:
        _stoppers.remove(stop)


os.register_at_fork(after_in_child=lambda: [stop() for stop in _stoppers])
