"""Reads a CSV's numbers by column, since one cell often cannot say what its comma means."""

import math
from collections.abc import Sequence

from syncpoint.imports.csv_columns import Column
from syncpoint.imports.errors import quoted
from syncpoint.imports.numerals import Mark, proven_marks
from syncpoint.imports.request import Request

_LARGEST_EXACT = 2**53


class Numbers:
    def __init__(self, measured: Sequence[Column], separator: str, request: Request) -> None:
        self._separator = separator
        self._request = request
        marks = {mark for column in measured for mark in proven_marks(column.quantities.values())}
        self._file_mark = request.choices.decimal or (marks.pop() if len(marks) == 1 else None)

    def figures(self, column: Column) -> dict[str, tuple[float, str | None]]:
        """The value and the unit for each text in the column; a missing value has no entry."""
        for text in column.texts:
            if text not in column.quantities:
                raise column.wrong(text, "is not a number")
        mark = self._request.choices.decimal or self._mark(column)
        figures = {}
        for text, found in column.quantities.items():
            if (value := found.value(mark)) is None:
                raise column.wrong(text, f"is not a number with a decimal {mark}", "decimal")
            if not math.isfinite(value):
                raise column.wrong(text, "is out of range")
            figures[text] = value, found.unit
        return figures

    def parameters(self, column: Column) -> dict[str, int | float]:
        """For each text that is a plain number, so that 1,024 and 1024.0 name the series of 1024."""
        plain = {text: found for text, found in column.quantities.items() if not found.unit}
        marks = proven_marks(plain.values())
        # A shape such as "64,64" is no fraction, unless the file's figures have decimal commas.
        if self._file_mark != "comma" and "comma" in marks and self._separator != ";":
            return {}
        if len(marks) == 2 or not plain:
            return {}
        mark = self._mark(column)
        values = {text: value for text, found in plain.items() if (value := found.value(mark)) is not None}
        # Versions 2.1 and 2.10 are two things, and "007" is a label.
        fractions = [value for value in values.values() if not value.is_integer()]
        if len(set(fractions)) < len(fractions):
            return {}
        return {
            text: int(value) if value.is_integer() else value
            for text, value in values.items()
            if abs(value) < _LARGEST_EXACT and not (text[0] == "0" and text[1:2].isdigit())
        }

    def _mark(self, column: Column) -> Mark:
        proofs = proven_marks(column.quantities.values())
        if len(proofs) == 2:
            earlier, later = (
                next(t for t, q in column.quantities.items() if q is p) for p in proofs.values()
            )
            raise column.wrong(
                later,
                f"has a decimal {list(proofs)[1]}, unlike {quoted(earlier)} in {column.place(earlier)}; "
                "write them alike",
            )
        if mark := next(iter(proofs), self._file_mark):
            return mark
        doubtful = [text for text, found in column.quantities.items() if found.point != found.comma]
        # Semicolons are the sign of a country where 1.234 is over a thousand.
        for text in doubtful:
            if self._separator == ";" or "," in text:
                found = column.quantities[text]
                raise column.wrong(
                    text,
                    f"is {found.point:g} with a decimal point and {found.comma:g} with a decimal comma, "
                    "and no other number settles it; give the decimal mark: point or comma",
                    "decimal",
                )
        if doubtful and self._separator != ",":
            self._request.notes.add("Took the point for a decimal mark in", quoted(column.heading.text))
        return "point"
