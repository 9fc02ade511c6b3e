"""Reads a result file of any known format into points."""

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice

from syncpoint.contract.points import MAX_POINTS, FileFormat, ImportChoices, NewPoint
from syncpoint.imports import (
    action_benchmark,
    bmf,
    csv_file,
    google_benchmark,
    nvbench,
    own_export,
    pytest_benchmark,
)
from syncpoint.imports.drafts import Draft
from syncpoint.imports.errors import UnreadableError
from syncpoint.imports.json_entries import Entry, parsed
from syncpoint.imports.request import Request, too_many_points
from syncpoint.imports.settling import settled

_JSON_FORMATS: dict[
    FileFormat, tuple[Callable[[object], bool], Callable[[Entry, Request], Iterable[Draft]]]
] = {
    "pytest-benchmark": (pytest_benchmark.recognizes, pytest_benchmark.drafts),
    "nvbench": (nvbench.recognizes, nvbench.drafts),
    "google-benchmark": (google_benchmark.recognizes, google_benchmark.drafts),
    "github-action-benchmark": (action_benchmark.recognizes, action_benchmark.drafts),
    "syncpoint": (own_export.recognizes, own_export.drafts),
    "bmf": (bmf.recognizes, bmf.drafts),
}
# A CSV's title may start with a bracket too.
_STARTS_AS_JSON = re.compile(r'\s*(\{|\[\s*[][{"])')


@dataclass(frozen=True)
class Imported:
    format: FileFormat
    points: list[NewPoint]
    # What was passed over or assumed.
    notes: list[str]


def read_file(data: bytes, choices: ImportChoices) -> Imported:
    """Raises UnreadableError, and nothing else."""
    request = Request(choices)
    file_format, found = _drafts(_text(data, request), request)
    drafts = list(islice(found, MAX_POINTS + 1))
    if len(drafts) > MAX_POINTS:
        raise too_many_points()
    if not drafts:
        raise UnreadableError(" ".join(["the file holds no usable result.", *request.notes.sentences()]))
    return Imported(file_format, settled(drafts, request), request.notes.sentences())


def _text(data: bytes, request: Request) -> str:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        # What Excel's plain "CSV" is in the West.
        text = data.decode("cp1252", errors="replace")
        request.notes.add("The file is not Unicode, and was read as Windows-1252")
    if "\0" in text:
        raise UnreadableError("the file is not plain text; unpack an archive, and save a workbook as CSV")
    if not text.strip():
        raise UnreadableError("the file is empty")
    return text


def _drafts(text: str, request: Request) -> tuple[FileFormat, Iterable[Draft]]:
    chosen = request.choices.format
    if chosen == "csv" or not (chosen or _STARTS_AS_JSON.match(text)):
        return "csv", csv_file.drafts(text, request)
    document = parsed(text)
    detected = next((name for name, (recognizes, _) in _JSON_FORMATS.items() if recognizes(document)), None)
    file_format = chosen or detected
    if file_format is None:
        raise UnreadableError(f"the file is JSON, but not that of {', '.join(_JSON_FORMATS)}", "format")
    if detected not in (None, file_format):
        raise UnreadableError(f"the file looks like {detected}, not {chosen}; leave the format out", "format")
    # A bare list is read as if it stood under this key.
    fields = {"benchmarks": document} if isinstance(document, list) else document
    return file_format, _JSON_FORMATS[file_format][1](Entry(fields, "the file"), request)
