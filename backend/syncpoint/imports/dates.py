"""Parses dates as people and spreadsheets write them. A date without a time zone is in UTC."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from dateutil import parser

from syncpoint.imports.context import ImportContext
from syncpoint.imports.errors import UnreadableError, quoted

_YEAR_LAST = re.compile(
    r"(?:[^\W\d]+,? )?(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|(?<!-)\d\d)(?!\d),?(.*)", re.DOTALL
)
_NUMBER = re.compile(r"\d+([.,]\d+)?", re.ASCII)
# Only those abbreviations that have one meaning: CST and IST have several.
_ZONE_HOURS = {
    **{"UTC": 0, "GMT": 0, "Z": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "KST": 9},
    **{"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
}
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONGEST_DATE = 80
# A stored time is in UTC, where its day may be the one before or after the file's.
_DAY_SHIFTS = tuple(timedelta(days=days) for days in (0, -1, 1))


def read_dates(locations: Mapping[str, str], column: str, context: ImportContext) -> dict[str, datetime]:
    """Parses the keys of `locations`. All of them together decide the order of day and month."""
    order = context.choices.date_order or _order(locations, column, context)
    if any(map(_YEAR_LAST.fullmatch, locations)):
        context.date_order = order or context.date_order or "day-first"
    dates = {}
    for text, location in locations.items():
        try:
            dates[text] = _date(text, order != "month-first")
        except (ValueError, ArithmeticError):
            raise UnreadableError(
                f"{location}: {column} {quoted(text)} is not a {order + ' ' if order else ''}date "
                "from 1980 on; write it like 2026-12-01 or 2026-12-01T09:30:00+01:00"
            ) from None
    return dates


def numbered_date(text: str) -> datetime | None:
    """Parses 20261201, a spreadsheet's count of days, or Unix time; their ranges do not overlap."""
    if not _NUMBER.fullmatch(text):
        return None
    if len(text) in (8, 14) and re.fullmatch(r"(19|20)\d+", text):
        try:
            return datetime.strptime(text.ljust(14, "0"), "%Y%m%d%H%M%S").replace(tzinfo=UTC)
        except ValueError:
            return None
    number = float(text.replace(",", "."))
    if 36_526 <= number < 73_051:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(number * 86_400))
    for per_second in (1, 1e3, 1e6, 1e9):
        if 946_684_800 <= number / per_second < 4_102_444_800:
            return _UNIX_EPOCH + timedelta(seconds=number / per_second)
    return None


def swapped(time: datetime) -> datetime | None:
    """Returns what the other order of day and month would have given, if that is another date."""
    return time.replace(month=time.day, day=time.month) if time.month != time.day <= 12 else None


def are_swapped(one: datetime, other: datetime) -> bool:
    return any(swapped(one + shift) == other + shift for shift in _DAY_SHIFTS)


def _order(locations: Mapping[str, str], column: str, context: ImportContext) -> str | None:
    ambiguous = None
    for match in filter(None, map(_YEAR_LAST.fullmatch, locations)):
        first, second = int(match[1]), int(match[3])
        if (first > 12) != (second > 12):
            return "day-first" if first > 12 else "month-first"
        # Nobody writes the month first with dots.
        if first != second and first <= 12 and match[2] != ".":
            ambiguous = ambiguous or match[0]
    if ambiguous:
        doubt = f"{locations[ambiguous]}: {column} {quoted(ambiguous)} may have the day or the month first"
        context.ask("date_order", f"{doubt}; give the date order: day-first or month-first")
    return None


def _date(text: str, day_first: bool) -> datetime:
    if len(text) > _LONGEST_DATE:
        raise ValueError
    if _NUMBER.fullmatch(text):
        date = numbered_date(text)
    elif match := _YEAR_LAST.fullmatch(text):
        day, month = (match[1], match[3]) if day_first else (match[3], match[1])
        year = match[4] if len(match[4]) == 4 else ("20" if match[4] < "80" else "19") + match[4]
        # Built here, since dateutil would swap a month of 13 with the day.
        date = _unambiguous(f"{datetime(int(year), int(month), int(day)):%Y-%m-%d}{match[5]}")
    else:
        date = _unambiguous(text)
    if date is None or not 1980 <= date.year <= 9000:
        raise ValueError
    return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)


def _unambiguous(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        pass
    # Without a leading year or a month's name, dateutil would guess the order.
    if not re.search(r"^\d{4}|(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", text):
        return None
    # dateutil reads GMT+2 as POSIX does, two hours west.
    text = re.sub(r"(?:UTC|GMT) ?(?=[+-])", " ", text)
    # Google Benchmark once wrote 2015/03/17-18:40:25, whose time looks like an offset.
    text = re.sub(r"^(\d{4}/\d+/\d+)-", r"\1 ", text)
    # dateutil fills a missing part from the default, so two different defaults reveal it.
    one, other = (
        parser.parse(text, default=default, tzinfos=_offset_seconds)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
    )
    return one if one == other else None


def _offset_seconds(name: str | None, offset: int | None) -> int | None:
    if offset is not None or name is None:
        return offset
    if name not in _ZONE_HOURS:
        raise ValueError
    return _ZONE_HOURS[name] * 3_600
