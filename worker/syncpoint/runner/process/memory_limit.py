"""Limits the host memory of all of a worker's measuring processes together.

The use is polled. CUDA reserves terabytes of addresses, which rules out RLIMIT_AS, and a worker can seldom
make a cgroup.
"""

import contextlib
import re
import time
from collections.abc import Set
from pathlib import Path

import psutil

from syncpoint.measure import descendants
from syncpoint.protocol.failures import Failure
from syncpoint.runner.accounts import Account

_DEFAULT_SHARE = 0.8
_COUNT_SECONDS = 0.1
_SEARCH_SECONDS = 0.5
_RECOUNT_SECONDS = 5
# Finding descendants reads every process on the host. That may take at most this share of the time.
_SEARCH_SHARE = 0.05

# Fields in /proc, and their fallbacks on older kernels. Mapped files are left out, since the kernel can drop
# their pages at will. psutil cannot tell those from shared memory, nor read as another user.
_RESIDENT = ("RssAnon|RssShmem|VmSwap", "VmRSS")
_PROPORTIONAL = ("Pss_Anon|Pss_Shmem|SwapPss", "Pss|SwapPss")


def default_bytes(
    cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> int:
    """Returns most of the host's memory, or of the least that a cgroup above this process allows."""
    limits = [psutil.virtual_memory().total]
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, name = line.split(":", 2)
        if file := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controllers):
            group = Path(name.lstrip("/"))
            for folder in (group, *group.parents):
                with contextlib.suppress(OSError, ValueError):
                    limits.append(int((cgroups / controllers / folder / file).read_text()))
    return int(min(limits) * _DEFAULT_SHARE)


class MemoryWatch:
    def __init__(self, limit_bytes: int, account: Account, spare: Set[int] = frozenset()) -> None:
        """The processes in `spare` are not counted."""
        self._limit_bytes, self._account, self._spare = limit_bytes, account, spare
        self._pids: list[int] = []
        self._next_count = time.monotonic() + _COUNT_SECONDS
        self._next_search = self._next_recount = 0.0
        self._counted_twice = 0
        self._sharers: list[str] = []

    def check(self) -> Failure | None:
        """Returns a failure if the limit is exceeded. It is cheap enough to call at any rate."""
        if not self._is_exceeded():
            return None
        message = (
            f"Out of memory: the benchmark took more than the limit of {self._limit_bytes // 10**6:,} MB "
            "of host memory, which SYNCPOINT_MEMORY_LIMIT_MB sets"
        )
        return Failure("memory", message, causes=("contention",))

    def _is_exceeded(self) -> bool:
        now = time.monotonic()
        if now < self._next_count:
            return False
        self._next_count = now + _COUNT_SECONDS
        # Do not check /proc/meminfo first to skip this: under gVisor, reading it slows the benchmark.
        if now >= self._next_search:
            self._pids = [pid for pid in descendants.living() if pid not in self._spare]
            self._next_search = now + max(_SEARCH_SECONDS, (time.monotonic() - now) / _SEARCH_SHARE)
        counts = self._bytes_by_pid(Account(), "status", _RESIDENT)
        is_recount_fresh = now < self._next_recount and all(map(counts.get, self._sharers))
        if sum(counts.values()) - (self._counted_twice if is_recount_fresh else 0) <= self._limit_bytes:
            return False
        # Forks, such as a data loader's, share most of their pages. Only a walk through the page tables
        # shows that, and it can delay the process, so it is done only when the plain sum is over the limit.
        shares = self._bytes_by_pid(self._account, "smaps_rollup", _PROPORTIONAL)
        counts = self._bytes_by_pid(Account(), "status", _RESIDENT)
        used = sum(shares.get(pid, count) for pid, count in counts.items())
        self._counted_twice, self._next_recount = sum(counts.values()) - used, now + _RECOUNT_SECONDS
        self._sharers = [pid for pid, count in counts.items() if count]
        return used > self._limit_bytes

    def _bytes_by_pid(self, reader: Account, file: str, fields: tuple[str, str]) -> dict[str, int]:
        texts = reader.read([Path(f"/proc/{pid}/{file}") for pid in self._pids])
        return {path.parent.name: _total(text, *fields) for path, text in texts.items()}


def _total(text: str, exact: str, fallback: str) -> int:
    fields = exact if f"\n{exact.partition('|')[0]}:" in text else fallback
    return sum(map(int, re.findall(rf"^(?:{fields}):\s*(\d+) kB", text, re.MULTILINE))) * 1024
