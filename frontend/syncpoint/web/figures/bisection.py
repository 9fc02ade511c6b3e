"""Draws the commits that a bisection has tried, in their order, with the steps that it confirmed."""

from collections.abc import Callable
from typing import Any

from syncpoint.contract.bisection import Bisection, Commit, Course
from syncpoint.contract.metrics import METRICS
from syncpoint.report.units import quantity, scale_for, short_commit
from syncpoint.web.figures import Figure, axis, colour, plain


def levels(course: Course) -> dict[int, float]:
    """Chains the ratios from the good end, since the machine's speed differs from one job to the next."""
    found: dict[int, float] = {}
    for one in course.comparisons:
        if change := one.change:
            old = found.setdefault(one.old.position, change.baseline)
            is_exact = METRICS[course.metric].is_exact or not change.ratio
            found[one.new.position] = change.candidate if is_exact else old * (change.ratio or 1)
    return dict(sorted(found.items()))


def figure(bisection: Bisection, course: Course, link_to: Callable[[str], str]) -> Figure | None:
    if not (values := levels(course)):
        return None
    unit = METRICS[course.metric].unit
    divisor, symbol = scale_for(max(values.values()), unit)
    commits = {side.position: side for one in course.comparisons for side in (one.old, one.new)}
    jobs = {one.old.position: one.job for one in reversed(course.comparisons)}
    jobs |= {one.new.position: one.job for one in course.comparisons}

    def points(name: str, heights: dict[int, float], **style: Any) -> dict[str, Any]:
        return {
            "type": "scatter",
            "mode": "markers",
            "name": name,
            "x": list(heights),
            "y": [height / divisor for height in heights.values()],
            "customdata": [link_to(job) if (job := jobs[at]) else None for at in heights],
            "hovertext": [
                _label(commits[at], quantity(values[at], unit) if at in values else name) for at in heights
            ],
            "hoverinfo": "text",
            "cliponaxis": False,
            **style,
        }

    blamed = {one.position: values[one.position] for one in bisection.culprits if one.position in values}
    broken = dict.fromkeys(commits.keys() - values.keys(), min(values.values()))
    line = {"color": colour("muted"), "width": 1, "dash": "dot"}
    star = {"symbol": "star", "size": 18, "color": colour("bad")}
    traces = [
        points(
            "measured", values, mode="lines+markers", line=line, marker={"size": 8, "color": colour("accent")}
        ),
        points("broken", broken, marker={"symbol": "x", "size": 10, "color": colour("muted")}),
        points("culprit", blamed, marker=star, mode="markers+text", textposition="middle left"),
    ]
    traces[-1]["text"] = [short_commit(commits[at].commit) for at in blamed]
    shading = {"type": "rect", "yref": "paper", "y0": 0, "y1": 1, "opacity": 0.15, "line": {"width": 0}}
    layout = {
        "showlegend": True,
        "xaxis": axis(
            f"commits after {short_commit(bisection.good.commit)}",
            tickformat="d",
            nticks=min(bisection.bad.position + 1, 12),
        ),
        "yaxis": axis(f"{course.metric} ({symbol})" if symbol else course.metric),
        "shapes": [
            shading
            | {
                "x0": one.position - len(one.commits) + 0.5,
                "x1": one.position + 0.5,
                "fillcolor": colour("bad"),
            }
            for one in bisection.ranges
        ],
    }
    return {"data": [trace for trace in traces if trace["x"]], "layout": layout}


def _label(commit: Commit, value: str) -> str:
    return f"{short_commit(commit.commit)} {plain(commit.subject[:80])}<br>{value}"
