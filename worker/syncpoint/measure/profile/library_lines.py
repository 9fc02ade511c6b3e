"""Traces every line of every library, the modules that run, and the clocks that the user's code reads."""

import contextlib
import datetime
import sys
import time
from collections.abc import Callable, Iterator
from time import perf_counter_ns
from types import CodeType, FrameType
from typing import Any

import torch

from syncpoint.measure import OWN_FOLDER
from syncpoint.measure.profile.gpu_blocker import GpuBlocker
from syncpoint.measure.profile.lines import LineTracer, RawEvent, RawFrame

# Bounds the memory and the time that tracing one call can take.
_MOST_EVENTS = 2_000_000
_CLOCKS = tuple(
    getattr(time, name + unit) for name in ("perf_counter", "time", "monotonic") for unit in ("", "_ns")
)
_CLOCK_NAMES = {"now", "utcnow", *(clock.__name__ for clock in _CLOCKS)}
_MODULE_CALL = torch.nn.Module._call_impl.__code__


class LibraryLineTracer(LineTracer):
    """Slows the code down several times, so the host's times under it are never reported."""

    def __init__(
        self, is_users: Callable[[CodeType], bool], blocker: GpuBlocker, modules: dict[int, torch.nn.Module]
    ) -> None:
        """Adds to `modules` each one that is called, under its id."""
        super().__init__(lambda code: True, _MOST_EVENTS)
        self._is_users, self._blocker, self._modules = is_users, blocker, modules
        self.clock_readings: list[RawEvent] = []

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        earlier = sys.getprofile()
        # Python 3.12 reports instructions only if some frame asked for them before tracing began.
        sys._getframe().f_trace_opcodes = self._blocker.needs_instructions
        # On this thread, backward()'s hooks and custom functions can be traced. But cuDNN keeps the
        # algorithms that it has found by thread, and would search for them all again.
        use_threads = torch.backends.cudnn.benchmark and torch.autograd.is_multithreading_enabled()
        with torch.autograd.set_multithreading_enabled(use_threads):
            sys.setprofile(self._on_builtin)
            try:
                with self._traced():
                    yield
            finally:
                sys.setprofile(earlier)

    def _move(self, current: RawFrame | None) -> None:
        self._blocker.on_line()
        super()._move(current)

    def _on_call(self, frame: FrameType, event: str, _: object) -> Any:
        code, module = frame.f_code, None
        # A script's step runs through Syncpoint's hooks, which are not part of it.
        if (self._current is None or code.co_filename.startswith(OWN_FOLDER)) and not self._is_users(code):
            return None
        if code is _MODULE_CALL:
            called = frame.f_locals["self"]
            module = id(called)
            self._modules[module] = called
        self._move((self._current, code, frame.f_lineno, module))
        if self._blocker.needs_instructions and self._is_users(code):
            # In this order, or Python 3.13 ignores the request.
            frame.f_trace = self._on_instruction
            frame.f_trace_opcodes = True
            return self._on_instruction
        return self._on_event

    def _on_instruction(self, frame: FrameType, event: str, _: object) -> Any:
        self._blocker.on_line()
        self._on_event(frame, event, None)
        return self._on_instruction

    def _on_builtin(self, frame: FrameType, event: str, function: Any) -> None:
        if event != "c_return":
            return
        name = getattr(function, "__name__", "")
        if name in _CLOCK_NAMES:
            is_clock = function in _CLOCKS or getattr(function, "__self__", None) is datetime.datetime
            if is_clock and self._is_users(frame.f_code):
                self.clock_readings.append((perf_counter_ns(), self._current))
        elif name == "query":
            self._blocker.on_query()
