"""Looks at the script's stack from the task's thread, which costs the script almost nothing."""

from collections.abc import Callable, Sequence
from types import CodeType, FrameType
from typing import NamedTuple

from syncpoint.measure.profile.lines import RawFrame
from syncpoint.measure.script.step_log import Source
from syncpoint.measure.timers import clock

# Half an hour's worth.
_MOST_LOOKS = 180_000


class Look(NamedTuple):
    nanoseconds: int
    # Since the look before. Python that keeps the interpreter's lock delays a look.
    waited: int
    frame: RawFrame
    source: Source | None


class Sampler:
    def __init__(self, is_users: Callable[[CodeType], bool]) -> None:
        self._is_users, self._last = is_users, clock.nanoseconds()
        self._known: dict[tuple[int, int, int], RawFrame] = {}
        self.looks: list[Look] = []

    def skip(self) -> None:
        """Leaves the time so far out of the next look."""
        self._last = clock.nanoseconds()

    def look(self, frames: Sequence[FrameType], source: Source | None) -> None:
        now, known, stack = clock.nanoseconds(), self._known, None
        for frame in frames:
            code = frame.f_code
            if stack or self._is_users(code):
                line = frame.f_lineno or 0
                stack = known.setdefault((id(stack), id(code), line), (stack, code, line, None))
        if stack and len(self.looks) < _MOST_LOOKS:
            self.looks.append(Look(now, now - self._last, stack, source))
        self._last = now
