"""Draws each implementation's time across a grid, and under that how far it is behind the fastest."""

import math
from collections.abc import Mapping
from typing import Any

from syncpoint.contract.ranking import Place
from syncpoint.contract.result import Result
from syncpoint.report import ranking
from syncpoint.report.units import assignments, scale_for, seconds
from syncpoint.web.figures import Figure, colour, plain, time_axis
from syncpoint.web.figures.grid import Point, Value, are_numbers, trace, x_axis

# The lower axis shows at least this ratio, so that noise does not look like a lead.
_LEAST_RATIO = 1.2
_ACROSS, _DIFFER = "combination", "outputs differ"
_CROSSES = {
    "mode": "markers",
    "marker": {"symbol": "x-thin", "size": 16, "line": {"color": colour("bad"), "width": 2}},
    "error_y": {"visible": False},
    "legendrank": 2_000,
}


def figure(params: Mapping[str, list[Any]], results: Mapping[str, Result]) -> Figure | None:
    """Takes the results by their URL. Returns None if nothing was timed."""
    varied = [name for name, values in params.items() if len(values) > 1]

    def x_of(result: Result) -> Any:
        chosen = {name: result.params[name] for name in varied}
        return chosen[varied[0]] if len(varied) == 1 else assignments(chosen)

    lines: dict[str, list[Point]] = {}
    for url, result in results.items():
        for place, _ in result.implementations:
            lines.setdefault(place.name, []).append(_point(url, x_of(result), result, place))
    points = [point for line in lines.values() for point in line]
    if not (times := [point.time.middle for point in points if point.time]):
        return None
    values, (divisor, symbol) = list(map(x_of, results.values())), scale_for(max(times), "seconds")
    traces = []
    for index, (name, line) in enumerate(lines.items()):
        for part, unit in (("time", divisor), ("ratio", 1)):
            traces.append(trace(index, name, line, _ACROSS, values, part, unit))
            if differing := [point for point in line if point.params[_DIFFER]]:
                traces.append(trace(index, _DIFFER, differing, _ACROSS, values, part, unit) | _CROSSES)
    for later in [one for one in traces if one["name"] == _DIFFER][1:]:
        later["showlegend"] = False
    metrics = " or ".join(sorted({one.ranking.metric for one in results.values() if one.ranking}))
    layout = {
        "showlegend": True,
        "scattermode": "overlay" if are_numbers(values) else "group",
        "scattergap": 0.7,
        "xaxis": x_axis(varied[0] if len(varied) == 1 else "", values) | {"anchor": "y2"},
        "yaxis": time_axis(f"{metrics} per call", min(times), max(times), divisor, symbol)
        | {"domain": [0.42, 1]},
        "yaxis2": _ratio_axis([point.ratio for point in points if point.ratio]),
    }
    return {"data": traces, "layout": layout}


def _point(url: str, x: Any, result: Result, place: Place) -> Point:
    where, time = {_ACROSS: x, _DIFFER: place.differs}, place.time
    if not time:
        return Point(url, where, "")
    standing = f"rank {ranking.rank(place)}" if place.rank else "not ranked"
    lines = [
        place.name,
        assignments(result.params),
        f"{seconds(time.value)} {ranking.margin(time)}, {standing}",
    ]
    hover = "<br>".join(map(plain, filter(None, [*lines, _DIFFER if place.differs else ""])))
    value = Value(time.value, time.low, time.high)
    ratio = Value(*(one / time.value * place.ratio for one in value)) if place.ratio else None
    return Point(url, where, hover, value, ratio=ratio)


def _ratio_axis(ratios: list[Value]) -> dict[str, Any]:
    low = min([1 / 1.03, *(one.low for one in ratios)])
    high = max([_LEAST_RATIO, *(one.high for one in ratios)])
    slowest = max([_LEAST_RATIO, *(one.middle for one in ratios)])
    tick = 1 + float(f"{slowest - 1:.1g}") if slowest < 2 else float(f"{slowest:.1g}")
    ends = [math.log10(low), math.log10(max(high, tick))]
    room = (ends[1] - ends[0]) * 0.12
    return {
        "type": "log",
        "domain": [0, 0.34],
        "range": [ends[0] - room, ends[1] + room],
        "tickvals": [1, tick],
        "ticktext": ["fastest", f"{tick:g}× slower"],
    }
