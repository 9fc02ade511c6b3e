"""Pauses the script at the end of each step, and has it perform the plans of the task's thread."""

import queue
import random
import sys
import threading
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any

from syncpoint.measure import OWN_FOLDER
from syncpoint.measure.compiler_guard import hide_from_compiler
from syncpoint.measure.script.step_log import Source, StepLog
from syncpoint.measure.timers.plans import PausedCall, Plan, T
from syncpoint.protocol.script import SAMPLE_SECONDS

_MOST_REPEATS = 3


class ScriptEndedError(Exception):
    """Raised on the task's thread, when the script will make no further step."""


class StopScript(BaseException):
    """Raised in the script, to end it. Like Ctrl-C, it passes `except Exception` and runs `finally`."""


class Stepper(PausedCall):
    def __init__(self, log: StepLog, while_waiting: Callable[[], None]) -> None:
        """`while_waiting` is called regularly on the task's thread, and may raise to give up the wait."""
        hide_from_compiler(Stepper)
        self._log, self._while_waiting = log, while_waiting
        # Samples at even intervals would keep falling on the same part of a step.
        self._jitter = random.Random()
        self._plans = queue.SimpleQueue[Plan[Any] | None]()
        self._answers = queue.SimpleQueue[tuple[Any] | Exception]()
        self._plan: Plan[Any] | None = None
        self._step_began = self._repeats = 0
        # How often an ordinary step runs each source, at most.
        self.usual: Mapping[Source, float] = {}
        self.is_in_plan = self.is_stopping = self.has_raised_stop = False
        self.has_ended = threading.Event()

    def __call__(self) -> None:
        self.perform(_one_step())

    def perform(self, plan: Plan[T]) -> T:
        self._plans.put(plan)
        while True:
            has_ended = self.has_ended.is_set()
            try:
                answer = self._answers.get(timeout=SAMPLE_SECONDS * self._jitter.uniform(0.5, 1.5))
            except queue.Empty:
                if has_ended:
                    raise ScriptEndedError from None
                self._while_waiting()
            else:
                if isinstance(answer, Exception):
                    raise answer
                result: T = answer[0]
                return result

    def frames(self) -> list[FrameType]:
        frames, frame = [], sys._current_frames().get(threading.main_thread().ident or 0)
        # Otherwise this frame would be in a cycle with its own list, and keep the script's tensors alive.
        if frame is sys._getframe():
            frame = frame.f_back
        while frame:
            if not frame.f_code.co_filename.startswith(OWN_FOLDER):
                frames.append(frame)
            frame = frame.f_back
        return frames[::-1]

    def take_phases(self) -> list[tuple[int, str]]:
        return [(change.nanoseconds, change.phase) for change in self._log.changes[self._step_began :]]

    def is_to_be_repeated(self) -> bool:
        ends = self._log.ends(self._step_began)
        is_unusual = any(count > self.usual.get(source, 0) for source, count in ends.items())
        # A script may have changed for good, as with a new DataLoader for each epoch.
        if is_unusual and self._repeats >= _MOST_REPEATS:
            self.usual, is_unusual = dict(ends), False
        self._repeats = self._repeats + 1 if is_unusual else 0
        return is_unusual

    def stop(self) -> None:
        """Has the script end at its next step."""
        self.is_stopping = True
        self._plans.put(None)

    def at_step_end(self) -> None:
        """Is called on the script's thread. It returns when a plan asks for the next step."""
        while not self.is_stopping:
            self._plan = self._plan or self._plans.get()
            if self._plan and self._advance(self._plan.__next__):
                if not self._log.is_marking:
                    self._log.changes.clear()
                self._step_began = len(self._log.changes)
                return
        self.abandon(ScriptEndedError())
        self.has_raised_stop = True
        raise StopScript

    def abandon(self, error: Exception) -> None:
        """Raises the error in the running plan, which then closes its profiler session and its tracers."""
        if plan := self._plan:
            self._advance(lambda: plan.throw(error))

    def _advance(self, resume: Callable[[], None]) -> bool:
        """Returns whether the plan wants a step. If not, it is over, and the task's thread has its answer."""
        self.is_in_plan = True
        try:
            resume()
        except Exception as error:
            self._plan = None
            self._answers.put((error.value,) if isinstance(error, StopIteration) else error)
            return False
        finally:
            self.is_in_plan = False
        return True


def _one_step() -> Plan[None]:
    yield
