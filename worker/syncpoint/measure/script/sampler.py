"""Samples the script's stack from the task's thread, which costs the script almost nothing."""

import sys
import threading
from collections.abc import Callable, Sequence
from types import CodeType, FrameType
from typing import NamedTuple

from syncpoint.measure.profile.lines import RawFrame
from syncpoint.measure.script.step_log import Source
from syncpoint.measure.timers import clock

# Bounds the memory. It is 45 minutes' worth.
_MOST_SAMPLES = 180_000
_PROMPT_SECONDS = 100e-6
# A DataLoader's queues, and a progress bar.
_IDLE_THREADS = {"QueueFeederThread", "TMonitor"}


class StackSample(NamedTuple):
    nanoseconds: int
    # Since the sample before. Python that keeps the interpreter's lock delays a sample.
    waited: int
    frame: RawFrame
    source: Source | None


class Sampler:
    def __init__(self, is_users: Callable[[CodeType], bool]) -> None:
        self._is_users, self._last = is_users, clock.nanoseconds()
        self._known: dict[tuple[int, int, int], RawFrame] = {}
        self.samples: list[StackSample] = []
        self._interval = self._usual_interval = sys.getswitchinterval()
        self._is_prompt = False

    def skip(self) -> None:
        """Leaves the time so far out of the next sample."""
        self._last = clock.nanoseconds()

    def sample(self, frames: Sequence[FrameType], source: Source | None) -> None:
        now, known, stack = clock.nanoseconds(), self._known, None
        for frame in frames:
            code = frame.f_code
            if stack or self._is_users(code):
                line = frame.f_lineno or 0
                stack = known.setdefault((id(stack), id(code), line), (stack, code, line, None))
        if stack and len(self.samples) < _MOST_SAMPLES:
            self.samples.append(StackSample(now, now - self._last, stack, source))
        self._last = now

    def shorten_switch_interval(self) -> None:
        """Python that is shorter than the switch interval is never seen: its time goes to the next operator.

        The interval also paces a script's own threads, so it stays as it is for a script that has any.
        """
        others = (
            one
            for one in threading.enumerate()
            if one not in (threading.main_thread(), threading.current_thread())
        )
        is_alone = all(_IDLE_THREADS & {one.name, type(one).__name__} for one in others)
        # Not if the script has chosen one.
        if is_alone != self._is_prompt and sys.getswitchinterval() == self._interval:
            sys.setswitchinterval(_PROMPT_SECONDS if is_alone else self._usual_interval)
            self._is_prompt, self._interval = is_alone, sys.getswitchinterval()
