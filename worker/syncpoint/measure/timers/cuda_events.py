"""Times `gpu` with two CUDA events around the call. `blocking_kernel` explains the method."""

from collections.abc import Callable

import torch

from syncpoint.measure.timers import clock, stopping
from syncpoint.measure.timers.gpu_call import GpuCall
from syncpoint.measure.timers.plans import Plan, is_to_be_repeated, perform
from syncpoint.protocol.observations import EventTimings

_PRECISION = 0.005
# Recording two events and querying one takes the host this long at most.
_EVENT_SECONDS = 100e-6
_BLOCK_MARGIN = 1.5
_BLOCK_GROWTH = 3
_BLOCK_TRIES = 3
LONGEST_BLOCK_SECONDS = 1.0
_ROUND_SECONDS = 0.01
_FEWEST_REFERENCES = 30


class EventTimer:
    def __init__(self, gpu: GpuCall) -> None:
        self._gpu = gpu
        self._start, self._end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self._block_seconds = 0.0
        self._stays_blocked = True
        # Each call's time, and whether its blocking kernel lasted until it was queued.
        self._taken: list[tuple[float, bool]] = []
        self._references: list[float] = []

    def measure(self, host_seconds: float, budget_seconds: float) -> EventTimings:
        block_was_ample = self._choose_block(host_seconds)
        _, stop = stopping.sample(self._round, budget_seconds, _PRECISION)
        for _ in range(_FEWEST_REFERENCES - len(self._references)):
            self._take_reference()
        samples = self._valid_since(0)
        return EventTimings(
            samples=samples,
            stop=stop,
            stayed_blocked=self._stays_blocked,
            block_was_ample=block_was_ample,
            discarded=len(self._taken) - len(samples),
            reference=self._references,
        )

    def _choose_block(self, host_seconds: float) -> bool:
        """Finds a length that lasts. Returns whether the longest one tried would outlast a normal call."""
        needed = host_seconds * _BLOCK_MARGIN + _EVENT_SECONDS
        for attempt in range(_BLOCK_TRIES):
            self._block_seconds = min(needed * _BLOCK_GROWTH**attempt, LONGEST_BLOCK_SECONDS)
            if self._time_call()[1]:
                return True
            if self._block_seconds == LONGEST_BLOCK_SECONDS:
                break
        self._stays_blocked, self._block_seconds = False, min(needed, LONGEST_BLOCK_SECONDS)
        return needed * _BLOCK_GROWTH <= LONGEST_BLOCK_SECONDS

    def _round(self) -> list[float]:
        first, end = len(self._taken), clock.seconds() + _ROUND_SECONDS
        while clock.seconds() < end:
            # The pair's cost moves by 0.2 µs within a process, so it is measured between the samples.
            self._take_reference()
            self._taken.append(self._time_call())
        missed = sum(not lasted for _, lasted in self._taken)
        if missed > max(len(self._taken) / 2, stopping.FEWEST_SAMPLES):
            self._stays_blocked = False
        return self._valid_since(first)

    def _valid_since(self, first: int) -> list[float]:
        return [seconds for seconds, lasted in self._taken[first:] if lasted or not self._stays_blocked]

    def _time_call(self) -> tuple[float, bool]:
        while True:
            if self._gpu.flush:
                self._gpu.flush()
            taken = self._time(self._gpu.call, max(self._block_seconds, self._gpu.cooldown_seconds))
            if not is_to_be_repeated(self._gpu.call):
                return taken

    def _take_reference(self) -> None:
        # Run it once first: the benchmark has evicted it from the caches, which would add 0.4 µs.
        self._gpu.reference()
        seconds, lasted = self._time(self._gpu.reference, 2 * _EVENT_SECONDS)
        if lasted:
            self._references.append(seconds)

    def _time(self, work: Callable[[], object], block_seconds: float) -> tuple[float, bool]:
        return perform(self._between_events(block_seconds), work)

    def _between_events(self, block_seconds: float) -> Plan[tuple[float, bool]]:
        stream = torch.cuda.current_stream()
        self._gpu.block(block_seconds)
        self._start.record(stream)
        yield
        self._end.record(stream)
        lasted = not self._start.query()
        torch.cuda.synchronize()
        return self._start.elapsed_time(self._end) / 1e3, lasted
