"""Gives a test the figures that it may read after its call, as in `benchmark.stats["mean"]`."""

import statistics
from types import SimpleNamespace
from typing import Any

from syncpoint.estimate import percentile


class Stats:
    """They are of `wall`, in seconds. pytest-benchmark has each as an item, and under `stats`."""

    def __init__(self, samples: list[float]) -> None:
        q1, q3, mean = percentile(samples, 25), percentile(samples, 75), statistics.fmean(samples)
        self.iterations = 1
        self.stats = SimpleNamespace(
            data=samples,
            sorted_data=sorted(samples),
            rounds=len(samples),
            total=sum(samples),
            min=min(samples),
            max=max(samples),
            mean=mean,
            median=statistics.median(samples),
            stddev=statistics.stdev(samples) if len(samples) > 1 else 0,
            q1=q1,
            q3=q3,
            iqr=q3 - q1,
            ops=1 / mean,
        )

    def __getitem__(self, name: str) -> Any:
        return getattr(self.stats if hasattr(self.stats, name) else self, name)

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self.stats, name, getattr(self, name, default))
