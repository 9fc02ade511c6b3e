"""Holds all of a worker's measuring processes together to a limit on the host's memory.

It is watched, since CUDA reserves terabytes of addresses, which rules out RLIMIT_AS, and a worker
can seldom make a cgroup.
"""

import contextlib
import os
import re
import time
from pathlib import Path

from syncpoint.measure import descendants
from syncpoint.runner.accounts import Account

_DEFAULT_SHARE = 0.8
_COUNT_SECONDS = 0.1
_SEARCH_SECONDS = 0.5
_RECOUNT_SECONDS = 5

# Mapped files are left out where the kernel tells them apart, since it can drop their pages at will.
_RESIDENT = ("RssAnon|RssShmem|VmSwap", "VmRSS")
_PROPORTIONAL = ("Pss_Anon|Pss_Shmem|SwapPss", "Pss|SwapPss")


def default_bytes(
    cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> int:
    """Most of the host's memory, or of the least that a cgroup above this process allows."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, name = line.split(":", 2)
        if file := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controllers):
            group = Path(name.lstrip("/"))
            for folder in (group, *group.parents):
                with contextlib.suppress(OSError, ValueError):
                    limits.append(int((cgroups / controllers / folder / file).read_text()))
    return int(min(limits) * _DEFAULT_SHARE)


class MemoryWatch:
    def __init__(self, limit_bytes: int, account: Account) -> None:
        self._limit_bytes, self._account = limit_bytes, account
        self._pids: list[int] = []
        self._next_count = time.monotonic() + _COUNT_SECONDS
        self._next_search = self._next_recount = 0.0
        self._counted_twice = 0
        self._sharers: list[str] = []

    @property
    def cause(self) -> str:
        return (
            f"Out of memory: the benchmark took more than the limit of {self._limit_bytes // 10**6:,} MB "
            "of host memory, which SYNCPOINT_MEMORY_LIMIT_MB sets"
        )

    def is_exceeded(self) -> bool:
        """Cheap enough to call at any rate. It reads counters, and so holds up no process."""
        now = time.monotonic()
        if now < self._next_count:
            return False
        self._next_count = now + _COUNT_SECONDS
        if now >= self._next_search:
            self._pids, self._next_search = descendants.living(), now + _SEARCH_SECONDS
        counts = self._bytes(Account(), "status", _RESIDENT)
        still_holds = now < self._next_recount and all(map(counts.get, self._sharers))
        if sum(counts.values()) - (self._counted_twice if still_holds else 0) <= self._limit_bytes:
            return False
        # Forks, such as a data loader's, share most of their pages. Only a walk through the page tables
        # shows that, and it can delay the process, so it is kept for when the plain sum is too much.
        shares = self._bytes(self._account, "smaps_rollup", _PROPORTIONAL)
        counts = self._bytes(Account(), "status", _RESIDENT)
        used = sum(shares.get(pid, count) for pid, count in counts.items())
        self._counted_twice, self._next_recount = sum(counts.values()) - used, now + _RECOUNT_SECONDS
        self._sharers = [pid for pid, count in counts.items() if count]
        return used > self._limit_bytes

    def _bytes(self, reader: Account, file: str, names: tuple[str, str]) -> dict[str, int]:
        """By process."""
        texts = reader.read([Path(f"/proc/{pid}/{file}") for pid in self._pids])
        return {path.parent.name: _total(text, *names) for path, text in texts.items()}


def _total(text: str, exact: str, rough: str) -> int:
    names = exact if f"\n{exact.partition('|')[0]}:" in text else rough
    return sum(map(int, re.findall(rf"^(?:{names}):\s*(\d+) kB", text, re.MULTILINE))) * 1024
