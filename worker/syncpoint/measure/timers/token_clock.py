"""Times a generation's first token and its later ones, as a client that streams them would see them."""

from collections.abc import Callable

import torch

from syncpoint.measure.timers import clock, stopping
from syncpoint.measure.timers.host_clock import HostTimer
from syncpoint.protocol.observations import HostTimings, Observations

_PRECISION = 0.01


class TokenClock:
    """Is a streamer for transformers' `generate`, which hands it the prompt and then each step's tokens.

    Those have been copied to the host by then, so the GPU has finished them. Timing a call with one new
    token instead would give the cache another size, and could make compiled code compile again.
    """

    def __init__(self, generate: Callable[[object], object], tokens: int) -> None:
        self._generate, self._tokens = generate, tokens
        self._moments: list[float] = []

    def put(self, tokens: torch.Tensor) -> None:
        self._moments.append(clock.seconds())

    def end(self) -> None:
        pass

    def measure(
        self, device: torch.device, flush: Callable[[], None] | None, budget_seconds: float
    ) -> Observations:
        timer, later = HostTimer.on(device, self._call, flush), list[float]()

        def draw() -> list[float]:
            timer.once()
            started, _prompt, *arrivals = self._moments
            if len(arrivals) != self._tokens:
                raise ValueError(f"it streamed {len(arrivals)} of {self._tokens} tokens")
            if self._tokens > 1:
                later.append((arrivals[-1] - arrivals[0]) / (self._tokens - 1))
            return [arrivals[0] - started]

        first, stop = stopping.sample(draw, budget_seconds, _PRECISION)
        return Observations(
            first_token=HostTimings(first, stop), next_token=HostTimings(later, stop) if later else None
        )

    def _call(self) -> None:
        self._moments = [clock.seconds()]
        self._generate(self)
