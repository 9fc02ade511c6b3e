"""Parses units, converts figures to the units in which they are stored, and says which way is better."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal, NamedTuple, TypedDict

from syncpoint.contract.metrics import IMPORT_UNITS, Direction
from syncpoint.contract.points import NewPoint
from syncpoint.imports.errors import quoted

Kind = Literal["time", "size", "rate", "percentage", "count", "other"]

_DIRECTIONS: dict[Kind, Direction] = {"time": "lower", "rate": "higher"}
_LARGEST = 1e100
_LONGEST_UNIT = 200


class Conversion(NamedTuple):
    """A figure times `factor` is in `unit`."""

    kind: Kind
    unit: str
    factor: float = 1.0


def _spelled(factors: dict[str, float]) -> dict[str, float]:
    """Lists each spelling, and the plural of those that are words rather than symbols."""
    singular = {word: factor for words, factor in factors.items() for word in words.split()}
    return {f"{word}s": factor for word, factor in singular.items() if len(word) > 2} | singular


_SECONDS = _spelled(
    {
        "ps picosecond": 1e-12,
        "ns nsec nano nanosec nanosecond": 1e-9,
        "us μs usec μsec micro microsec microsecond": 1e-6,
        "ms msec milli millisec millisecond": 1e-3,
        "s sec second": 1,
        "min minute": 60,
        "h hr hrs hour": 3_600,
    }
)
_BYTES = _spelled(
    {
        "b byte": 1,
        "kb kbyte kilobyte": 1e3,
        "mb mbyte megabyte": 1e6,
        "gb gbyte gigabyte": 1e9,
        "tb tbyte terabyte": 1e12,
        "kib kibibyte": 2**10,
        "mib mebibyte": 2**20,
        "gib gibibyte": 2**30,
        "tib tebibyte": 2**40,
        "kbit kilobit": 1e3 / 8,
        "mbit megabit": 1e6 / 8,
        "gbit gigabit": 1e9 / 8,
    }
)
_PREFIXES = {"k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15, "thousand": 1e3, "million": 1e6}
# A prefix is taken off these only, so that "msgs/s" is not a million "sgs".
_THINGS = (
    "op ops operation flop elem element item token tok sample req request image img it iter "
    "iteration row msg message pixel frame event key step call word query queries batches"
)
COUNTED_THINGS = frozenset(_spelled({_THINGS: 1}))
_SHORT_RATES = {"fps": "frames/s", "qps": "queries/s", "rps": "req/s", "iops": "ops/s"}
_PER = re.compile(r"\s*/\s*|[ _]per[ _]", re.IGNORECASE)


@lru_cache(maxsize=1_024)
def conversion(spelling: str) -> Conversion:
    """Returns the unit's kind and factor. An unknown unit stays as it was written."""
    text = unicodedata.normalize("NFKC", spelling).strip()
    # Bencher writes "nanoseconds (ns)".
    symbol = text.partition(" (")[2].removesuffix(")")
    known = _known(text.partition(" (")[0])
    if known and (not symbol or _known(symbol) is not None):
        return _known(symbol) or known
    return Conversion("other", spelling.strip())


def is_unit(spelling: str) -> bool:
    return conversion(spelling).kind != "other"


def is_speed(spelling: str) -> bool:
    return conversion(spelling).kind in ("time", "rate")


def _known(text: str) -> Conversion | None:
    if bit_rate := re.fullmatch(r"([kKMG])b/s(?:ec)?|([kKmMgG])(?:bps|BPS)", text):
        return Conversion("rate", "bytes/s", _PREFIXES[(bit_rate[1] or bit_rate[2]).lower()] / 8)
    # "GFLOPs" is as often an amount of work as a speed.
    if text.endswith("FLOPs"):
        return None
    text = re.sub(r"(?<=B)ps$|(?<=(?i:flop))[sS]$", "/s", text).casefold().removesuffix(".")
    amount, *divisors = _PER.split(_SHORT_RATES.get(text, text))
    if not divisors:
        return _plain(amount)
    if len(divisors) == 1 and divisors[0] in _SECONDS:
        return None if amount in _SECONDS else _rate(amount, _SECONDS[divisors[0]])
    # Every figure is per call, so "ns/iter" is a time and "B/op" a size.
    if len(divisors) == 1 and (divisors[0] in COUNTED_THINGS or divisors[0] in ("batch", "epoch", "run")):
        return _plain(amount)
    # As in "tokens/s/GPU", which is still a rate, but not the same one.
    if len(divisors) == 2 and divisors[0] in _SECONDS and amount not in _SECONDS:
        rate = _rate(amount, _SECONDS[divisors[0]])
        return rate._replace(unit=f"{rate.unit}/{divisors[1]}")
    return None


def _plain(word: str) -> Conversion | None:
    if word in _SECONDS:
        return Conversion("time", "seconds", _SECONDS[word])
    if word in _BYTES:
        return Conversion("size", "bytes", _BYTES[word])
    if word in ("%", "percent", "percentage", "pct"):
        return Conversion("percentage", "%")
    return Conversion("count", "count") if word in ("count", "counts", "#") else None


def _rate(amount: str, seconds: float) -> Conversion:
    if amount in _BYTES:
        return Conversion("rate", "bytes/s", _BYTES[amount] / seconds)
    thing, factor = amount or "1", 1.0
    for prefix, size in _PREFIXES.items():
        rest = amount.removeprefix(prefix)
        if rest != amount and (rest in COUNTED_THINGS or rest.startswith(" ")):
            thing, factor = rest.strip(), size
    return Conversion("rate", f"{'flop' if thing == 'flops' else thing}/s", factor / seconds)


class Converted(TypedDict):
    value: float
    low: float | None
    high: float | None
    unit: str | None
    direction: Direction | None


def figures_of(point: NewPoint) -> dict[str, Converted]:
    """Converts a point's figures, and gives each its own unit and direction. Raises ValueError."""
    others = [reading for name, reading in point.metrics.items() if name not in IMPORT_UNITS]
    metrics = {}
    for name, reading in point.metrics.items():
        unit, direction = point.unit, point.direction
        # Beside a metric that needs them, the point's unit and direction are not meant for built-in metrics.
        if name in IMPORT_UNITS and direction and any(other.direction is None for other in others):
            direction = None
        if name in IMPORT_UNITS and unit and not reading.unit and any(other.unit is None for other in others):
            if conversion(unit).unit == IMPORT_UNITS[name] and conversion(unit).factor != 1:
                raise ValueError(
                    f"{name} may be in {unit} or in {IMPORT_UNITS[name]}; give it a unit of its own"
                )
            unit = None
        unit, direction = reading.unit or unit, reading.direction or direction
        metrics[name] = converted(name, reading.value, reading.low, reading.high, unit, direction)
    return metrics


def converted(
    metric: str,
    value: float,
    low: float | None,
    high: float | None,
    unit: str | None,
    direction: Direction | None,
) -> Converted:
    """Converts one figure to its stored unit, and returns a Reading's fields. Raises ValueError."""
    own_unit = IMPORT_UNITS.get(metric)
    spelling = unit or own_unit
    kind, unit, factor = conversion(spelling or "")
    if len(unit) > _LONGEST_UNIT or not unit.isprintable():
        raise ValueError(f"the unit of {metric} must be one line of at most {_LONGEST_UNIT} characters")
    if own_unit and unit != own_unit:
        raise ValueError(f"{metric} is kept in {own_unit}, not {quoted(spelling)}; give it another name")
    if own_unit or kind in ("time", "size"):
        if value < 0:
            raise ValueError(f"{metric} is {value:g} {spelling}, but cannot be negative")
        low = low and max(low, 0.0)
    if not abs(value * factor) <= _LARGEST:
        raise ValueError(f"{metric} is {value:g}, which is out of range")
    if (low is not None and not -_LARGEST <= low * factor <= value * factor) or (
        high is not None and not value * factor <= high * factor <= _LARGEST
    ):
        low = high = None
    if factor != 1:
        value = _scaled(value, factor)
        low, high = low and _scaled(low, factor), high and _scaled(high, factor)
    direction = direction or usual_direction(metric, unit)
    return {"value": value, "low": low, "high": high, "unit": unit or None, "direction": direction}


def usual_direction(metric: str, unit: str | None) -> Direction | None:
    return "lower" if metric in IMPORT_UNITS else _DIRECTIONS.get(conversion(unit or "").kind)


def unit_factor(one: float, other: float, unit: str | None) -> float | None:
    """Returns the factor between two figures in this stored unit, if a misread unit or comma explains it."""
    if not (one and other) or (ratio := max(one / other, other / one)) <= 1:
        return None
    factors = _unit_factors(unit or "")
    return ratio if float(f"{ratio:.10g}") in factors else None


@lru_cache(maxsize=1_024)
def _unit_factors(unit: str) -> frozenset[float]:
    kind = conversion(unit).kind
    sizes = {1.0, 1e3}
    if kind == "time":
        sizes |= set(_SECONDS.values())
    elif unit in ("bytes", "bytes/s"):
        sizes |= set(_BYTES.values())
    if kind == "rate":
        sizes |= {*_PREFIXES.values(), 60, 3_600}
    return frozenset(float(f"{large / small:.10g}") for large in sizes for small in sizes if large > small)


def _scaled(value: float, factor: float) -> float:
    # Rounded, so that 12.3 ms and 0.0123 s are one number, and a duplicate is recognised.
    return float(f"{value * factor:.15g}")
