"""A server takes one import at a time. A large one holds hundreds of megabytes, and needs the processor."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# A script sends its next batch within this.
_PAUSE_SECONDS = 0.5


class ImportTurns:
    def __init__(self) -> None:
        self._lock, self._ended = threading.Lock(), -math.inf

    @contextmanager
    def taken(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            finally:
                self._ended = time.monotonic()

    @property
    def are_going_on(self) -> bool:
        return self._lock.locked() or time.monotonic() < self._ended + _PAUSE_SECONDS
