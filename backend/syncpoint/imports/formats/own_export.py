"""Reads Syncpoint's own JSON export of a history, which gives the same points as its CSV."""

import json
from collections.abc import Iterator

from syncpoint.contract.points import MAX_POINTS
from syncpoint.imports.context import ImportContext, direction_in
from syncpoint.imports.json_entries import Entry
from syncpoint.imports.records import Figure, Record
from syncpoint.imports.table.cells import label

# The exports of trends and of alerts lack the last two.
_KEYS = frozenset(("series", "benchmark", "metric", "value", "excluded"))
_EXTRA_BYTES_AN_ITEM = 2_700


def extra_memory(data: bytes) -> int:
    """Adds to the limit on reading, since an export of as many points as an import may have must open."""
    return min(MAX_POINTS, *(data.count(f'"{key}":'.encode()) for key in _KEYS)) * _EXTRA_BYTES_AN_ITEM


def recognizes(document: object) -> bool:
    if not isinstance(document, dict) or not isinstance(items := document.get("items"), list):
        return False
    return "next" in document and all(isinstance(item, dict) and item.keys() >= _KEYS for item in items[:1])


def records(root: Entry, context: ImportContext) -> Iterator[Record]:
    if root.has("next"):
        context.note("The file is one page of a longer history; export=json gives all of it")
    for item in root.children("items", "item"):
        if item.flag("excluded"):
            context.note("Skipped points marked as excluded", item.location)
            continue
        figure = Figure(
            _required(item, "metric"),
            item.number("value"),
            _verbatim(item, "unit"),
            item.optional_number("low"),
            item.optional_number("high"),
            direction_in(item.optional_text("direction")),
        )
        if item.has("direction") and not figure.direction:
            raise item.error("direction", "lower or higher")
        params = item.child("params").fields
        if settings := item.child("settings").fields:
            params = params | {"settings": label(json.dumps(settings, ensure_ascii=False))}
        yield Record(
            item.location,
            _required(item, "benchmark"),
            [figure],
            params,
            device=_verbatim(item, "device"),
            branch=_verbatim(item, "branch"),
            commit=_verbatim(item, "commit"),
            commit_time=item.date("time", context),
            exported=True,
        )


def _verbatim(item: Entry, key: str) -> str | None:
    """Returns the text with its spaces unchanged, or it would name another series."""
    return str(item.fields[key]) if item.optional_text(key) else None


def _required(item: Entry, key: str) -> str:
    return _verbatim(item, key) or item.text(key)
