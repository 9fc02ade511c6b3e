"""Sets up the log of a server or a worker."""

import logging
import threading
import time
from collections import OrderedDict
from dataclasses import dataclass

# The pause between two copies of a warning doubles from the first of these to the second.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 60, 3_600
_MOST_REMEMBERED = 1_000


@dataclass
class _Warning:
    pause: float = _FIRST_PAUSE_SECONDS
    logged: float = 0
    seen: float = 0
    repeats: int = 0


class RepeatFilter(logging.Filter):
    """Counts a warning's repeats instead of logging each. With a full disk, every poll fails alike."""

    def __init__(self) -> None:
        super().__init__()
        self._lock, self._warnings = threading.Lock(), OrderedDict[str, _Warning]()

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return True
        message, now = record.getMessage(), time.monotonic()
        with self._lock:
            is_new = message not in self._warnings
            known = self._warnings.setdefault(message, _Warning())
            self._warnings.move_to_end(message)
            if len(self._warnings) > _MOST_REMEMBERED:
                self._warnings.popitem(last=False)
            # After a silence it is a new fault, which should show at once.
            goes_on, known.seen = not is_new and now - known.seen < _FIRST_PAUSE_SECONDS, now
            if goes_on and now - known.logged < known.pause:
                known.repeats += 1
                return False
            if known.repeats:
                record.msg, record.args = (
                    f"{message} (and {known.repeats:,} more since it was last logged)",
                    (),
                )
            known.pause = min(2 * known.pause, _LONGEST_PAUSE_SECONDS) if goes_on else _FIRST_PAUSE_SECONDS
            known.logged, known.repeats = now, 0
        return True


def start() -> None:
    (handler := logging.StreamHandler()).addFilter(RepeatFilter())
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S", handlers=[handler])
    logging.getLogger("syncpoint").setLevel(logging.INFO)
    # If the log's own disk is full, each line would otherwise be followed by a traceback.
    logging.raiseExceptions = False
