"""Draws the time of each of a script's steps: the warm-up, the steady run and its periodic work."""

import statistics
from collections.abc import Mapping
from typing import Any

from syncpoint.contract.script import ScriptReport
from syncpoint.report import script
from syncpoint.report.units import scale_for, seconds
from syncpoint.web.figures import Figure, axis, colour, plain, time_axis

# Each kind of periodic work has a shape as well as a colour.
_MARKS = (("series-3", "diamond"), ("series-4", "square"), ("series-2", "triangle-up"), ("series-5", "x"))
_MANY_STEPS = 300


def figure(report: ScriptReport) -> Figure:
    """Numbers the steady steps from 1, and the warm-up backwards from 0, since not all of it is kept."""
    times, warm_up = report.step_times, report.warm_up_times
    mean = statistics.fmean(times)
    divisor, symbol = scale_for(mean, "seconds")

    def points(name: str, by_step: Mapping[int, float], **marker: Any) -> dict[str, Any]:
        return {
            "type": "scatter",
            "mode": "markers",
            "name": name,
            "x": list(by_step),
            "y": [float(f"{time / divisor:.5g}") for time in by_step.values()],
            "marker": marker,
            "hovertemplate": f"{name}<br>step %{{x}}: %{{y:.4~r}} {symbol}<extra></extra>",
        }

    size = 3 if len(times) > _MANY_STEPS else 5
    periodic = {position for work in report.periodic for position in work.steps}
    ordinary = {position + 1: time for position, time in enumerate(times) if position not in periodic}
    skipped = dict(enumerate(warm_up, 1 - len(warm_up)))
    data = [
        points("warm-up, left out", skipped, color=colour("muted"), symbol="circle-open", size=size + 1),
        points("steady step", ordinary, color=colour("series-1"), size=size),
    ]
    for index, work in enumerate(report.periodic):
        tone, shape = _MARKS[index % len(_MARKS)]
        name = plain(script.periodic_name(work) + (f" ({work.where})" if work.where else ""))
        by_step = {position + 1: times[position] for position in work.steps}
        # Open, so that a step with two kinds of work shows both.
        mark = {"symbol": f"{shape}-open", "size": 9, "line": {"width": 2}}
        data.append(points(name, by_step, color=colour(tone), **mark))
    data.append(
        {
            "type": "scatter",
            "mode": "lines",
            "name": f"mean, {seconds(mean)}",
            "x": [0.5, len(times) + 0.5],
            "y": [mean / divisor] * 2,
            "line": {"color": colour("text"), "width": 1, "dash": "dash"},
            "hoverinfo": "skip",
        }
    )
    band = {"type": "rect", "x0": 0.5 - len(warm_up), "x1": 0.5, "yref": "paper", "y0": 0, "y1": 1}
    shade = {"fillcolor": colour("line"), "opacity": 0.45, "line": {"width": 0}, "layer": "below"}
    every = [*warm_up, *times]
    return {
        "data": data,
        "layout": {
            "showlegend": True,
            "xaxis": axis(
                "step of the steady run", showgrid=False, tickformat=",d", **_whole_ticks(len(every))
            ),
            "yaxis": time_axis("time", min(every), max(every), divisor, symbol),
            "shapes": [band | shade],
        },
    }


def _whole_ticks(steps: int) -> dict[str, int]:
    return {"dtick": 1} if steps < 10 else {}
