"""Python's garbage collector takes a third of a command's start, and most of its exit, and finds nothing."""

import atexit
import gc

_USUAL_THRESHOLDS = gc.get_threshold()
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def begin() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def end() -> None:
    """For a command that runs for long, once it has made its imports."""
    gc.freeze()
    gc.set_threshold(*_USUAL_THRESHOLDS)
