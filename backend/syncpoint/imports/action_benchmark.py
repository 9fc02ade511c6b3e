"""github-action-benchmark's custom JSON: customSmallerIsBetter and customBiggerIsBetter."""

import re
from collections.abc import Iterator

from syncpoint.imports.drafts import Draft, Figure
from syncpoint.imports.errors import quoted
from syncpoint.imports.json_entries import Entry
from syncpoint.imports.request import Request
from syncpoint.imports.unit_names import conversion

_KEYS = ("name", "unit", "value", "range", "extra")
_NUMBER = r"((?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?)"
_PLUS_OR_MINUS = re.compile(rf"(?:±|\+/?-|(?i:std ?dev):?)? ?{_NUMBER} ?(%|[^\W\d]\D*)?")
_FROM_TO = re.compile(rf"[\[(]?{_NUMBER} ?(?:-|–|\.\.\.?|…|to|, ) ?{_NUMBER}[])]?")
_LONGEST_RANGE = 80


def recognizes(document: object) -> bool:
    return isinstance(document, list)


def drafts(root: Entry, request: Request) -> Iterator[Draft]:
    for entry in root.children("benchmarks", "entry"):
        name = entry.text("name")
        figure = Figure("value", entry.number("value"), entry.optional_text("unit"), named_by_unit=True)
        # The action only displays a range, so any text is valid there.
        if entry.fields.get("range") not in (None, ""):
            if bounds := _bounds(entry, figure):
                figure.low, figure.high = bounds
            else:
                request.notes.add("Passed over a range that is not understood", entry.place)
        for key in entry.fields:
            if key not in _KEYS:
                request.notes.add("Passed over keys that the format does not have", quoted(key))
        yield Draft(entry.place, name, [figure])


def _bounds(entry: Entry, figure: Figure) -> tuple[float, float] | None:
    text = "" if isinstance(entry.fields["range"], dict | list | bool) else entry.text("range")
    if len(text) > _LONGEST_RANGE:
        return None
    if ends := _FROM_TO.fullmatch(text):
        return float(ends[1]), float(ends[2])
    if not (match := _PLUS_OR_MINUS.fullmatch(text)):
        return None
    reach = float(match[1])
    if match[2] == "%":
        reach *= abs(figure.value) / 100
    elif match[2]:
        own, of_value = conversion(match[2]), conversion(figure.unit or "")
        if own.unit != of_value.unit:
            return None
        reach *= own.factor / of_value.factor
    return figure.value - reach, figure.value + reach
