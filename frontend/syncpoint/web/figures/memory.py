"""Draws the GPU's memory over one call, stacked by what it holds."""

from collections.abc import Mapping

from syncpoint.contract.diagnosis import Line
from syncpoint.contract.memory import CATEGORIES, Category, MemoryStep, MemoryUse
from syncpoint.report.memory import size
from syncpoint.report.units import scale_for
from syncpoint.web.figures import Figure, axis, colour, plain

TONES: dict[Category, str] = {
    "parameters": "series-1",
    "optimizer_state": "series-4",
    "other": "series-6",
    "gradients": "series-3",
    "activations": "series-2",
    "temporaries": "series-5",
}


def figure(use: MemoryUse, links: Mapping[Line | None, str]) -> Figure | None:
    """Takes the URL of each line. Returns None if the call neither allocates nor frees."""
    if len(use.steps) < 2:
        return None
    divisor, symbol = scale_for(use.peak, "bytes")
    # A step lasts until the next, so the last one needs an end to be seen.
    steps, events = (
        [*use.steps, use.steps[-1]],
        [*(step.event for step in use.steps), use.steps[-1].event + 1],
    )
    totals = [sum(step.categories.values()) / divisor for step in steps]
    peak = totals.index(max(totals))
    layers = [
        {
            "type": "scatter",
            "mode": "lines",
            "name": name,
            "stackgroup": "memory",
            "x": events,
            "y": [float(f"{step.categories.get(category, 0) / divisor:.5g}") for step in steps],
            "line": {"shape": "hv", "width": 0.5, "color": colour("card")},
            "fillcolor": colour(TONES[category]),
            "hoverinfo": "skip",
        }
        for category, name in CATEGORIES.items()
        if any(step.categories.get(category) for step in steps)
    ]
    total = {
        "type": "scatter",
        "mode": "lines",
        "name": "In use",
        "showlegend": False,
        "x": events,
        "y": totals,
        "line": {"shape": "hv", "width": 1, "color": colour("text")},
        "customdata": [links.get(_line(step), "") for step in steps],
        "hovertext": [_hover(step) for step in steps],
        "hoverinfo": "text",
        "hoverlabel": {"align": "left"},
    }
    mark = {
        "x": events[peak],
        "y": totals[peak],
        "text": f"peak, {size(use.peak)}",
        "font": {"color": colour("text")},
        "arrowcolor": colour("text"),
        "arrowwidth": 1,
        "xanchor": "right" if events[peak] > events[-1] / 2 else "left",
        "ax": 0,
        "ay": -18,
    }
    return {
        "data": [*layers, total],
        "layout": {
            "showlegend": True,
            "legend": {"traceorder": "normal", "itemclick": False, "itemdoubleclick": False},
            "hovermode": "x",
            "hoverdistance": -1,
            "xaxis": axis("allocations and frees, in order", range=[0, events[-1]], showgrid=False)
            | ({"dtick": 1} if events[-1] < 10 else {}),
            "yaxis": axis(f"memory ({symbol})", range=[0, totals[peak] * 1.18]),
            "annotations": [mark],
        },
    }


def _line(step: MemoryStep) -> Line | None:
    return Line(step.file, step.line) if step.line else None


def _hover(step: MemoryStep) -> str:
    when = f"on {_line(step)}" if step.line else "in the call" if step.event else "as the call begins"
    parts = [
        f"{name}: {size(step.categories[category])}"
        for category, name in reversed(CATEGORIES.items())
        if step.categories.get(category)
    ]
    return "<br>".join([plain(f"{size(sum(step.categories.values()))} {when}"), *parts])
