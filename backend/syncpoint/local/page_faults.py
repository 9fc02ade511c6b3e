"""Allows for page faults in a comparison within one process.

malloc returns a freed tensor's pages to the system only if it happens to lie at the top of the heap, and
the next call must then fault them in again. That can make one of two equal calls take twice as long. A worker
turns it off (`measure.heap`), which cannot be undone in a caller's process.
"""

import contextlib
import resource
import time
from collections.abc import Iterator

from syncpoint.compare.measurements import INTERLEAVED_METRICS, Measurements
from syncpoint.compare.ratios import Ratio
from syncpoint.contract.result import Result
from syncpoint.report.units import share

# The system's time is put down to page faults up to this much for each.
_LONGEST_FAULT_SECONDS = 10e-6
# A smaller share is within the usual noise between processes.
_SMALLEST_SHARE = 0.05
_LARGEST_SHARE = 0.95
_ADVICE = "start Python with MALLOC_TRIM_THRESHOLD_=2147483647 MALLOC_MMAP_THRESHOLD_=33554432"


class FaultTally:
    """Adds up one side's runs."""

    def __init__(self) -> None:
        self._faults = 0
        self._system_seconds = self._seconds = 0.0

    @contextlib.contextmanager
    def counting(self) -> Iterator[None]:
        before, started = resource.getrusage(resource.RUSAGE_SELF), time.monotonic()
        yield
        after = resource.getrusage(resource.RUSAGE_SELF)
        system = after.ru_stime - before.ru_stime
        self._faults += after.ru_minflt - before.ru_minflt
        self._system_seconds += system
        # With several threads, the CPU's time is the longer.
        self._seconds += max(time.monotonic() - started, system + after.ru_utime - before.ru_utime)

    @property
    def share(self) -> float:
        found = min(self._system_seconds, self._faults * _LONGEST_FAULT_SECONDS) / self._seconds
        return min(found, _LARGEST_SHARE) if found >= _SMALLEST_SHARE else 0


class WithPageFaults(Measurements):
    """Widens the intervals of the interleaved runs to include what either side would take with no faults."""

    def __init__(self, baseline: Result, candidate: Result, old_share: float, new_share: float) -> None:
        super().__init__(baseline, candidate)
        self._old_share, self._new_share = old_share, new_share

    def ratio(self, name: str) -> Ratio:
        ratio = super().ratio(name)
        if name not in INTERLEAVED_METRICS:
            return ratio
        return ratio._replace(low=ratio.low * (1 - self._new_share), high=ratio.high / (1 - self._old_share))

    def warnings(self) -> list[str]:
        if not (worst := max(self._old_share, self._new_share)):
            return []
        return [
            f"Page faults took up to {share(worst)} of a side's time. They depend on where its tensors lie "
            f"in the heap, so the interval is wider. To avoid most of them, {_ADVICE}."
        ]
