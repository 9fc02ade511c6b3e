"""Draws a timing's samples: their distribution, and their values in the order taken."""

import math
from collections import Counter

from syncpoint.contract.result import Metric
from syncpoint.report.units import plural, scale_for, seconds
from syncpoint.web.figures import Figure, axis, colour, time_axis, vertical_line

_MOST_BINS = 50
_NARROWEST_BIN_SECONDS = 1e-9
# Beyond this, a few slow calls would squeeze all the others into one bar.
_TAIL_SPREADS = 3
_LABEL = {"textposition": "end", "textangle": 0, "yanchor": "bottom"}


def histogram(name: str, metric: Metric, average: str = "median") -> Figure:
    samples = metric.samples or []
    divisor, symbol = scale_for(metric.median, "seconds")
    low = min(samples)
    high = max(sample for sample in samples if sample <= metric.p90 + _TAIL_SPREADS * (metric.p90 - low))
    shown = [sample for sample in samples if sample <= high]
    # Events tick in steps of 32 ns, and more bins than values would leave gaps that mean nothing.
    bins = min(_MOST_BINS, math.ceil(2 * math.sqrt(len(shown))), len(set(shown)))
    width = (high - low) / bins or metric.median / 100 or _NARROWEST_BIN_SECONDS
    counts = Counter(min(int((sample - low) / width), bins - 1) for sample in shown)
    beyond = len(samples) - len(shown)
    tail = f"<br>{plural(beyond, 'slower sample')} not shown, up to {seconds(max(samples))}" if beyond else ""
    return {
        "data": [
            {
                "type": "bar",
                "x": [(low + (index + 0.5) * width) / divisor for index in counts],
                "y": list(counts.values()),
                "width": 0.92 * width / divisor,
                "marker": {"color": colour("series-1")},
                "hovertemplate": f"%{{y}} near %{{x:.4~r}} {symbol}<extra></extra>",
            }
        ],
        "layout": {
            "xaxis": axis(f"{name} ({symbol}){tail}", showgrid=False),
            "yaxis": axis("samples"),
            "shapes": [
                vertical_line(metric.median / divisor, "text", "dash") | {"label": _LABEL | {"text": average}}
            ],
        },
    }


def sequence(name: str, metric: Metric) -> Figure:
    samples = metric.samples or []
    divisor, symbol = scale_for(metric.median, "seconds")
    return {
        "data": [
            {
                "type": "scatter",
                "mode": "markers",
                "x0": 1,
                "y": [float(f"{sample / divisor:.5g}") for sample in samples],
                "marker": {
                    "color": colour("series-1"),
                    "size": 3 if len(samples) > 200 else 6,
                    "opacity": 0.7,
                },
                "hovertemplate": f"sample %{{x}}: %{{y:.4~r}} {symbol}<extra></extra>",
            }
        ],
        "layout": {
            "xaxis": axis("sample, in the order taken", showgrid=False),
            "yaxis": time_axis(name, min(samples), max(samples), divisor, symbol),
        },
    }
