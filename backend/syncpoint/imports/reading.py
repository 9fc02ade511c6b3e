"""Reads a result file of any known format into points."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from types import ModuleType

from syncpoint.contract import reading_cost
from syncpoint.contract.mapping import Mapped
from syncpoint.contract.points import MAX_POINTS, FileFormat, ImportChoices
from syncpoint.imports.batch import PackedPoint
from syncpoint.imports.building import build_points
from syncpoint.imports.context import TOO_MANY_POINTS, ImportContext
from syncpoint.imports.errors import UnreadableError
from syncpoint.imports.formats import (
    action_benchmark,
    bmf,
    csv_table,
    google_benchmark,
    nvbench,
    own_export,
    pytest_benchmark,
)
from syncpoint.imports.json_entries import Entry, parsed
from syncpoint.imports.records import Record

# Each module has `recognizes(document)` and `records(root, context)`.
_JSON_FORMATS: dict[FileFormat, ModuleType] = {
    "pytest-benchmark": pytest_benchmark,
    "nvbench": nvbench,
    "google-benchmark": google_benchmark,
    "github-action-benchmark": action_benchmark,
    "syncpoint": own_export,
    "bmf": bmf,
}
# A CSV's title may start with a bracket too.
_STARTS_AS_JSON = re.compile(r'\s*(\{|\[\s*[][{"])')


@dataclass(frozen=True)
class Imported:
    format: FileFormat
    points: list[PackedPoint]
    # What was skipped or assumed.
    notes: list[str]
    mapping: list[Mapped]
    # How dates such as 01/02/2026 were read, if it has any.
    date_order: str | None


def read_file(data: bytes, choices: ImportChoices) -> Imported:
    """Detects the format and reads the points. It raises only UnreadableError."""
    context = ImportContext(choices)
    try:
        file_format, found = _records(data, context)
        records = list(islice(found, MAX_POINTS + 1))
        if len(records) > MAX_POINTS:
            raise UnreadableError(TOO_MANY_POINTS)
        points = build_points(records, context)
    except UnreadableError as error:
        error.mapping = list(context.mapping.values())
        raise
    return Imported(file_format, points, context.notes(), list(context.mapping.values()), context.date_order)


def _check_cost(data: bytes, cost: int) -> None:
    limit = reading_cost.MAX_READING_BYTES
    if cost > limit and cost > (limit := limit + own_export.extra_memory(data)):
        raise UnreadableError(f"the file {reading_cost.too_costly(cost, limit)}; import it in parts")


def _text(data: bytes, context: ImportContext) -> str:
    _check_cost(data, reading_cost.of_text(data))
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        # Excel's plain "CSV" uses this encoding in Western locales.
        text = data.decode("cp1252", errors="replace")
        context.note("The file is not Unicode, and was read as Windows-1252")
    if "\0" in text:
        raise UnreadableError("the file is not plain text; unpack an archive, and save a workbook as CSV")
    if not text or text.isspace():
        raise UnreadableError("the file is empty")
    return text


def _records(data: bytes, context: ImportContext) -> tuple[FileFormat, Iterable[Record]]:
    text, chosen = _text(data, context), context.choices.format
    if script := action_benchmark.SCRIPT_START.match(text):
        text = text[script.end() :].rstrip().removesuffix(";")
    if chosen == "csv" or not (chosen or _STARTS_AS_JSON.match(text)):
        return "csv", csv_table.records(text, context)
    if context.choices.benchmark:
        raise UnreadableError("a JSON file names its own benchmarks; leave the benchmark out", "benchmark")
    _check_cost(data, reading_cost.of_json(data))
    document = parsed(text)
    detected = next((name for name, module in _JSON_FORMATS.items() if module.recognizes(document)), None)
    if (file_format := chosen or detected) is None:
        problem = f"the file is JSON, but in no format that Syncpoint reads ({', '.join(_JSON_FORMATS)})"
        raise UnreadableError(f"{problem}; convert it to a CSV of benchmark,metric,value,unit", "format")
    if detected not in (None, file_format):
        raise UnreadableError(f"the file looks like {detected}, not {chosen}; leave the format out", "format")
    # A bare list is read as if it were under this key.
    fields = {"benchmarks": document} if isinstance(document, list) else document
    return file_format, _JSON_FORMATS[file_format].records(Entry(fields, "the file", is_root=True), context)
