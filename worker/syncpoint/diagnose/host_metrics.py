"""Summarizes samples as metrics, and makes the metrics that need no GPU timer."""

import statistics
from collections.abc import Sequence

from syncpoint.contract.metrics import METRICS
from syncpoint.contract.result import HOST_CLOCK_SECONDS, Metric, Note, Result, SlowSamples, WarmUp
from syncpoint.estimate import estimate, percentile
from syncpoint.protocol.observations import HostTimings, Observations, Stop

_SLOW_RATIO = 3
_MOST_OF_THE_TIME = 0.5
_NOISY_RATIO = 2
_NOISY = "wall is known only roughly: its samples vary widely. A quieter host or a larger budget would help."
_ROUGH_LOOP = "loop is a mean over few of the rare slow calls, so it is rough. A larger budget would help."
_BRIEF_SECONDS = 1e-6
_BRIEF = "A call this brief is hard to tell from the cost of reading the clock. Use loop rather than wall."
_UNSTABLE = (
    "The time of a call never became stable: it kept changing through the warm-up or the sampling. "
    "Does each call leave more work for the next? These figures describe only the calls that were made."
)


def add_host_metrics(result: Result, observed: Observations) -> None:
    """Makes a metric of each observation that has a metric's name."""
    metrics = result.metrics
    result.unmeasured |= observed.unmeasured or {}
    for name in METRICS:
        # A timing that was to be retaken, and was then skipped, still has its earlier samples.
        value = None if name in result.unmeasured else getattr(observed, name, None)
        if isinstance(value, HostTimings):
            # A loop reads the clock once for many calls.
            is_brief = name != "loop" and statistics.median(value.samples) < _BRIEF_SECONDS
            metrics[name] = time_metric(value.samples, value.stop, HOST_CLOCK_SECONDS if is_brief else 0)
        elif isinstance(value, int | float):
            metrics[name] = count_metric([value])


def describe_calls(result: Result, observed: Observations) -> None:
    """Describes the warm-up, and says where the calls were too uneven or too brief for a median."""
    metrics, notes = result.metrics, result.notes
    if _hides_most_of_the_time(metrics["wall"]) and _hides_most_of_the_time(loop := metrics.get("loop")):
        # Rare slow calls take most of the time, yet most samples of loop contain none. So report the mean.
        assert loop and loop.samples
        mean = statistics.fmean(loop.samples)
        metrics["loop"] = _summary([mean], mean, min(loop.samples), max(loop.samples))
        notes.append(Note(kind="noisy", message=_ROUGH_LOOP, metric="loop"))
    result.first_call = observed.first_call
    if warmup := observed.warmup:
        result.warmup = WarmUp(calls=warmup.calls, seconds=warmup.seconds, settled=warmup.is_steady)
    wall, is_steady = metrics["wall"], warmup and warmup.is_steady
    if not is_steady:
        notes.append(Note(kind="unsettled", message=_UNSTABLE))
    if wall.median < _BRIEF_SECONDS:
        notes.append(Note(kind="brief", message=_BRIEF, metric="wall"))
    elif is_steady and wall.high > wall.low * _NOISY_RATIO:
        notes.append(Note(kind="noisy", message=_NOISY, metric="wall"))


def _hides_most_of_the_time(metric: Metric | None) -> bool:
    return bool(metric and metric.slow and metric.slow.share > _MOST_OF_THE_TIME)


def time_metric(samples: Sequence[float], stop: Stop | None, margin: float = 0.0) -> Metric:
    """Estimates the median. `margin` widens its interval by an error that all the samples share."""
    # No timer resolves a tenth of a nanosecond, and further digits would double a job's size.
    samples = [round(seconds, 10) for seconds in samples]
    median, low, high = estimate(samples)
    metric = _summary(samples, median, max(low - margin, low / 2), high + margin)
    slow = [seconds for seconds in samples if seconds > median * _SLOW_RATIO]
    slow_samples = SlowSamples(count=len(slow), share=sum(slow) / sum(samples))
    return metric.model_copy(update={"stop": stop, "slowest": max(samples), "slow": slow_samples})


def count_metric(samples: Sequence[float]) -> Metric:
    return _summary(samples, statistics.median_low(samples), min(samples), max(samples))


def _summary(samples: Sequence[float], median: float, low: float, high: float) -> Metric:
    p90, p99 = percentile(samples, 90), percentile(samples, 99)
    return Metric(
        median=median, low=low, high=high, p90=p90, p99=p99, count=len(samples), samples=list(samples)
    )
