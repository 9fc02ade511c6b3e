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


def _parent(pid: int) -> int | None:
    with contextlib.suppress(OSError, IndexError):
        # The command's name comes first, in brackets, and may hold spaces.
        return int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    return None


def _parents() -> dict[int, int | None]:
    return {int(process.name): _parent(int(process.name)) for process in Path("/proc").glob("[0-9]*")}


def is_stranger(pid: int) -> bool:
    """Whether a signal to this number could reach a process that does not descend from this one."""
    parent = _parent(pid) if pid > 0 else 0
    while parent and parent != os.getpid():
        parent = _parent(parent)
    return parent == 0


def _children() -> list[int]:
    own_pid = os.getpid()
    return [pid for pid, parent in _parents().items() if parent == own_pid]


def _listed_children(pid: int) -> list[int]:
    found: list[int] = []
    with contextlib.suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with contextlib.suppress(OSError):
                found += map(int, (thread / "children").read_bytes().split())
    return found


def living() -> list[int]:
    """All of this process's descendants. One that is just starting, or changing parents, may be missed."""
    found = [own_pid := os.getpid()]
    # Most kernels list children, which saves reading every process on the host.
    parents = None if Path(f"/proc/{own_pid}/task/{own_pid}/children").exists() else _parents()
    for pid in found:
        children = (
            _listed_children(pid) if parents is None else [one for one in parents if parents[one] == pid]
        )
        found += set(children).difference(found)
    return found[1:]


def end_children(spare: frozenset[int] = frozenset()) -> None:
    """Kill and reap our children, then the orphans that this leaves us, until there are none."""
    while children := set(_children()) - spare:
        for pid in children:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for pid in children:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)
