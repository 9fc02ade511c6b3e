"""One metric of one series over its runs, with its uncertainty."""

import math
from collections.abc import Sequence
from typing import Any

from syncpoint.contract.history import HistoryItem
from syncpoint.report.units import quantity, scale_for, short_commit
from syncpoint.web.figures import Figure, axis, colour, plain
from syncpoint.web.rendering import link

_MOST_TICKS = 6
# An axis that hugs the data makes noise look like change.
_LEAST_MARGIN = 0.05


def figure(points: Sequence[tuple[HistoryItem, list[str]]]) -> Figure:
    items = [item for item, _ in points]
    divisor, symbol = scale_for(max(item.value for item in items), items[0].unit)
    # Evenly spaced, since runs come in bursts and several may share a commit's time.
    places = list(range(len(items)))
    lows = [(item.value if item.low is None else item.low) / divisor for item in items]
    highs = [(item.value if item.high is None else item.high) / divisor for item in items]
    margin = max(max(highs) * _LEAST_MARGIN, (max(highs) - min(lows)) * 0.1) or 1
    # One point's band would have no width.
    band_places, repeat = (places, 1) if len(items) > 1 else ([-0.05, 0.05], 2)
    edge = {"type": "scatter", "mode": "lines", "x": band_places, "line": {"width": 0}, "hoverinfo": "skip"}
    ticks = places[:: -math.ceil(len(places) / _MOST_TICKS)][::-1]
    return {
        "data": [
            edge | {"y": lows * repeat, "name": "low"},
            edge | {"y": highs * repeat, "name": "high", "fill": "tonexty", "fillcolor": colour("band")},
            {
                "type": "scatter",
                "mode": "lines+markers",
                "name": "median",
                "x": places,
                "y": [item.value / divisor for item in items],
                "customdata": [item.job and link("jobs", item.job, series=item.series) for item in items],
                "hovertext": [_hover(item, changes) for item, changes in points],
                "hoverinfo": "text",
                "line": {"color": colour("series-1"), "width": 2},
                "marker": {
                    "size": [11 if item.flags else 8 if len(items) < 100 else 4 for item in items],
                    "symbol": ["triangle-up" if item.flags else "circle" for item in items],
                    "color": [colour("warning" if item.flags else "series-1") for item in items],
                },
            },
        ],
        "layout": {
            "xaxis": axis(
                "runs, by commit time (UTC)",
                tickvals=ticks,
                ticktext=[_tick(items[place]) for place in ticks],
                range=[-0.5, len(items) - 0.5],
                showgrid=False,
            ),
            "yaxis": axis(
                f"{items[0].metric} ({symbol})" if symbol else items[0].metric,
                range=[max(min(lows) - margin, -margin / 10), max(highs) + margin],
            ),
            "shapes": [_boundary(place) for place, (_, changes) in enumerate(points) if changes],
        },
    }


def _tick(item: HistoryItem) -> str:
    name = plain(short_commit(item.commit)[:16]) if item.commit else f"{item.time:%H:%M}"
    return f"{name}<br>{item.time:%d %b}"


def _hover(item: HistoryItem, changes: list[str]) -> str:
    lines = [f"<b>{quantity(item.value, item.unit)}</b>"]
    if item.low is not None and item.high is not None and item.low != item.high:
        lines[0] += f" ({quantity(item.low, item.unit)} to {quantity(item.high, item.unit)})"
    lines.append(f"{plain(short_commit(item.commit or ''))} {item.time:%d %b %Y %H:%M} UTC".strip())
    return "<br>".join([*lines, *(plain(remark) for remark in (*item.flags, *changes))])


def _boundary(place: int) -> dict[str, Any]:
    line = {"color": colour("muted"), "width": 1, "dash": "dot"}
    return {
        "type": "line",
        "x0": place - 0.5,
        "x1": place - 0.5,
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "line": line,
    }
