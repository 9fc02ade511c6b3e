"""Parses numbers as people and spreadsheets write them, perhaps followed by a unit."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Literal, NamedTuple

DecimalMark = Literal["point", "comma"]

_QUANTITY = re.compile(
    r"([+-]?[.,]?[0-9](?:[0-9.,']| [0-9])*(?:[eE][+-]?[0-9]+)?) ?((?:[^\W\d]|[%/])[^0-9±]*)?"
)
# With three digits after it, the point might group thousands.
_PLAIN_FRACTION = re.compile(r"[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,})")
_EXPONENT = r"(?:[eE][+-]?\d+)?"
# The groups of two are India's: 12,34,567.
_FORMS: dict[DecimalMark, re.Pattern[str]] = {
    "point": re.compile(
        rf"[+-]?(?:\d*|[1-9]\d{{0,2}}(?:[, ']\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})(?:\.\d*)?{_EXPONENT}"
    ),
    "comma": re.compile(rf"[+-]?(?:\d*|[1-9]\d{{0,2}}(?:[. ']\d{{3}})+)(?:,\d*)?{_EXPONENT}"),
}
_TO_PLAIN: dict[DecimalMark, dict[int, int | None]] = {
    "point": str.maketrans("", "", ", '"),
    "comma": str.maketrans(",", ".", ". '"),
}
_TYPOGRAPHY = str.maketrans("−–\N{RIGHT SINGLE QUOTATION MARK}", "--'")
_LONGEST_QUANTITY = 100
# Such as #DIV/0! and #REF!, in any language.
SPREADSHEET_ERROR = re.compile(r"#\S+[!?]|Err:\d+")
# What programs write in place of a figure that they could not get.
NO_RESULT = re.compile(
    rf"{SPREADSHEET_ERROR.pattern}|#NV|[+-]?(nan|nat|inf|infinity|∞)(%| \S+)?"
    r"|err|error|fail|failed|oom|timeout|skip|skipped",
    re.IGNORECASE,
)


class Quantity(NamedTuple):
    unit: str | None
    # Its value if the decimal mark is a point, and if it is a comma; None where it cannot be.
    point: float | None
    comma: float | None

    def value(self, mark: DecimalMark) -> float | None:
        return self.point if mark == "point" else self.comma

    def has_fraction(self, mark: DecimalMark | None) -> bool:
        values = [self.value(mark)] if mark else [self.point, self.comma]
        return any(value and value % 1 for value in values)


def quantity(text: str) -> Quantity | None:
    if len(text) > _LONGEST_QUANTITY:
        return None
    # Most cells of a large file are like this, and the general case takes four times as long.
    if _PLAIN_FRACTION.fullmatch(text):
        return Quantity(None, float(text), None)
    if not text.isascii():
        # NFKC would make 10³ into 103.
        if any(unicodedata.category(character) == "No" for character in text):
            return None
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    if not (match := _QUANTITY.fullmatch(text)):
        return None
    point, comma = _value(match[1], "point"), _value(match[1], "comma")
    return None if point is None and comma is None else Quantity(match[2], point, comma)


def _value(digits: str, mark: DecimalMark) -> float | None:
    if not _FORMS[mark].fullmatch(digits):
        return None
    # Nobody groups the thousands of 1.234E+05.
    if ("." if mark == "comma" else ",") in digits and "e" in digits.lower():
        return None
    return float(digits.translate(_TO_PLAIN[mark]))


def unambiguous_marks(quantities: Mapping[str, Quantity]) -> dict[DecimalMark, str]:
    """Returns, for each decimal mark, the first text that can be read only with that mark."""
    proofs: dict[DecimalMark, str] = {}
    for text, each in quantities.items():
        if each.point is None or each.comma is None:
            proofs.setdefault("comma" if each.point is None else "point", text)
    return proofs
