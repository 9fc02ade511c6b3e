"""Draws a benchmark's timings across its parameter grid. A comparison adds the baseline and the ratio."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from syncpoint.contract.fields import canonical_json
from syncpoint.contract.metrics import HEADLINES
from syncpoint.contract.result import Result
from syncpoint.report import comparison, long_names
from syncpoint.report.units import assignments, scale_for, seconds, uncertainty, value_text
from syncpoint.web.figures import Figure, axis, colour, plain, time_axis

_COLOURS = 6
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down")
# The ratio's axis shows at least this much on each side of 1, so that noise does not look like a change.
_LEAST_RATIO_RANGE = 1.1


class Value(NamedTuple):
    middle: float
    low: float
    high: float


class Point(NamedTuple):
    url: str
    params: Mapping[str, Any]
    hover: str
    # None where a combination failed, which breaks the line rather than bridging it.
    time: Value | None = None
    baseline: Value | None = None
    ratio: Value | None = None


def _point(url: str, result: Result, name: str) -> Point:
    hover, compared = f"{plain(assignments(result.params))}<br>{name} ", result.comparison
    change = compared.metrics.get(name) if compared and not compared.error else None
    if change and change.ratio and change.low and change.high:
        old, new = comparison.values(name, change)
        hover += f"{old} → {new}: {comparison.difference(name, change)} ({comparison.interval(name, change)})"
        # The interval is the ratio's. Much of either side's own noise is shared, and cancels.
        time, baseline = (Value(one, one, one) for one in (change.candidate, change.baseline))
        return Point(url, result.params, hover, time, baseline, Value(change.ratio, change.low, change.high))
    if metric := result.metrics.get(name):
        hover += f"{seconds(metric.median)} {uncertainty(name, metric)}"
        return Point(url, result.params, hover, Value(metric.median, metric.low, metric.high))
    return Point(url, result.params, hover)


def figure(params: Mapping[str, list[Any]], results: Mapping[str, Result], timing: str) -> Figure | None:
    """Takes the results by their URL. Returns None unless at least two have this timing."""
    measured = [result for result in results.values() if timing in result.metrics]
    if len(measured) < 2:
        return None
    varied = [name for name, values in params.items() if len(values) > 1]
    across = max(varied, key=lambda name: (are_numbers(params[name]), len(params[name])))
    values, others = params[across], [name for name in varied if name != across]

    # With one parameter there is a line for each timing. With more, there is one for each other value.
    names = [timing] if others else [*dict.fromkeys([timing, *reversed(HEADLINES)])]
    names = [name for name in names if any(name in result.metrics for result in measured)]
    lines: dict[str, list[Point]] = {}
    for url, result in results.items():
        for name in names:
            label = assignments({other: result.params[other] for other in others}) or name
            lines.setdefault(label, []).append(_point(url, result, name))

    points = [point for line in lines.values() for point in line]
    times = [value.middle for point in points for value in (point.time, point.baseline) if value]
    ratios = [point.ratio for point in points if point.ratio]
    divisor, symbol = scale_for(max(times), "seconds")
    call = "step" if any(result.script and result.script.step for result in measured) else "call"
    title = f"{timing if others or len(lines) == 1 else 'time'} per {call}"
    traces = [
        trace(index, label, line, across, values, part, 1 if part == "ratio" else divisor)
        for index, (label, line) in enumerate(lines.items())
        for part in (("time", "baseline", "ratio") if ratios else ("time",))
    ]
    layout = {
        "showlegend": len(traces) > 1,
        "scattermode": "overlay" if are_numbers(values) else "group",
        "scattergap": 0.7,
        "xaxis": x_axis(across, values),
        "yaxis": time_axis(title, min(times), max(times), divisor, symbol),
    }
    return {"data": traces, "layout": _with_ratios(layout, ratios) if ratios else layout}


def _with_ratios(layout: dict[str, Any], ratios: list[Value]) -> dict[str, Any]:
    """Adds a panel under the times, on a log scale so that half and double are equally far from 1."""
    widest = max(_LEAST_RATIO_RANGE, *(max(one.high, 1 / one.low) for one in ratios))
    tick = 1 + float(f"{widest - 1:.1g}") if widest < 2 else float(f"{widest:.1g}")
    reach = 1.2 * math.log10(max(widest, tick))
    ticks = {"tickvals": [1 / tick, 1, tick], "ticktext": [f"{tick:g}× faster", "same", f"{tick:g}× slower"]}
    same = {
        "type": "line",
        "xref": "paper",
        "x0": 0,
        "x1": 1,
        "yref": "y2",
        "y0": 1,
        "y1": 1,
        "layer": "below",
    }
    return layout | {
        "xaxis": layout["xaxis"] | {"anchor": "y2"},
        "yaxis": layout["yaxis"] | {"domain": [0.42, 1]},
        "yaxis2": {"type": "log", "domain": [0, 0.34], "range": [-reach, reach], **ticks},
        "shapes": [same | {"line": {"color": colour("muted"), "width": 1}}],
    }


def are_numbers(values: list[Any]) -> bool:
    return all(type(value) in (int, float) and abs(value) < 1e300 for value in values)


def x_axis(name: str, values: list[Any]) -> dict[str, Any]:
    labels = [plain(label) for label in long_names.distinct(list(map(value_text, values)), 40)]
    if not are_numbers(values):
        return axis(
            plain(name), tickvals=list(range(len(values))), ticktext=labels, range=[-0.5, len(values) - 0.5]
        )
    ticks = {"tickvals": values, "ticktext": labels} if len(values) <= 12 else {}
    return axis(plain(name), type="log" if max(values) >= 8 * min(values) > 0 else "linear", **ticks)


def trace(
    index: int, label: str, line: list[Point], across: str, values: list[Any], part: str, divisor: float
) -> dict[str, Any]:
    """Draws one part of a line's points: their time, their baseline's or their ratio."""
    numeric, spellings = are_numbers(values), [canonical_json(value) for value in values]

    def x_of(point: Point) -> Any:
        return point.params[across] if numeric else spellings.index(canonical_json(point.params[across]))

    line, is_baseline = sorted(line, key=x_of), part == "baseline"
    drawn: list[Value | None] = [getattr(point, part) for point in line]
    return {
        "type": "scatter",
        "mode": "lines+markers" if numeric else "markers",
        "name": plain(label) + (", baseline" if is_baseline else ""),
        "showlegend": part != "ratio",
        "yaxis": "y2" if part == "ratio" else "y",
        "offsetgroup": str(index),
        "x": [x_of(point) for point in line],
        "y": [one and one.middle / divisor for one in drawn],
        "error_y": {
            "visible": any(one and one.low < one.high for one in drawn),
            "array": [one and (one.high - one.middle) / divisor for one in drawn],
            "arrayminus": [one and (one.middle - one.low) / divisor for one in drawn],
            "thickness": 1,
        },
        "customdata": [point.url for point in line],
        "hovertext": [point.hover for point in line],
        "hoverinfo": "text",
        "line": {"dash": "dash" if is_baseline else "solid"},
        "marker": marker(index, 8 if numeric else 12, is_open=is_baseline),
    }


def marker(index: int, size: int, is_open: bool = False) -> dict[str, Any]:
    symbol = _SYMBOLS[index % len(_SYMBOLS)] + ("-open" if is_open else "")
    return {"color": colour(f"series-{index % _COLOURS + 1}"), "symbol": symbol, "size": size}
