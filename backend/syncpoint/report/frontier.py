"""Describes latency against throughput in plain text: what to choose, and what fits in memory."""

from collections.abc import Iterator, Mapping

from pydantic import JsonValue

from syncpoint.contract.frontier import Configuration, Fit, Frontier
from syncpoint.report.grid import Cell, varied_among
from syncpoint.report.units import assignments, interval_of, joined, plural, quantity, seconds, value_text

LEGEND = "Latency is wall. ★ marks the best: no other is as good in both, and surely better in one."
HEADINGS = ("latency", "p99", "throughput")
_MOST_NAMED = 4
_WITHIN = {None: "", "yes": "within the limit", "unsure": "at the limit", "no": "over the limit"}


def varied(frontier: Frontier) -> list[str]:
    """Names the parameters that tell its configurations apart."""
    listed = [one.params for one in frontier.configurations]
    return varied_among(listed, frontier.batch) or list(listed[0])


def label(frontier: Frontier, one: Configuration) -> str:
    return labels(frontier)[frontier.configurations.index(one)]


def labels(frontier: Frontier) -> list[str]:
    names = varied(frontier)
    return [
        name_of(one.implementation, one.params, names) or frontier.benchmark
        for one in frontier.configurations
    ]


def by_latency(frontier: Frontier) -> list[tuple[str, Configuration]]:
    """Returns each configuration with its label."""
    labelled = zip(labels(frontier), frontier.configurations, strict=True)
    return sorted(labelled, key=lambda pair: pair[1].latency.median)


def name_of(implementation: str | None, params: Mapping[str, JsonValue], names: list[str]) -> str:
    settings = assignments({name: params[name] for name in names if name in params})
    return f"{implementation} ({settings})" if implementation and settings else implementation or settings


def rate(frontier: Frontier, one: Configuration) -> str:
    return quantity(one.throughput.median, f"{frontier.items}/s")


def cells(frontier: Frontier, one: Configuration) -> list[Cell]:
    latency, throughput = one.latency, one.throughput
    return [
        Cell(seconds(latency.median), interval_of(latency.median, latency.low, latency.high)),
        Cell(seconds(one.latency_p99)),
        Cell(
            rate(frontier, one), interval_of(throughput.median, throughput.low, throughput.high, "throughput")
        ),
    ]


def standing(frontier: Frontier, one: Configuration) -> str:
    return (
        "best within the limit" if one is frontier.chosen and one.within_limit else _WITHIN[one.within_limit]
    )


def headline(frontier: Frontier) -> str:
    limit = frontier.latency_limit
    if not (best := frontier.chosen):
        assert limit
        quickest = min(frontier.configurations, key=lambda one: one.latency.median)
        return (
            f"No configuration is surely within {seconds(limit)}. The lowest latency is "
            f"{seconds(quickest.latency.median)}, with {label(frontier, quickest)}."
        )
    return (
        f"The best throughput{f' within {seconds(limit)}' if limit else ''} is {rate(frontier, best)}, "
        f"with {label(frontier, best)}, at a latency of {seconds(best.latency.median)}."
    )


def details(frontier: Frontier) -> list[str]:
    return [*_of_the_choice(frontier), *_of_memory(frontier)]


def _of_the_choice(frontier: Frontier) -> Iterator[str]:
    found, limit, names = frontier.configurations, frontier.latency_limit, labels(frontier)
    best = frontier.chosen
    if tied := sorted(frontier.tied, key=lambda at: found[at].latency.median):
        listed = _some([f"{names[at]} at {seconds(found[at].latency.median)}" for at in tied])
        yield f"Its throughput cannot be told from that of {listed}."
    if best and limit and best.latency_p99 > limit:
        yield f"The limit applies to the median. Its p99, {seconds(best.latency_p99)}, is over the limit."
    least = best.throughput.median if best else 0
    close = [
        name
        for name, one in zip(names, found, strict=True)
        if one.within_limit == "unsure" and one.throughput.median > least
    ]
    if close:
        yield f"Too close to the limit to tell: {_some(close)}."


def _of_memory(frontier: Frontier) -> Iterator[str]:
    """Says the same thing once, for all the settings that it holds for."""
    names = varied_among([fit.params for fit in frontier.fits])
    groups: dict[str, list[str]] = {}
    for fit in frontier.fits:
        sentence = _what_fits(fit, frontier.batch or "")
        groups.setdefault(sentence, []).append(name_of(fit.implementation, fit.params, names))
    for sentence, settings in groups.items():
        yield (
            f"With {_some(settings)}, {sentence}."
            if len(groups) > 1
            else f"{sentence[0].upper()}{sentence[1:]}."
        )


def _what_fits(fit: Fit, batch: str) -> str:
    largest, too_large = value_text(fit.largest), value_text(fit.too_large)
    if fit.largest is None:
        return f"even {batch}={too_large} ran out of memory"
    if fit.too_large is None:
        return f"the largest {batch} measured, {largest}, fits in memory"
    if fit.too_large < fit.largest:
        return f"the largest {batch} that fits is {largest}, although {too_large} ran out of memory"
    return f"the largest {batch} that fits is {largest}, and {too_large} ran out of memory"


def _some(names: list[str]) -> str:
    more = [plural(len(names) - _MOST_NAMED, "other")] if names[_MOST_NAMED:] else []
    return joined([*names[:_MOST_NAMED], *more])
