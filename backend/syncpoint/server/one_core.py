"""Keeps a busy server's request threads on one core.

Only one of them runs Python at a time, and handing that turn from core to core costs about a third of the
server's throughput. Other threads are left alone: a worker that one of them starts would inherit the limit.
"""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

_BUSY_REQUESTS_A_SECOND = 100
# Then the kernel is asked again, since something else may have come to need that core.
_SECONDS_ON_A_CORE = 3
_SETTLING_SECONDS = 0.05
_PROCESSOR_FIELD = 36


@contextlib.contextmanager
def while_busy(requests_so_far: Callable[[], int]) -> Iterator[None]:
    """For the thread that runs the event loop."""
    stopped = threading.Event()
    if hasattr(os, "sched_setaffinity"):
        arguments = (threading.get_native_id(), requests_so_far, stopped)
        threading.Thread(target=_steer, args=arguments, daemon=True).start()
    try:
        yield
    finally:
        stopped.set()


def _steer(loop: int, requests_so_far: Callable[[], int], stopped: threading.Event) -> None:
    counted, seconds = requests_so_far(), 1
    while not stopped.wait(seconds):
        before, counted = counted, requests_so_far()
        # This thread is never limited, so it has the cores that the operator allows.
        if seconds > 1:
            _limit(loop, os.sched_getaffinity(0))
            time.sleep(_SETTLING_SECONDS)
        seconds = _SECONDS_ON_A_CORE if counted - before > _BUSY_REQUESTS_A_SECOND * seconds else 1
        if seconds > 1:
            with contextlib.suppress(OSError):
                _limit(loop, {_core_of(loop)})


def _core_of(thread: int) -> int:
    after_the_name = Path(f"/proc/self/task/{thread}/stat").read_text().rpartition(")")[2]
    return int(after_the_name.split()[_PROCESSOR_FIELD])


def _limit(loop: int, cores: set[int]) -> None:
    """The loop first, since the threads that it starts inherit its cores."""
    pool = [one.native_id for one in threading.enumerate() if one.name.startswith("AnyIO worker")]
    for thread in filter(None, (loop, *pool)):
        with contextlib.suppress(OSError):
            os.sched_setaffinity(thread, cores)
