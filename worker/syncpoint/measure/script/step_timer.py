"""Times a script's steps on the script's own thread, so that handing over between threads is left out."""

import statistics

import torch

from syncpoint.measure import memory
from syncpoint.measure.timers import clock
from syncpoint.measure.timers.host_clock import HostTimer
from syncpoint.measure.timers.l2_flush import L2Flush
from syncpoint.measure.timers.plans import Plan, is_to_be_repeated, perform

_PEAK_STEPS = 3


class StepTimer(HostTimer):
    def once(self) -> tuple[float, float]:
        return perform(self._ordinary(), self._call)

    def loop(self, calls: int) -> float:
        """Returns the mean of steps without periodic work, which a loop this short has only by chance."""
        return perform(self._looped(calls), self._call)

    def peak_memory(self, flush: L2Flush | None) -> int:
        """Returns that of a usual step. An evaluation or a checkpoint would count only if it happened by."""
        return statistics.median_low(perform(self._peaks(flush), self._call))

    def _ordinary(self) -> Plan[tuple[float, float]]:
        while True:
            times = yield from self._timed()
            if not is_to_be_repeated(self._call):
                return times

    def _looped(self, steps: int) -> Plan[float]:
        synchronize = self._synchronize or (lambda: None)
        synchronize()
        start = clock.nanoseconds()
        for made in range(steps):
            yield
            self.calls += 1
            if is_to_be_repeated(self._call):
                # A shorter loop may fit between two such steps.
                return (yield from self._looped(max(1, made, steps // 2)))
        synchronize()
        return self._seconds(clock.nanoseconds() - start) / steps

    def _timed(self) -> Plan[tuple[float, float]]:
        self.calls += 1
        if self._prepare:
            self._prepare()
        if self._synchronize:
            self._synchronize()
        start = clock.nanoseconds()
        yield
        finished = returned = clock.nanoseconds()
        if self._synchronize:
            self._synchronize()
            finished = clock.nanoseconds()
        return self._seconds(finished - start), self._seconds(returned - start)

    def _peaks(self, flush: L2Flush | None) -> Plan[list[int]]:
        self.calls += _PEAK_STEPS
        peaks = []
        for _ in range(_PEAK_STEPS):
            torch.cuda.reset_peak_memory_stats()
            yield
            peaks.append(memory.peak_memory(flush))
        return peaks
