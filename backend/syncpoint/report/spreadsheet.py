"""CSV that a spreadsheet opens as it is meant."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

# A spreadsheet would run a cell that starts with one of these, or drop its apostrophe.
_ACTIVE_STARTS = ("=", "+", "-", "@", "'", "\t", "\r")
_CHUNK_CHARACTERS = 64_000


def lines(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> Iterator[bytes]:
    """Takes rows of JSON values. Without the byte order mark, Excel would not read it as UTF-8."""
    text = io.StringIO()
    text.write("\ufeff")
    # Where the list separator is a semicolon, an unquoted text could be split into a cell that runs.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)
    for row in rows:
        writer.writerow(_cell(row.get(column)) for column in columns)
        if text.tell() > _CHUNK_CHARACTERS:
            yield text.getvalue().encode(errors="replace")
            text.seek(0)
            text.truncate()
    yield text.getvalue().encode(errors="replace")


def _cell(value: Any) -> str | float:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        value = " ".join(value)
    elif isinstance(value, bool) or (isinstance(value, dict | list) and value):
        value = json.dumps(value, ensure_ascii=False)
    if isinstance(value, int | float):
        return value
    text = value or ""
    return f"'{text}" if text.startswith(_ACTIVE_STARTS) else text
