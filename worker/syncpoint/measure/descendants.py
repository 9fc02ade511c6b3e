"""Ends everything that a benchmark started, daemons included."""

import contextlib
import ctypes
import os
import signal
import sys
from pathlib import Path

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def adopt_orphans() -> None:
    """Become the parent of any descendant whose own parent ends, so that none slips away."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def signal_when_parent_ends(number: signal.Signals) -> None:
    _prctl(_PR_SET_PDEATHSIG, number)


def _children() -> list[int]:
    own_pid, found = os.getpid(), []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            # The command's name comes first, in brackets, and may hold spaces.
            if int((process / "stat").read_bytes().rpartition(b")")[2].split()[1]) == own_pid:
                found.append(int(process.name))
    return found


def end_children(spare: frozenset[int] = frozenset()) -> None:
    """Kill and reap our children, then the orphans that this leaves us, until there are none."""
    while children := set(_children()) - spare:
        for pid in children:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for pid in children:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)
