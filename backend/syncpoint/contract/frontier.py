"""Sets latency against throughput over a benchmark's grid: what is best, what fits, and what meets a limit.

It follows from a job's results alone, so it is never stored, and a page can ask again with another limit.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Literal, cast

from pydantic import BaseModel, Field, JsonValue

from syncpoint.contract.benchmark import BenchmarkSpec
from syncpoint.contract.fields import canonical_json
from syncpoint.contract.result import Result

# The 95% interval of a configuration's latency is below the limit, includes it, or is above it.
WithinLimit = Literal["yes", "unsure", "no"]


class Figure(BaseModel):
    median: float = Field(description="The median")
    low: float = Field(description="The lower end of its interval")
    high: float = Field(description="The upper end")


class Configuration(BaseModel):
    """One combination that was measured. In a ranking, one implementation of it."""

    result: int = Field(description="The position of its result in the job")
    params: dict[str, JsonValue] = Field(description="Its parameters")
    implementation: str | None = Field(description="Its implementation's name, in a ranking")
    latency: Figure = Field(description="`wall`, in seconds")
    latency_p99: float = Field(description="The 99th percentile of `wall`")
    throughput: Figure = Field(description="Items a second")
    is_best: bool = Field(
        default=False, description="False if another is no worse in either, and surely better in one"
    )
    within_limit: WithinLimit | None = Field(
        default=None, description="Whether its latency is within the limit, if there is one"
    )

    def beats(self, other: "Configuration") -> bool:
        is_no_worse = (
            self.latency.median <= other.latency.median and self.throughput.median >= other.throughput.median
        )
        return is_no_worse and (
            self.latency.high < other.latency.low or self.throughput.low > other.throughput.high
        )


class Fit(BaseModel):
    """The batch sizes that fit in memory, of those tried with one value of each other parameter."""

    params: dict[str, JsonValue] = Field(description="The other parameters")
    implementation: str | None = Field(description="The implementation's name, in a ranking")
    largest: int | float | None = Field(description="The largest batch that was measured")
    too_large: int | float | None = Field(description="The smallest that ran out of memory")


class Frontier(BaseModel):
    benchmark: str
    # What the throughput counts.
    items: str
    configurations: list[Configuration]
    # The parameter that sets the batch size, if one is varied.
    batch: str | None
    fits: list[Fit]
    latency_limit: float | None
    # Indices into `configurations`: the highest throughput that is surely within any limit, and the
    # others within it whose intervals overlap that one's.
    choice: int | None
    tied: list[int]

    @property
    def chosen(self) -> Configuration | None:
        return None if self.choice is None else self.configurations[self.choice]


# A result's position, an implementation's name, and its own result.
_Tried = tuple[int, str | None, Result]


def of(
    benchmark: BenchmarkSpec, results: Mapping[int, Result], limit: float | None = None
) -> Frontier | None:
    """Takes the benchmark's results by their position. `limit` replaces the benchmark's own."""
    limit = limit or benchmark.latency_limit
    is_compared = any(result.comparison for result in results.values())
    if not limit and (is_compared or not benchmark.has_grid):
        return None
    tried = list(_tried(results))
    measured = [one for one in tried if one[2].items and one[2].metrics.keys() >= {"wall", "throughput"}]
    if not (measured and (items := measured[0][2].items)):
        return None
    # Images and tokens cannot share an axis.
    found = [
        _configuration(one, limit) for one in measured if one[2].items and one[2].items.name == items.name
    ]
    for one in found:
        one.is_best = not any(other.beats(one) for other in found)
    allowed = [index for index, one in enumerate(found) if one.within_limit in (None, "yes")]
    allowed.sort(key=lambda index: -found[index].throughput.median)
    batch = _batch_parameter(benchmark, results)
    return Frontier(
        benchmark=benchmark.name,
        items=items.name,
        configurations=found,
        batch=batch,
        fits=_fits(tried, batch) if batch else [],
        latency_limit=limit,
        choice=allowed[0] if allowed else None,
        tied=[at for at in allowed[1:] if found[at].throughput.high >= found[allowed[0]].throughput.low],
    )


def _tried(results: Mapping[int, Result]) -> Iterator[_Tried]:
    """Leaves out an implementation that its ranking rejected, so that it cannot win here instead."""
    for position, result in results.items():
        if not result.ranking:
            yield position, None, result
        for place, its in result.implementations:
            if place.rank or its.too_large:
                yield position, place.name, its


def _configuration(tried: _Tried, limit: float | None) -> Configuration:
    position, implementation, result = tried
    wall, rate = result.metrics["wall"], result.metrics["throughput"]
    within: WithinLimit | None = None
    if limit:
        within = "yes" if wall.high <= limit else "no" if wall.low > limit else "unsure"
    return Configuration(
        result=position,
        params=result.params,
        implementation=implementation,
        latency=Figure(median=wall.median, low=wall.low, high=wall.high),
        latency_p99=wall.p99,
        throughput=Figure(median=rate.median, low=rate.low, high=rate.high),
        within_limit=within,
    )


def _batch_parameter(benchmark: BenchmarkSpec, results: Mapping[int, Result]) -> str | None:
    """Returns the varied number that is named like a batch size, or else one that changes a call's items."""
    numbers = [
        name for name, values in benchmark.params.items() if len(values) > 1 and all(map(_is_number, values))
    ]
    in_items = re.findall(r"\w+", str(benchmark.items))
    candidates = [name for name in numbers if re.fullmatch(r"(?i)batch(_?size)?|bsz?", name)]
    candidates += [name for name in numbers if name in in_items or _changes_items(name, results)]
    return candidates[0] if candidates else None


def _changes_items(name: str, results: Mapping[int, Result]) -> bool:
    counts: dict[str, set[float]] = {}
    for result in results.values():
        if result.items:
            counts.setdefault(canonical_json(_without(name, result)), set()).add(result.items.count)
    return any(len(seen) > 1 for seen in counts.values())


def _fits(tried: list[_Tried], batch: str) -> list[Fit]:
    fits: dict[str, Fit] = {}
    for _, implementation, result in tried:
        # Any other failure says nothing about memory.
        if not _is_number(result.params.get(batch)) or (result.error and not result.is_out_of_memory):
            continue
        size, others = cast(float, result.params[batch]), _without(batch, result)
        empty = Fit(params=others, implementation=implementation, largest=None, too_large=None)
        fit = fits.setdefault(canonical_json([implementation, others]), empty)
        if result.error:
            fit.too_large = size if fit.too_large is None else min(size, fit.too_large)
        else:
            fit.largest = size if fit.largest is None else max(size, fit.largest)
    return list(fits.values())


def _without(name: str, result: Result) -> dict[str, JsonValue]:
    return {other: value for other, value in result.params.items() if other != name}


def _is_number(value: object) -> bool:
    return type(value) in (int, float)
