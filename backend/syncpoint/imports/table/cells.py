"""Reads a column's cells together, since one alone often cannot say what its comma or its 01/02 means.

Each reader returns what the column's texts mean. A missing value has no entry.
"""

import json
import math
import re
import sys
import unicodedata
from array import array
from collections.abc import Callable, Sequence
from typing import Any

from syncpoint.contract.mapping import Role
from syncpoint.imports.context import ImportContext, direction_in
from syncpoint.imports.dates import read_dates
from syncpoint.imports.errors import quoted
from syncpoint.imports.numerals import NO_RESULT, DecimalMark, quantity, unambiguous_marks
from syncpoint.imports.table.columns import Column

MEASURED: tuple[Role, ...] = ("value", "figure", "low", "high")
_HASH = re.compile(r"[0-9a-fA-F]{7,64}")
_MADE_A_NUMBER = re.compile(
    r"\d([.,]\d+)?[eE]\+\d+|\d[.,]\d+[eE]-?\d+|\d{1,3}([,. ]\d{3}){2,}|\d{7,}[.,]0+|inf"
)
_ASSIGNMENT_BREAK = re.compile(r"[,; ] ?(?=[^\W\d][\w.-]{0,100} ?=)")
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_LONGEST_PARAMS = 10_000
_LARGEST_EXACT = 2**53


class FigureCells:
    """Each row's value and the unit in its cell, or None for an empty cell, in 8 bytes a row."""

    def __init__(self, figures: Sequence[tuple[float, str | None] | None]) -> None:
        # A cell that says "inf" is read as NaN, so infinity is free to mark an empty one.
        self._values = array("d", [figure[0] if figure else math.inf for figure in figures])
        units = [figure[1] if figure else None for figure in figures]
        self._units = units if any(units) else None

    def __getitem__(self, index: int) -> tuple[float, str | None] | None:
        value = self._values[index]
        return None if value == math.inf else (value, self._units[index] if self._units else None)


def read(column: Column, file_mark: DecimalMark | None, context: ImportContext) -> FigureCells | list[Any]:
    """Returns what each row's cell means, or None where it is missing."""
    if column.role in MEASURED:
        return _figures(column, context.choices.decimal or _mark(column, file_mark, context))
    return list(map(_meanings(column, file_mark, context).get, column.cells))


def _meanings(column: Column, file_mark: DecimalMark | None, context: ImportContext) -> dict[str, Any]:
    match column.role:
        case "parameter":
            return {text: _word(text) for text in set(column.cells)} | _numbers(column, file_mark, context)
        case "commit":
            return _commits(column)
        case "date" | "commit_time":
            rows = dict(zip(reversed(list(column.cells)), reversed(column.row_numbers), strict=True))
            return read_dates({text: f"row {rows[text]}" for text in column.texts}, column.label, context)
        case "direction":
            return _each(column, direction_in, "should be lower or higher")
        case "excluded":
            return _each(column, lambda text: _TRUTHS.get(text.lower()), "should be true or false")
        case "params":
            return _each(column, _parameter_set, 'should be a JSON object, or like "batch=32, dtype=fp16"')
    # "none" and "null" are missing values elsewhere, but fine names.
    texts = set(column.cells) - {""} if column.role in ("benchmark", "metric") else column.texts
    return {text: text if column.is_verbatim else label(text) for text in texts}


def label(text: str) -> str:
    # macOS writes an accent as a character of its own.
    return unicodedata.normalize("NFC", " ".join(text.split()))


def _word(text: str) -> str | bool:
    return text.lower() == "true" if text.lower() in ("true", "false") else label(text)


def _figures(column: Column, mark: DecimalMark) -> FigureCells:
    figures = {}
    for text in column.texts:
        if not (found := quantity(text)) and not NO_RESULT.fullmatch(text):
            raise column.error(text, "is not a number; correct the cell, or empty it")
        if (value := found.value(mark) if found else math.nan) is None:
            proof = column.marks.get(mark)
            unlike = (
                f", unlike {quoted(proof)} in {column.location(proof)}; write them alike" if proof else ""
            )
            raise column.error(text, f"has no decimal {mark}{unlike}", "file" if proof else "decimal")
        if math.isinf(value):
            raise column.error(text, "is out of range")
        figures[text] = value, sys.intern(found.unit) if found and found.unit else None
    return FigureCells(list(map(figures.get, column.cells)))


def _numbers(column: Column, file_mark: DecimalMark | None, context: ImportContext) -> dict[str, int | float]:
    """Parses the parameters that are plain numbers, so that 1,024 and 1024.0 name the series of 1024."""
    plain = {text: found for text, found in column.quantities.items() if not found.unit}
    marks = unambiguous_marks(plain)
    # A shape such as "64,64" is no fraction, unless the file's figures have decimal commas.
    is_shape = "comma" in marks and file_mark != "comma" and column.separator != ";"
    if not plain or len(marks) == 2 or is_shape:
        return {}
    mark = _mark(column, file_mark, context)
    values = {text: value for text, found in plain.items() if (value := found.value(mark)) is not None}
    # Versions 2.1 and 2.10 are two things, and "007" is a label.
    fractions = [value for value in values.values() if not value.is_integer()]
    if len(set(fractions)) < len(fractions):
        return {}
    exact = [text for text in values if abs(values[text]) < _LARGEST_EXACT and not re.match(r"0\d", text)]
    return {text: int(values[text]) if values[text].is_integer() else values[text] for text in exact}


def _mark(column: Column, file_mark: DecimalMark | None, context: ImportContext) -> DecimalMark:
    if mark := next(iter(column.marks), file_mark):
        return mark
    for text, (_, point, comma) in column.quantities.items():
        # Semicolons suggest a locale where 1.234 is over a thousand.
        if point != comma and (column.separator == ";" or "," in text):
            doubt = f"is {point:g} with a decimal point and {comma:g} with a decimal comma"
            context.ask("decimal", str(column.error(text, f"{doubt}; give the decimal mark: point or comma")))
            break
        if point != comma and column.separator != ",":
            context.note("Took the point for a decimal mark in", quoted(column.label))
    return "point"


def _commits(column: Column) -> dict[str, str]:
    advice = "; format the column as text, and fill it in again"
    lengths = {len(text) for text in column.texts if _HASH.fullmatch(text) and not text.isdigit()}
    for text in () if column.is_verbatim else column.texts:
        if text.isdigit() and len(lengths) == 1 and 0 < min(lengths) - len(text) <= 2:
            raise column.error(text, f"is shorter than the others, as if it lost a leading zero{advice}")
    if text := next(filter(_MADE_A_NUMBER.fullmatch, column.texts), ""):
        raise column.error(text, f"is a hash that a spreadsheet has turned into a number{advice}")
    return {t: t.lower() if _HASH.fullmatch(t) and not column.is_verbatim else t for t in column.texts}


def _each(column: Column, read: Callable[[str], Any], problem: str) -> dict[str, Any]:
    values = {text: read(text) for text in column.texts}
    for text, value in values.items():
        if value is None:
            raise column.error(text, problem)
    return values


def _parameter_set(text: str) -> dict[str, Any] | None:
    if len(text) > _LONGEST_PARAMS:
        return None
    if text.startswith("{"):
        return params if isinstance(params := _json_or_word(text), dict) else None
    pairs = [part.partition("=") for part in _ASSIGNMENT_BREAK.split(" ".join(text.split()))]
    params = {name.strip(): _json_or_word(value.strip(" ,;")) for name, equals, value in pairs if equals}
    return params if len(params) == len(pairs) and "" not in params else None


def _json_or_word(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return _word(text)
