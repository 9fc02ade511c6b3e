"""Finds the figures in an uploaded result that no measurement could give, and that pages could not show."""

from collections.abc import Iterator
from typing import Any

from syncpoint.contract.diagnosis import Diagnosis
from syncpoint.contract.metrics import METRICS
from syncpoint.contract.ranking import Ranking
from syncpoint.contract.result import Metric, Result
from syncpoint.contract.script import ScriptReport

_LARGEST = 1e100
_CLOCKS = ("sm_mhz_low", "sm_mhz_high", "memory_mhz")


def problems_of(result: Result) -> Iterator[str]:
    for name, metric in result.metrics.items():
        yield from _of_metric(name, metric)
    if has_huge_number(result.model_dump(exclude={"params"})):
        yield "has a number above 1e100"
    for name in _needed_metrics(result):
        if name not in result.metrics:
            yield f"lacks the metric {name}, which its other figures come with"
    if result.diagnosis:
        yield from _of_diagnosis(result.diagnosis)
    for name, change in result.comparison.metrics.items() if result.comparison else ():
        if _any_negative(change.ratio, change.low, change.high, change.threshold):
            yield f"has a negative ratio or threshold in its comparison of {name}"
    if result.ranking:
        yield from _of_ranking(result.ranking)
    if result.script:
        yield from _of_script(result.script)
    yield from _of_environment(result.environment)


def has_huge_number(document: Any) -> bool:
    if isinstance(document, dict | list | tuple):
        return any(map(has_huge_number, document.values() if isinstance(document, dict) else document))
    return isinstance(document, int | float) and abs(document) > _LARGEST


def _of_metric(name: str, metric: Metric) -> Iterator[str]:
    figures = [metric.median, metric.low, metric.high, metric.p90, metric.p99, *(metric.samples or ())]
    if not all(0 <= figure <= _LARGEST for figure in figures):
        yield f"has a figure for {name} that is negative, or above 1e100"
    if not metric.low <= metric.median <= metric.high:
        yield f"has a median for {name} that is not between its low and its high"
    if metric.samples and metric.p90 < min(metric.samples):
        yield f"has a p90 for {name} that is below every sample"


def _needed_metrics(result: Result) -> list[str]:
    if result.error:
        return []
    needed = ["loop" if result.script and result.script.step else "wall"]
    needed += ["wall", "host"] if result.diagnosis or "busy" in result.metrics else []
    needed += ["launches"] if "busy" in result.metrics else []
    return needed + [timing for name in result.metrics if name in METRICS and (timing := METRICS[name].per)]


def _of_diagnosis(diagnosis: Diagnosis) -> Iterator[str]:
    if any(one.count < 1 for one in diagnosis.kernels):
        yield "has a kernel with a count below 1"
    if any(_any_negative(one.gpu, one.flops, one.bytes) for one in diagnosis.operators):
        yield "has an operator with a negative time or amount of work"
    if (peaks := diagnosis.peaks) and min(peaks.memory, peaks.cache, *peaks.flops.values()) <= 0:
        yield "has a peak of the card that is not above zero"


def _of_ranking(ranking: Ranking) -> Iterator[str]:
    for place in ranking.places:
        if (time := place.time) and not 1 / _LARGEST < time.low <= time.value <= time.high:
            yield "has a ranked time that is not above zero, or not between its low and its high"
        if place.ratio is not None and place.ratio < 1 / _LARGEST:
            yield "has a ratio in its ranking that is not above zero"
        if place.rank is not None and not (place.rank > 0 and place.time and place.ratio):
            yield "has a rank below 1, or one without its time and its ratio"


def _any_negative(*figures: float | None) -> bool:
    return any(figure is not None and figure < 0 for figure in figures)


def _of_script(report: ScriptReport) -> Iterator[str]:
    if (report.step and not report.step_times) or (report.start_up is not None and not report.warm_up_times):
        yield "has a script whose steps lack their step_times or warm_up_times"
    if any(time <= 0 for time in (*report.warm_up_times, *report.step_times)):
        yield "has a script with a step that took no time"
    if not all(0 <= step < len(report.step_times) for work in report.periodic for step in work.steps):
        yield "has periodic work in a step that the script's step_times lack"


def _of_environment(facts: dict[str, Any]) -> Iterator[str]:
    clocks = facts.get("clocks", {})
    if not isinstance(clocks, dict):
        yield "should have an object in environment.clocks"
        return
    numbers = [facts.get("event_pair_seconds"), *map(clocks.get, _CLOCKS)]
    if not all(isinstance(one, int | float | None) for one in numbers) or (
        clocks.get("sm_mhz_low") and clocks.get("sm_mhz_high") is None
    ):
        yield "should have numbers in environment.clocks and environment.event_pair_seconds"
