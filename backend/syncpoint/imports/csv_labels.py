"""Reads the columns of a CSV that say what a row is: commit, date, parameters and the like."""

import json
import re
import unicodedata
from collections.abc import Callable
from datetime import datetime
from typing import Any

from syncpoint.contract.points import Direction
from syncpoint.imports.answers import direction_in
from syncpoint.imports.csv_columns import Column
from syncpoint.imports.dates import read_dates

_HASH = re.compile(r"[0-9a-fA-F]{7,64}")
_MADE_A_NUMBER = re.compile(
    r"\d([.,]\d+)?[eE]\+\d+|\d[.,]\d+[eE]-?\d+|\d{1,3}([,. ]\d{3}){2,}|\d{7,}[.,]0+|inf"
)
_ASSIGNMENT_BREAK = re.compile(r"[,; ] ?(?=[^\W\d][\w.-]{0,100} ?=)")
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_LONGEST_PARAMS = 10_000


def commits(column: Column) -> dict[str, str]:
    advice = "; format the column as text, and fill it in again"
    lengths = {len(text) for text in column.texts if _HASH.fullmatch(text) and not text.isdigit()}
    for text in column.texts:
        if _MADE_A_NUMBER.fullmatch(text):
            raise column.wrong(text, f"is a hash that a spreadsheet has turned into a number{advice}")
        is_short = text.isdigit() and len(lengths) == 1 and 0 < min(lengths) - len(text) <= 2
        if is_short and not column.is_verbatim:
            raise column.wrong(
                text, f"is shorter than the other hashes, as if it lost a leading zero{advice}"
            )
    return {
        text: text.lower() if _HASH.fullmatch(text) and not column.is_verbatim else text
        for text in column.texts
    }


def dates(column: Column, order: str | None) -> dict[str, datetime]:
    first_rows = dict(zip(reversed(column.cells), reversed(column.row_numbers), strict=True))
    return read_dates({text: f"row {first_rows[text]}" for text in column.texts}, column.heading.text, order)


def directions(column: Column) -> dict[str, Direction]:
    return _each(column, direction_in, "should be lower or higher")


def truths(column: Column) -> dict[str, bool]:
    return _each(column, lambda text: _TRUTHS.get(text.lower()), "should be true or false")


def parameter_sets(column: Column) -> dict[str, dict[str, Any]]:
    return _each(column, _parameter_set, 'should be a JSON object, or like "batch=32, dtype=fp16"')


def word(text: str) -> str | bool:
    return text.lower() == "true" if text.lower() in ("true", "false") else label(text)


def label(text: str) -> str:
    # macOS writes an accent as a character of its own.
    return unicodedata.normalize("NFC", " ".join(text.split()))


def labels(column: Column) -> dict[str, str]:
    return {text: text if column.is_verbatim else label(text) for text in column.texts}


def _each(column: Column, read: Callable[[str], Any], problem: str) -> dict[str, Any]:
    values = {text: read(text) for text in column.texts}
    for text, value in values.items():
        if value is None:
            raise column.wrong(text, problem)
    return values


def _parameter_set(text: str) -> dict[str, Any] | None:
    if len(text) > _LONGEST_PARAMS:
        return None
    if text.startswith("{"):
        params = _json_or_word(text)
        return params if isinstance(params, dict) else None
    pairs = [part.partition("=") for part in _ASSIGNMENT_BREAK.split(" ".join(text.split()))]
    params = {name.strip(): _json_or_word(value.strip(" ,;")) for name, equals, value in pairs if equals}
    return params if len(params) == len(pairs) and "" not in params else None


def _json_or_word(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return word(text)
