"""Times Python's garbage collector while calls are timed. It costs nothing until a collection runs."""

import gc

from syncpoint.measure.compiler_guard import hide_from_compiler
from syncpoint.measure.timers import clock
from syncpoint.protocol.observations import GcPauses
from syncpoint.python_versions import Self

_OLDEST_GENERATION = 2
_MOST_PAUSES = 1_000


class GcWatch:
    def __init__(self) -> None:
        self._full: list[float] = []
        self._total = self._started = 0.0

    def __enter__(self) -> Self:
        hide_from_compiler(GcWatch)
        self._entered = clock.seconds()
        gc.callbacks.append(self._on_collection)
        return self

    def __exit__(self, *_: object) -> None:
        self._elapsed = clock.seconds() - self._entered
        if self._on_collection in gc.callbacks:
            gc.callbacks.remove(self._on_collection)

    def pauses(self, calls: int, frozen_at_start: int) -> GcPauses:
        # Counting takes milliseconds, in which a DataLoader's workers would catch up.
        has_frozen = bool(self._full) and gc.get_freeze_count() > frozen_at_start
        return GcPauses(self._full[:_MOST_PAUSES], self._total, calls, self._elapsed, has_frozen)

    def _on_collection(self, phase: str, info: dict[str, int]) -> None:
        if phase == "start":
            self._started = clock.seconds()
            return
        seconds = clock.seconds() - self._started
        self._total += seconds
        if info["generation"] == _OLDEST_GENERATION:
            self._full.append(seconds)
