"""Draws one call's timeline: the host, each GPU stream, and the depth of the launch queue.

A figure contains only what its window can show, so its size does not grow with the call's.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from syncpoint.contract.timeline import Timeline
from syncpoint.report import causes
from syncpoint.report.kernels import short_name
from syncpoint.report.units import line_or_call, scale_for, seconds
from syncpoint.web.figures import Figure, axis, colour, plain

# The window is cut into this many slots, each about two pixels wide.
_SLOTS = 400
_LINE_COLOURS = 5
_ROW_PIXELS, _QUEUE_PIXELS, _MARGIN_PIXELS = 34, 80, 70
_MOST_STREAMS = 12
_LONGEST_CODE = 60
# This many characters fit across the chart on a wide screen.
_CHARACTERS = 140
_FEWEST_CHARACTERS = 8
_FAINTEST = 0.3
_MAIN_SHARE = 0.8


class _Span(NamedTuple):
    start: int
    end: int
    line: int | None
    # Called only for the few that are drawn on their own.
    describe: Callable[[Any], tuple[str, str]]
    source: Any


class _Row(NamedTuple):
    title: str
    plural: str
    spans: list[_Span]
    marker: dict[str, Any] | None = None
    is_always_outlined: bool = False


def line_colour(line: int | None) -> str:
    return f"series-{(line - 1) % _LINE_COLOURS + 1 if line else _LINE_COLOURS + 1}"


def figure(timeline: Timeline, start: int | None = None, end: int | None = None, zoom: int = 1) -> Figure:
    """`start` and `end` choose a window, in nanoseconds. `zoom` adds the detail for magnifying it so much."""
    whole = max(timeline.end, 1)
    start = min(start or 0, whole - 1)
    end = min(end, whole) if end and end > start else whole
    divisor, symbol = scale_for(whole / 1e9, "seconds")
    unit = divisor * 1e9
    rows = [row for row in _rows(timeline) if row.spans]
    height = len(rows) * _ROW_PIXELS + _QUEUE_PIXELS
    split = _QUEUE_PIXELS / height
    moments, depths = zip(*_queue(timeline.queued(), start, end, _SLOTS * zoom), strict=True)
    return {
        "data": [
            *(_bars(row, start, end, unit, zoom) for row in rows),
            {
                "type": "scatter",
                "mode": "lines",
                "yaxis": "y2",
                "x": [moment / unit for moment in moments],
                "y": depths,
                "line": {"shape": "hv", "width": 1.5, "color": colour("muted")},
                "fill": "tozeroy",
                "fillcolor": colour("band"),
                "hovertemplate": "%{y} queued<extra></extra>",
            },
        ],
        "layout": {
            "height": height + _MARGIN_PIXELS,
            # Room for the toolbar.
            "margin": {"t": 32},
            "barmode": "overlay",
            "bargap": 0.2,
            "uniformtext": {"minsize": 10, "mode": "hide"},
            "xaxis": axis(
                f"time since the call began ({symbol})", range=[start / unit, end / unit], anchor="y2"
            ),
            "yaxis": {
                "domain": [split + 0.03, 1],
                "type": "category",
                "categoryarray": [row.title for row in reversed(rows)],
                "range": [-0.5, len(rows) - 0.5],
                "fixedrange": True,
                "showgrid": False,
            },
            "yaxis2": {
                "domain": [0, split - 0.02],
                "range": [0, max(*depths, 1) * 1.1],
                "tickvals": [0, max(*depths, 1)],
                "ticktext": ["0", f"{max(*depths, 1):,} queued"],
                "fixedrange": True,
            },
            "meta": {"nanoseconds": unit, "whole": whole},
        },
    }


def _rows(timeline: Timeline) -> Iterator[_Row]:
    names = timeline.names

    def of_line(span: Any) -> tuple[str, str]:
        origin, code = timeline.origin(span.line), timeline.code[span.line - 1].strip()[:_LONGEST_CODE]
        return f"{origin.number}: {code}", f"{line_or_call(origin)}: {code}"

    def on(line: int | None) -> str:
        return f" on {timeline.origin(line)}" if line else ""

    def of_module(span: Any) -> tuple[str, str]:
        return re.sub(r"^.*\.(?=[^\d.])", "", names[span.name]), names[span.name]

    def of_wait(span: Any) -> tuple[str, str]:
        cause = causes.NAMES[span.cause]
        return cause, f"Stall{on(span.line)}: {cause}\n{span.where}".strip()

    def of_work(span: Any) -> tuple[str, str]:
        call, name = timeline.calls[span.call], short_name(names[span.name])
        operator = "" if call.operator is None else f" by {names[call.operator]}"
        return (
            f"{timeline.origin(call.line).number}: {name}" if call.line else name,
            f"{name}\nlaunched{on(call.line)}{operator}",
        )

    def hatched(name: str) -> dict[str, Any]:
        pattern = {
            "shape": "/",
            "size": 6,
            "solidity": 0.2,
            "fgcolor": colour(f"{name}-hatch"),
            "bgcolor": colour(f"{name}-wash"),
        }
        return {"color": colour(f"{name}-wash"), "pattern": pattern, "line": {"color": colour(name)}}

    yield _Row("Host", "lines", [_Span(one.start, one.end, one.line, of_line, one) for one in timeline.lines])
    depth = min(1, max((one.depth for one in timeline.modules), default=0))
    modules = [
        _Span(one.start, one.end, None, of_module, one) for one in timeline.modules if one.depth == depth
    ]
    yield _Row("Modules", "modules", modules)
    waits = [_Span(one.start, one.end, one.line, of_wait, one) for one in timeline.waits]
    yield _Row("Host waits", "stalls", waits, hatched("bad"), is_always_outlined=True)
    streams: dict[int, list[_Span]] = {timeline.current_stream: []}
    for work in timeline.work:
        span = _Span(work.start, work.end, timeline.calls[work.call].line, of_work, work)
        has_row = work.stream in streams or len(streams) < _MOST_STREAMS
        streams.setdefault(work.stream if has_row else -1, []).append(span)
    titles = {timeline.current_stream: "Current stream", -1: "Other streams"}
    for stream, spans in streams.items():
        title = "GPU" if len(streams) == 1 else titles.get(stream, f"Stream {stream}")
        yield _Row(title, "operations", spans)
    idle = [
        _Span(start, end, None, lambda _: ("idle", "The GPU has nothing to run"), None)
        for start, end in timeline.idle
    ]
    yield _Row("GPU idle", "gaps", idle, hatched("warning"))


def _groups(spans: Sequence[_Span], start: int, end: int, slots: int) -> Iterator[list[_Span]]:
    """Groups the spans that are too narrow to tell apart."""
    slot, group = (end - start) / slots, list[_Span]()
    for span in sorted(
        (span for span in spans if span.end >= start and span.start <= end), key=lambda span: span.start
    ):
        if group and span.end - group[0].start > slot:
            yield group
            group = []
        group.append(span)
    if group:
        yield group


def _bars(row: _Row, start: int, end: int, unit: float, zoom: int) -> dict[str, Any]:
    slots = _SLOTS * zoom
    bases, widths, labels, hovers, colours, opacities, outlines = [], [], [], [], [], [], []
    for group in _groups(row.spans, start, end, slots):
        first, last = group[0].start, max(span.end for span in group)
        time = sum(span.end - span.start for span in group)
        if len(group) == 1:
            label, hover = group[0].describe(group[0].source)
        else:
            label, hover = "", f"{len(group):,} {row.plural}: zoom in to tell them apart"
        # Cut to the window, so that a label stays in sight. The thinnest bar must still be seen.
        first, last = max(first, start), min(last, end)
        bases.append(first / unit)
        widths.append(max(last - first, (end - start) / slots / 3) / unit)
        room = (last - first) * _CHARACTERS * zoom // (end - start)
        labels.append(plain(_fitted(label, room)))
        # An outline would make a thin bar look far longer than it is. But no stall may go unseen.
        outlines.append(1 if room or row.is_always_outlined else 0)
        hovers.append(plain(f"{hover}\n{seconds(time / 1e9)}").replace("\n", "<br>"))
        colours.append(colour(line_colour(_main_line(group))))
        opacities.append(round(max(_FAINTEST, min(1, time / max(last - first, 1))), 2))
    marker = row.marker or {"color": colours, "line": {"color": colour("card")}}
    return {
        "type": "bar",
        "name": row.title,
        "orientation": "h",
        "y": [row.title] * len(bases),
        "base": bases,
        "x": widths,
        "text": labels,
        "textposition": "inside",
        "insidetextanchor": "start",
        "textangle": 0,
        "textfont": {"size": 11, "color": colour("text" if row.marker else "on-accent")},
        "hovertext": hovers,
        "hoverinfo": "text",
        "marker": marker | {"opacity": opacities, "line": marker["line"] | {"width": outlines}},
    }


def _main_line(group: Sequence[_Span]) -> int | None:
    """Returns the line that fills most of a group, so that a loop's header does not make its body grey."""
    times = Counter[int | None]()
    for span in group:
        times[span.line] += span.end - span.start
    [(line, time)] = times.most_common(1)
    return line if time >= _MAIN_SHARE * times.total() else None


def _fitted(label: str, room: int) -> str:
    """Shortens a label. The line's number is cut last, so that colour is not the only sign of the line."""
    if len(label) <= room:
        return label
    number = label.partition(":")[0]
    if room < _FEWEST_CHARACTERS:
        return number if number.isdigit() and len(number) < room else ""
    return f"{label[: room - 1]}…"


def _queue(steps: Sequence[tuple[int, int]], start: int, end: int, count: int) -> list[tuple[int, int]]:
    """Thins the queue's depths to the lowest, highest and last of `count` slots, so that no peak is lost."""
    slots: dict[int, list[tuple[int, int]]] = {}
    kept = [(start, 0)]
    for moment, depth in steps:
        if moment <= start:
            kept[0] = (start, depth)
        elif moment <= end:
            slots.setdefault((moment - start) * count // (end - start), []).append((moment, depth))
    for slot in slots.values():
        chosen = {min(slot, key=lambda step: step[1]), max(slot, key=lambda step: step[1]), slot[-1]}
        kept += [step for step in slot if step in chosen]
    return [*kept, (end, kept[-1][1])]
