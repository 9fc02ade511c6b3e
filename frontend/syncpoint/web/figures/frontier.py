"""Draws latency against throughput, with the best configurations and the latency limit marked."""

from collections.abc import Callable
from typing import Any

from syncpoint.contract.frontier import Configuration, Frontier
from syncpoint.report import frontier
from syncpoint.report.units import scale_for, seconds, value_text
from syncpoint.web.figures import Figure, axis, colour, plain, time_axis, vertical_line
from syncpoint.web.figures.grid import marker

# More lines than this could not be told apart, so they become one cloud of points.
_MOST_LINES = 12
_MOST_LABELLED_POINTS = 30
# A limit further than this from every latency would squeeze the points into a corner.
_FURTHEST_LIMIT_RATIO = 10

_Labelled = list[tuple[str, Configuration]]


def figure(found: Frontier, link_to: Callable[[int], str]) -> Figure | None:
    """Has a line along the batch size for each setting of the rest. Returns None for a single point."""
    if len(listed := frontier.by_latency(found)) < 2:
        return None
    latencies, limit = [one.latency.median for _, one in listed], found.latency_limit
    if limit and not latencies[0] / _FURTHEST_LIMIT_RATIO < limit < latencies[-1] * _FURTHEST_LIMIT_RATIO:
        limit = None
    latencies += [limit] if limit else []
    x_unit, x_symbol = scale_for(max(latencies), "seconds")
    y_unit, y_symbol = scale_for(max(one.throughput.median for _, one in listed), f"{found.items}/s")

    def points(name: str, some: _Labelled, **style: Any) -> dict[str, Any]:
        return {
            "type": "scatter",
            "mode": "markers",
            "name": plain(name),
            "x": [one.latency.median / x_unit for _, one in some],
            "y": [one.throughput.median / y_unit for _, one in some],
            "customdata": [link_to(one.result) for _, one in some],
            "hovertext": [
                f"{plain(label)}<br>{seconds(one.latency.median)}, {plain(frontier.rate(found, one))}"
                for label, one in some
            ],
            "hoverinfo": "text",
            "cliponaxis": False,
            **style,
        }

    lines, traces = _lines(found), []
    for index, (name, line) in enumerate(lines.items() if len(lines) <= _MOST_LINES else [("", listed)]):
        mode = "lines+markers" if found.batch and len(lines) <= _MOST_LINES else "markers"
        traces.append(points(name, line, mode=mode, marker=marker(index, 8), showlegend=bool(name)))
    best = [(label, one) for label, one in listed if one.is_best]
    outline = {"symbol": "star-open", "size": 19, "color": colour("text"), "line": {"width": 1}}
    traces.append(points("among the best", best, marker=outline))
    if found.batch and len(best) <= _MOST_LABELLED_POINTS:
        sizes = [plain(value_text(one.params.get(found.batch, ""))) for _, one in best]
        traces[-1] |= {"mode": "markers+text", "text": sizes, "textposition": "top left"}
    if found.chosen and found.latency_limit:
        chosen = [(label, one) for label, one in listed if one is found.chosen]
        star = {"symbol": "star", "size": 19, "color": colour("good")}
        traces.append(points("best within the limit", chosen, marker=star))
    layout = {
        "showlegend": True,
        "xaxis": time_axis("latency", min(latencies), max(latencies), x_unit, x_symbol),
        "yaxis": axis(f"throughput ({plain(y_symbol)})", rangemode="tozero"),
    }
    if limit:
        legend = {"name": f"limit of {seconds(limit)}", "showlegend": True}
        layout["shapes"] = [vertical_line(limit / x_unit, "bad", "dash") | legend]
    return {"data": traces, "layout": layout}


def _lines(found: Frontier) -> dict[str, _Labelled]:
    others = [name for name in frontier.varied(found) if name != found.batch]
    lines: dict[str, _Labelled] = {}
    for label, one in zip(frontier.labels(found), found.configurations, strict=True):
        lines.setdefault(frontier.name_of(one.implementation, one.params, others), []).append((label, one))
    for line in lines.values():
        line.sort(
            key=lambda pair: (
                size if isinstance(size := pair[1].params.get(found.batch or ""), int | float) else 0
            )
        )
    return lines
