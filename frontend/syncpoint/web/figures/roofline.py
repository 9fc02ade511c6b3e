"""Draws a roofline: each operator's FLOPs per byte against its FLOP/s, under the limits of the card."""

import bisect
import itertools
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from syncpoint.contract.diagnosis import CardPeaks, Diagnosis, Line, OperatorCost
from syncpoint.report import roofline
from syncpoint.report.kernels import short_name
from syncpoint.report.units import plural, quantity, seconds, share
from syncpoint.web.figures import Figure, axis, colour, plain

# A precision looks the same on every page. Any other, such as float8, has the last style.
_STYLES = {
    None: ("series-6", "circle"),
    "float32": ("series-3", "square"),
    "tf32": ("series-2", "diamond"),
    "bfloat16": ("series-1", "triangle-up"),
    "float16": ("series-4", "triangle-down"),
    "float64": ("series-5", "pentagon"),
}
_OTHER_STYLE = ("good", "hexagon")
_SMALLEST_PIXELS, _LARGEST_PIXELS = 7, 34
# Room around the points and the roofs' corners, as a factor.
_MARGIN = 4
# The slowest operators may be off the chart if they take no more than this share of the time.
_CROPPED_SHARE = 0.02
# They must also be below the memory roof at this many FLOPs per byte. A float32 add has 0.08.
_LEAST_USUAL_INTENSITY = 0.003
# This many characters fit across a phone.
_HOVER_WIDTH = 44


class _Point(NamedTuple):
    intensity: float
    rate: float
    url: str
    operator: OperatorCost


def figure(diagnosis: Diagnosis, links: Mapping[Line | None, str]) -> Figure | None:
    """Takes the URL of each line. Returns None if no operator has both FLOPs and bytes."""
    points = [
        _Point(one.flops / one.bytes, one.flops / one.gpu, links.get(one.where, f"#operator-{row}"), one)
        for row, one in enumerate(diagnosis.operators)
        if one.flops and one.bytes and one.gpu
    ]
    if not (points and (peaks := diagnosis.peaks)):
        return None
    precisions = [*dict.fromkeys(point.operator.precision for point in points)]
    roofs = _roofs(peaks, precisions)
    notable = _notable(points, peaks)
    across = [*(point.intensity for point in notable), *(rate / peaks.memory for rate in roofs.values())]
    left, right = min(across) / _MARGIN, max(across) * _MARGIN
    bottom = min(notable[0].rate, left * peaks.memory, *roofs.values()) / 2
    top = max([*(point.rate for point in points), *roofs.values()]) * _MARGIN
    outside = sum(point.rate < bottom or not left < point.intensity < right for point in points)
    cropped = f"<br>{plural(outside, 'brief operator')} off the chart" if outside else ""
    ridge = max(roofs.values(), default=top) / peaks.memory
    name = f"memory, {quantity(peaks.memory, 'bytes/s')}"
    traces = [_roof(name, [left, ridge], [left * peaks.memory, ridge * peaks.memory], "text", "solid")]
    for precision, rate in roofs.items():
        name, is_used = f"{plain(precision)}, {quantity(rate, 'FLOP/s')}", precision in precisions
        tone, dash = _STYLES.get(precision, _OTHER_STYLE)[0], "solid" if is_used else "dot"
        traces.append(_roof(name, [rate / peaks.memory, right], [rate, rate], tone, dash))
    longest = max(point.operator.gpu for point in points)
    for kind in precisions:
        chosen = [point for point in points if point.operator.precision == kind]
        traces.append(_markers(kind, chosen, longest, diagnosis.total.gpu))
    return {
        "data": traces,
        "layout": {
            "showlegend": True,
            "legend": {"itemsizing": "constant"},
            "xaxis": _log_axis(f"FLOPs per byte{cropped}", left, right, None),
            "yaxis": _log_axis("", bottom, top, "FLOP/s"),
        },
    }


def _notable(points: Sequence[_Point], peaks: CardPeaks) -> list[_Point]:
    """Returns those that set the axes, the slowest first. One on a scalar would squeeze the rest together."""
    slowest_first = sorted(points, key=lambda point: point.rate)
    times = list(itertools.accumulate(point.operator.gpu for point in slowest_first))
    brief = bisect.bisect(times, _CROPPED_SHARE * times[-1])
    far_below = sum(point.rate < _LEAST_USUAL_INTENSITY * peaks.memory for point in points)
    return slowest_first[min(brief, far_below) :]


def _roofs(peaks: CardPeaks, precisions: Sequence[str | None]) -> dict[str, float]:
    """Beside float32's roof is TF32's, which one setting gives. Without a matmul, float32's is for scale."""
    names = [name for name in precisions if name]
    names += ["tf32"] if "float32" in names else [] if names else ["float32"]
    # Both kinds of float8 run at one rate, and only one is measured.
    keys = {name: "float8_e4m3fn" if name.startswith("float8") else name for name in names}
    return {name: peaks.flops[key] for name, key in keys.items() if key in peaks.flops}


def _roof(name: str, x: list[float], y: list[float], tone: str, dash: str) -> dict[str, Any]:
    line = {"color": colour(tone), "width": 1.5, "dash": dash}
    return {
        "type": "scatter",
        "mode": "lines",
        "name": name,
        "x": x,
        "y": y,
        "line": line,
        "hoverinfo": "skip",
    }


def _markers(precision: str | None, points: Sequence[_Point], longest: float, whole: float) -> dict[str, Any]:
    tone, symbol = _STYLES.get(precision, _OTHER_STYLE)
    return {
        "type": "scatter",
        "mode": "markers",
        "name": f"{plain(precision)} operators" if precision else "operators with no matmul",
        "x": [point.intensity for point in points],
        "y": [point.rate for point in points],
        "customdata": [point.url for point in points],
        "hovertext": [_hover(point, whole) for point in points],
        "hoverinfo": "text",
        "hoverlabel": {"align": "left"},
        "marker": {
            "color": colour(tone),
            "symbol": symbol,
            "opacity": 0.7,
            # The area stands for the time.
            "size": [
                round(max(_SMALLEST_PIXELS, _LARGEST_PIXELS * math.sqrt(point.operator.gpu / longest)), 1)
                for point in points
            ],
            "line": {"color": colour("card"), "width": 1},
        },
    }


def _hover(point: _Point, whole: float) -> str:
    operator = point.operator
    lines = [
        ", ".join(filter(None, [operator.name, str(operator.where or ""), roofline.origin(operator)])),
        operator.inputs,
        f"Kernel: {short_name(operator.kernel)}",
        f"{seconds(operator.gpu)} in {plural(operator.count, 'call')}, "
        f"{share(operator.gpu / max(whole, operator.gpu))} of the GPU's time",
        f"{quantity(point.rate, 'FLOP/s')} at {quantity(point.intensity, None)} FLOPs per byte",
        f"{share(operator.efficiency or 0)} of the peak for {roofline.limit(operator)}",
    ]
    return "<br>".join(plain(part) for line in lines for part in textwrap.wrap(line, _HOVER_WIDTH))


def _log_axis(title: str, low: float, high: float, unit: str | None) -> dict[str, Any]:
    ends = [math.log10(low), math.log10(high)]
    ticks = [10.0**power for power in range(math.floor(ends[0]), math.ceil(ends[1]) + 1)]
    labels = [quantity(tick, unit) if tick >= 1 else f"{tick:g}" for tick in ticks]
    return axis(title, type="log", range=ends, tickvals=ticks, ticktext=labels)
