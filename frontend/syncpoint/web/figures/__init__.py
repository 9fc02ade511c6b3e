"""Builds Plotly figures as plain dictionaries.

A colour is the name of a CSS variable, which charts.js looks up for the current theme.
A point's `customdata` is the address that a click on it opens.
"""

import html
import math
import re
from typing import Any

from syncpoint.report.units import seconds

Figure = dict[str, Any]

_LOG_SPREAD = 15


def colour(name: str) -> str:
    return f"var(--{name})"


def plain(text: str) -> str:
    """Escapes text, since Plotly reads HTML in labels, links included, and %{...} in hover text."""
    return html.escape(text, quote=False).replace("%{", "&#37;{")


def axis(title: str, **settings: Any) -> dict[str, Any]:
    return {"title": {"text": title}, **settings}


def vertical_line(x: float | str, tone: str, dash: str) -> dict[str, Any]:
    line = {"color": colour(tone), "width": 1, "dash": dash}
    return {"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 0.97, "line": line}


def time_axis(title: str, low: float, high: float, divisor: float, symbol: str) -> dict[str, Any]:
    """Starts at zero, or is logarithmic with a unit on each tick if the times spread widely."""
    if low <= 0 or high < low * _LOG_SPREAD:
        return axis(f"{title} ({symbol})", rangemode="tozero")
    steps = (1,) if high > low * 300 else (1, 3)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ticks = [step * 10.0**power for power in powers for step in steps]
    labels = [re.sub(r"\.0+ ", " ", seconds(tick)) for tick in ticks]
    return axis(
        f"{title} (log scale)", type="log", tickvals=[tick / divisor for tick in ticks], ticktext=labels
    )
