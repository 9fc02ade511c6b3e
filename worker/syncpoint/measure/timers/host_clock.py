"""Times `wall`, `host` and `loop` with the host's clock."""

import itertools
from collections.abc import Callable

import torch

from syncpoint.measure.timers import clock
from syncpoint.python_versions import Self

_NANOSECOND = 1e-9
# Samples come in rounds. A fast call keeps running, unrecorded, to the end of its round, so that
# a few thousand samples still span enough time to see the host's speed vary.
_ROUND_NANOSECONDS = 10_000_000
_ROUND_SAMPLES = 100


class HostTimer:
    """Times calls from Python. `synchronize` is None on a CPU, where a call is over when it returns."""

    def __init__(
        self,
        call: Callable[[], object],
        synchronize: Callable[[], None] | None,
        prepare: Callable[[], None] | None = None,
    ) -> None:
        self._call, self._synchronize, self._prepare = call, synchronize, prepare
        self.calls = 0
        self._now = now = clock.nanoseconds
        self._reading_nanoseconds = min(-now() + now() for _ in range(200))

    @classmethod
    def on(cls, device: torch.device, call: Callable[[], object], prepare: Callable[[], None] | None) -> Self:
        # torch.cuda.synchronize spends microseconds in Python first, which would count as `wall`.
        return cls(call, torch.accelerator.synchronize if device.type == "cuda" else None, prepare)

    def once(self) -> tuple[float, float]:
        """Returns the `wall` and `host` seconds of one call."""
        call, synchronize, now = self._call, self._synchronize, self._now
        self.calls += 1
        if self._prepare:
            self._prepare()
        if synchronize:
            synchronize()
        start = now()
        call()
        finished = returned = now()
        if synchronize:
            synchronize()
            finished = now()
        return self._seconds(finished - start), self._seconds(returned - start)

    def round(self) -> list[tuple[float, float]]:
        end = self._now() + _ROUND_NANOSECONDS
        pairs = [self.once()]
        while self._now() < end:
            pair = self.once()
            if len(pairs) < _ROUND_SAMPLES:
                pairs.append(pair)
        return pairs

    def wall_round(self) -> list[float]:
        return [wall for wall, _ in self.round()]

    def loop(self, calls: int) -> float:
        """Returns the seconds per call in a back-to-back loop that is synchronized only at its ends."""
        call, synchronize, now = self._call, self._synchronize, self._now
        self.calls += calls
        if synchronize:
            synchronize()
        start = now()
        for _ in itertools.repeat(None, calls):
            call()
        if synchronize:
            synchronize()
        return self._seconds(now() - start) / calls

    def _seconds(self, nanoseconds: int) -> float:
        # Subtract the cost of reading the clock, which is several percent of a 1 µs call.
        return max(nanoseconds - self._reading_nanoseconds, 1) * _NANOSECOND
