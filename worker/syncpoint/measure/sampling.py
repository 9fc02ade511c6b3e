"""The stopping rule: sample until the interval is tight or the time is spent."""

import time
from collections.abc import Callable
from typing import Literal

from syncpoint.measure.estimate import estimate

# Taken whatever the budget, since fewer give no usable interval.
FEWEST_SAMPLES = 3
MOST_SAMPLES = 10_000

# A handful of samples, or a moment's worth, can agree by luck.
_FEWEST_TIGHT_SAMPLES = 10
_SHORTEST_TIGHT_SECONDS = 0.1
# Each look at the interval is another chance of a lucky stop, so looks grow rarer.
_LOOK_GROWTH = 1.25

Stop = Literal["tight", "budget", "limit"]


def sample(
    draw: Callable[[], list[float]],
    budget_seconds: float,
    precision: float,
    clock: Callable[[], float] = time.perf_counter,
) -> tuple[list[float], Stop]:
    """Call `draw` for more samples until the median is known to within `precision` of itself."""
    samples: list[float] = []
    started, next_look = clock(), _FEWEST_TIGHT_SAMPLES
    while True:
        samples += draw()
        elapsed = clock() - started
        spent = elapsed >= budget_seconds and len(samples) >= FEWEST_SAMPLES
        full = len(samples) >= MOST_SAMPLES
        if spent or full or (len(samples) >= next_look and elapsed >= _SHORTEST_TIGHT_SECONDS):
            if estimate(samples).relative_half_width <= precision:
                return samples, "tight"
            if spent or full:
                return samples, "budget" if spent else "limit"
            next_look = round(len(samples) * _LOOK_GROWTH)
