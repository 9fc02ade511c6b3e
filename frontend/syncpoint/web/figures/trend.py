"""Draws one metric's history, for one series or several, with changes and notes marked on it."""

import bisect
import math
from collections.abc import Sequence
from datetime import datetime
from operator import attrgetter
from typing import Any, Literal

from syncpoint.report import alerts as alert_words
from syncpoint.report.units import quantity, scale_for, short_commit
from syncpoint.store.point_keys import is_commit
from syncpoint.store.tables import now
from syncpoint.trends import downsampling
from syncpoint.trends.chart import Line
from syncpoint.trends.points import Point
from syncpoint.web.figures import Figure, axis, colour, plain, vertical_line
from syncpoint.web.rendering import link

MOST_LINES = 6
MOST_POINTS = 600

_MOST_TICKS, _MOST_LABELS, _MOST_MARKED_POINTS = 5, 8, 100
_LONGEST_HOVER = 120
# An axis that hugs the data makes noise look like change.
_LEAST_MARGIN = 0.05
# Lines differ in their symbols too, for readers who cannot tell the colours apart.
_SYMBOLS = ("circle", "square", "diamond", "cross", "star", "hexagon")


class _Axis:
    """Spaces commits evenly, and gives a commit the same position in every line."""

    def __init__(self, lines: Sequence[Line], kind: Literal["commit", "date"]) -> None:
        self._by_date = kind == "date"
        first_of: dict[str, Point] = {}
        for line in reversed(lines):
            first_of |= {point.point_key: point for point in line.drawn}
        self._points = sorted(first_of.values(), key=attrgetter("time", "id"))
        self._positions = {point.point_key: index for index, point in enumerate(self._points)}

    def of(self, points: Sequence[Point]) -> Sequence[float | str]:
        if self._by_date:
            return [_date(point.time) for point in points]
        return [self._positions[point.point_key] for point in points]

    def at(self, time: datetime) -> float | str:
        """Returns the position of the first commit at or after a time."""
        index = bisect.bisect_left(self._points, time, key=lambda point: point.time)
        return _date(time) if self._by_date else min(index, len(self._points) - 0.6)

    def before(self, point: Point) -> float | str:
        return _date(point.time) if self._by_date else self._positions[point.point_key] - 0.5

    def layout(self) -> dict[str, Any]:
        if self._by_date:
            return axis("commit time (UTC)", type="date", showgrid=False)
        ticks = list(range(len(self._points)))[:: -math.ceil(len(self._points) / _MOST_TICKS)][::-1]
        return axis(
            "commits, by their time (UTC)",
            tickvals=ticks,
            ticktext=[_tick(self._points[index]) for index in ticks],
            range=[-0.5, len(self._points) - 0.5],
            showgrid=False,
        )

    def times(self) -> list[tuple[int, int]]:
        """Pairs positions with Unix times, so that the page can turn a zoom into dates."""
        last = len(self._points) - 1
        indexes = [] if self._by_date else [*range(0, last, math.ceil(len(self._points) / MOST_POINTS)), last]
        return [(index, int(self._points[index].time.timestamp())) for index in indexes]


def figure(lines: Sequence[Line], names: Sequence[str], by: Literal["commit", "date"]) -> Figure | None:
    """Draws all the lines, and marks the events of the first."""
    subject, shown = lines[0], [_thinned(line) for line in lines]
    counted = [point for points in shown for point in points]
    if not counted:
        return None
    x = _Axis(lines, by)
    divisor, symbol = scale_for(max(abs(point.value) for point in counted), subject.unit)
    lowest = min(point.value if point.low is None else point.low for point in counted) / divisor
    highest = max(point.value if point.high is None else point.high for point in counted) / divisor
    margin = max(max(abs(lowest), abs(highest)) * _LEAST_MARGIN, (highest - lowest) * 0.1) or 1
    bottom = max(lowest - margin, -margin / 10) if lowest >= 0 else lowest - margin
    # The events have a strip of their own above the data.
    top = highest + margin + (highest + margin - bottom) * 0.08
    data = [*_band(shown[0], x, divisor)]
    data += [
        _curve(line, points, names[number], number, x, divisor)
        for number, (line, points) in enumerate(zip(lines, shown, strict=True))
    ]
    data += _excluded(subject, x, divisor, bottom, top)
    events, rules = _events(subject, x)
    return {
        "data": data + events,
        "layout": {
            "xaxis": x.layout(),
            "yaxis": axis(
                plain(f"{subject.metric} ({symbol})" if symbol else subject.metric),
                range=[bottom, top],
                fixedrange=True,
            ),
            "yaxis2": {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True},
            "showlegend": len(lines) > 1,
            "legend": {"traceorder": "normal"},
            "shapes": [rule | {"layer": "below"} for rule in rules],
            "meta": {"times": x.times()},
        },
    }


def _thinned(line: Line) -> list[Point]:
    counted = line.counted
    starts = [line.index_of(step) for step in line.steps]
    edges = [index + offset for index in starts for offset in (-1, 0)]
    return [
        counted[index]
        for index in downsampling.downsample([point.value for point in counted], MOST_POINTS, edges)
    ]


def _band(points: Sequence[Point], x: _Axis, divisor: float) -> list[dict[str, Any]]:
    if all(point.low is None and point.high is None for point in points):
        points = []
    xs = x.of(points)
    lows = [(point.value if point.low is None else point.low) / divisor for point in points]
    highs = [(point.value if point.high is None else point.high) / divisor for point in points]
    # One point's band would have no width.
    if len(xs) == 1 and isinstance(xs[0], int):
        xs, lows, highs = [xs[0] - 0.05, xs[0] + 0.05], lows * 2, highs * 2
    edge: dict[str, Any] = {"type": "scatter", "mode": "lines", "x": xs, "line": {"width": 0}}
    edge |= {"hoverinfo": "skip", "showlegend": False}
    return [
        edge | {"y": lows, "name": "low"},
        edge | {"y": highs, "name": "high", "fill": "tonexty", "fillcolor": colour("band")},
    ]


def _curve(
    line: Line, points: Sequence[Point], name: str, number: int, x: _Axis, divisor: float
) -> dict[str, Any]:
    own, is_dense = colour(f"series-{number + 1}"), len(points) > _MOST_MARKED_POINTS
    marker: dict[str, Any] = {"size": 4 if is_dense else 8, "symbol": _SYMBOLS[number], "color": own}
    if any(point.flags for point in points):
        marker["size"] = [marker["size"] + 3 * bool(point.flags) for point in points]
        marker["symbol"] = [
            f"{_SYMBOLS[number]}-open-dot" if point.flags else _SYMBOLS[number] for point in points
        ]
    return {
        "type": "scatter",
        "mode": "lines+markers",
        "name": plain(name),
        "x": x.of(points),
        "y": [point.value / divisor for point in points],
        "ids": [str(point.id) for point in points],
        "customdata": _urls(line, points),
        "hovertext": [_hover(point, line.unit) for point in points],
        "hoverinfo": "text",
        "line": {"color": own, "width": 1.25 if is_dense else 2},
        "marker": marker,
    }


def _excluded(line: Line, x: _Axis, divisor: float, bottom: float, top: float) -> list[dict[str, Any]]:
    """Draws excluded points, clamped to the chart's edge so that an outlier does not set the scale."""
    points = [point for point in line.drawn if point.excluded][-MOST_POINTS:]
    inset = (top - bottom) * 0.02
    trace = {
        "x": x.of(points),
        "y": [min(max(point.value / divisor, bottom + inset), top - 6 * inset) for point in points],
        "customdata": [link("points", point.id) for point in points],
        "hovertext": [f"{_hover(point, line.unit)}<br>excluded" for point in points],
        "marker": {"size": 9, "symbol": "x", "color": colour("outline")},
    }
    return [_markers("excluded") | trace] if points else []


def _events(line: Line, x: _Axis) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    counted, traces, rules = line.counted, [], []
    if not counted:
        return [], []
    for name, tone, steps in (
        ("regressions", "bad", [step for step in line.steps if step.status not in ("improved", "false")]),
        ("improvements", "good", [step for step in line.steps if step.status == "improved"]),
    ):
        xs = [x.before(counted[line.index_of(step)]) for step in steps]
        rules += [vertical_line(at, tone, "dash") for at in xs]
        symbols = ["triangle-up" if step.after > step.before else "triangle-down" for step in steps]
        traces.append(
            _strip(name, xs, 0.97, [f"{alert_words.levels(step)}, {step.status}" for step in steps])
            | {
                "mode": "markers+text" if len(line.steps) <= _MOST_LABELS else "markers",
                "text": [plain(alert_words.size(step)) for step in steps],
                "textposition": "middle right",
                "textfont": {"color": colour(tone)},
                "customdata": [link("alerts", step.id) for step in steps],
                "marker": {"size": 11, "symbol": symbols, "color": colour(tone)},
            }
        )
    changed = [point for point in counted if point.id in line.environment_changes]
    xs = [x.before(point) for point in changed]
    rules += [vertical_line(at, "muted", "dot") for at in xs]
    texts = ["; ".join(line.environment_changes[point.id]) for point in changed]
    marker = {"size": 9, "symbol": "diamond", "color": colour("warning")}
    traces.append(_strip("environment", xs, 0.91, texts) | {"marker": marker})
    notes = [note for note in line.notes if note.time <= line.future_cutoff]
    texts = [f"{note.author}: {note.text}" for note in notes]
    marker = {"size": 9, "symbol": "square", "color": colour("series-4")}
    traces.append(_strip("notes", [x.at(note.time) for note in notes], 0.03, texts) | {"marker": marker})
    return [trace for trace in traces if trace["x"]], rules


def _markers(name: str) -> dict[str, Any]:
    return {"type": "scatter", "mode": "markers", "name": name, "hoverinfo": "text", "showlegend": False}


def _strip(name: str, xs: Sequence[float | str], height: float, texts: Sequence[str]) -> dict[str, Any]:
    hovers = [plain(text if len(text) <= _LONGEST_HOVER else f"{text[:_LONGEST_HOVER]}…") for text in texts]
    return _markers(name) | {
        "x": xs,
        "y": [height] * len(xs),
        "yaxis": "y2",
        "hovertext": hovers,
        "cliponaxis": False,
    }


def _urls(line: Line, points: Sequence[Point]) -> list[str]:
    """Builds the URLs directly, since the ids need no escaping and `link` is slow for a long history."""
    series = line.series.id
    return [f"/jobs/{one.job_id}?series={series}" if one.job_id else f"/points/{one.id}" for one in points]


def _date(time: datetime) -> str:
    return time.isoformat(" ", "milliseconds").removesuffix("+00:00")


def _tick(point: Point) -> str:
    has_commit = is_commit(point.point_key)
    name = plain(short_commit(point.commit or "")[:16]) if has_commit else f"{point.time:%H:%M}"
    year = "" if point.time.year == now().year else f"<br>{point.time.year}"
    return f"{name}<br>{point.time:%d %b}{year}"


def _hover(point: Point, unit: str | None) -> str:
    value = f"<b>{plain(quantity(point.value, unit))}</b>"
    if point.low is not None and point.high is not None and point.low != point.high:
        value += plain(f" ({quantity(point.low, unit)} to {quantity(point.high, unit)})")
    when = f"{plain(short_commit(point.commit or ''))} {point.time.isoformat(' ', 'minutes')[:16]} UTC"
    runs = [f"median of {point.runs:,} runs"] if point.runs > 1 else []
    return "<br>".join([value, when, *runs, *point.flags.split()])
