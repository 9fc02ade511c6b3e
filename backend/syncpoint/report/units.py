"""Formats numbers, with their unit and three significant digits, and names of benchmarks and lines."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from syncpoint.contract.diagnosis import Line
from syncpoint.contract.metrics import METRICS
from syncpoint.contract.result import Items, Metric
from syncpoint.snippets.pasted import SETUP_NAME

_SCALES: dict[str | None, tuple[tuple[float, str], ...]] = {
    "seconds": ((1e-9, "ns"), (1e-6, "µs"), (1e-3, "ms"), (1, "s")),
    "bytes": ((1, "B"), (2**10, "KiB"), (2**20, "MiB"), (2**30, "GiB")),
    "bytes/s": ((1, "B/s"), (1e3, "kB/s"), (1e6, "MB/s"), (1e9, "GB/s"), (1e12, "TB/s")),
    "FLOP": tuple((1e3**power, f"{prefix}FLOP") for power, prefix in enumerate(["", *"kMGTP"])),
    "FLOP/s": tuple((1e3**power, f"{prefix}FLOP/s") for power, prefix in enumerate(["", *"kMGTP"])),
    "count": ((1, ""),),
    "share": ((0.01, "%"),),
}
_RATE_PREFIXES = ((1, ""), (1e3, "k "), (1e6, "M "), (1e9, "G "), (1e12, "T "))
_LARGEST_PLAIN = 1e15
_TIMES = {1: "once", 2: "twice"}
_FEWEST_FOR_A_RATE = 3
# Beyond this an interval is too lopsided for a plus or minus.
_WIDEST_PERCENT = 50
_MOST_LISTED_LINES = 4


def scale_for(value: float, unit: str | None) -> tuple[float, str]:
    """Returns the divisor and the symbol that suit a value. An imported figure may have any unit, or none."""
    prefixes = _RATE_PREFIXES if unit and unit.endswith("/s") else _RATE_PREFIXES[:1]
    scales = _SCALES.get(unit) or [(divisor, prefix + (unit or "")) for divisor, prefix in prefixes]
    # 999.5 of one unit would round to four digits, so it belongs to the next.
    fitting = [scale for scale in scales if abs(value) >= scale[0] * 0.9995]
    return fitting[-1] if fitting else scales[0]


def quantity(value: float, unit: str | None) -> str:
    divisor, symbol = scale_for(value, unit)
    size = abs(value) / divisor
    # 2.00 ms shows its precision, but 2.00 launches or 2.00 B would be silly.
    is_whole = size == round(size) and (symbol == "B" or unit not in ("seconds", "bytes"))
    digits = f"{size:,.0f}" if (is_whole or size >= 99.95) and size < _LARGEST_PLAIN else f"{size:#.3g}"
    return f"{'−' if value < 0 else ''}{digits}{'' if symbol == '%' else ' '}{symbol}".strip()


def figure(metric: str, value: float, items: Items | None = None) -> str:
    """With a result's `items`, its throughput names them, as in "310 tokens/s"."""
    spec = METRICS[metric]
    return quantity(value, f"{items.name}/s" if items and spec.work == "items" else spec.unit)


def seconds(value: float) -> str:
    return quantity(value, "seconds")


def uncertainty(name: str, metric: Metric) -> str:
    """Writes the wider side of a timing's interval in percent, or an exact metric's range if it varied."""
    if METRICS[name].is_time and metric.count == 1 and metric.low == metric.high:
        return "one sample"
    margin = max(metric.high - metric.median, metric.median - metric.low)
    percent = 100 * margin / metric.median if metric.median else math.inf
    if METRICS[name].is_exact or percent > _WIDEST_PERCENT:
        low, high = figure(name, metric.low), figure(name, metric.high)
        return "" if low == high else f"{low} to {high}"
    return f"±{percent:.0f}%" if percent >= 9.95 else f"±{max(percent, 0.1):.1f}%"


def interval_of(value: float, low: float, high: float, name: str = "wall") -> str:
    """Writes the uncertainty of a timing or a rate that has no samples of its own."""
    return uncertainty(name, Metric(median=value, low=low, high=high, p90=high, p99=high, count=0))


def printable(text: str) -> str:
    """Replaces terminal control codes, and characters that UTF-8 or XML cannot encode."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)


def value_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def assignments(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value_text(value)}" for name, value in values.items())


def case_label(benchmark: str, params: Mapping[str, Any]) -> str:
    return f"{benchmark} ({assignments(params)})" if params else benchmark


def short_commit(commit: str) -> str:
    return commit[:7] if re.fullmatch(r"[0-9a-f]{8,}", commit) else commit


def job_title(benchmarks: Sequence[str]) -> str:
    first, *others = dict.fromkeys(benchmarks)
    return f"{first} and {len(others)} more" if others else first


def plural(count: float, noun: str, many: str | None = None) -> str:
    return f"{count:,.0f} {noun if count == 1 else many or noun + 's'}"


def share(fraction: float) -> str:
    return f"{fraction:.0%}" if fraction >= 0.01 else "under 1%"


def how_often(per_call: float, unit: str = "call", calls_profiled: int | None = None) -> str:
    # Seen once or twice, it could be many times rarer, such as logging at every 100th step.
    if calls_profiled and per_call < 0.75 and (seen := round(per_call * calls_profiled)) < _FEWEST_FOR_A_RATE:
        return f"{_TIMES[max(seen, 1)]} in the {calls_profiled:,} {unit}s profiled"
    if per_call < 0.75:
        return f"in about one {unit} in {round(1 / per_call):,}" if per_call < 0.6 else f"in most {unit}s"
    times = round(per_call)
    about = "" if times == per_call else "about "
    return about + _TIMES.get(times, f"{times:,} times") + f" a {unit}"


def line_or_call(line: Line | None) -> str:
    """Returns the subject of a finding's sentence."""
    if line is None:
        return "The call"
    return str(line) if line.file else str(line).capitalize()


def source_line(file: str, number: int) -> str:
    """Also names a line of a snippet's set-up, or of a library."""
    return f"line {number} of the set-up" if file == SETUP_NAME else str(Line.of(file, number))


def line_tag(line: Line) -> str:
    """Names a line briefly, for a table's cell."""
    return f"{line.file.rpartition('/')[2]}:{line.number}" if line.file else str(line.number)


def lines_label(lines: Iterable[Line | None]) -> str:
    known = sorted({line for line in lines if line})
    if len(known) < 2:
        return str(known[0]) if known else "another thread"
    if known[0].file:
        named = [str(line) for line in known[: _MOST_LISTED_LINES - 1]]
        others = [plural(len(known) - len(named), "more line")] if len(known) > len(named) else []
        return joined([*named, *others])
    numbers = [str(line.number) for line in known]
    return f"lines {f'{numbers[0]} to {numbers[-1]}' if len(known) > _MOST_LISTED_LINES else joined(numbers)}"


def joined(parts: Sequence[str], word: str = "and") -> str:
    return f"{', '.join(parts[:-1])} {word} {parts[-1]}" if len(parts) > 1 else parts[0]


def first_few(names: Sequence[str], most: int = 3) -> str:
    """Lists them, as in "a, b, c and 2 more"."""
    return joined([*names[:most], *([f"{len(names) - most:,} more"] if names[most:] else [])])
