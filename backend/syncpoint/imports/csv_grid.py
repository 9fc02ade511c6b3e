"""Finds the table in a CSV: its separator, its header, and the rows that hold data."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from syncpoint.contract.points import MAX_POINTS
from syncpoint.imports.csv_headers import BOOKKEEPING, MEASUREMENT, ROLES, Heading, heading
from syncpoint.imports.drafts import Notes
from syncpoint.imports.errors import UnreadableError, quoted
from syncpoint.imports.numerals import quantity
from syncpoint.imports.request import too_many_points
from syncpoint.imports.unit_names import conversion
from syncpoint.report.units import plural

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=([^\r\n" ])"?[,;\t ]*(?:\r\n?|\n)', re.IGNORECASE)
_RULE = re.compile(r"[-=_:+` ]*")
_SUMMARY = re.compile(r"(?i:(grand |sub)?totals?|sum|average|geomean):?")
_MOST_TITLE_ROWS = 50
_MOST_COLUMNS = 1_000
_HEAD_CHARACTERS = 100_000

Cells = tuple[str, ...]
Row = tuple[int, Cells]


@dataclass(frozen=True)
class Grid:
    separator: str
    headings: list[Heading]
    # Each row's number, as a spreadsheet shows it, and its cells: one a heading.
    rows: list[Row]


def read_grid(text: str, notes: Notes) -> Grid:
    separators = _SEPARATORS
    # Excel obeys this line and does not show it, so it has no number.
    if declared := _SEPARATOR_LINE.match(text):
        separators, text = declared[1], text[declared.end() :]
    separator, header_number = _find_header(text[:_HEAD_CHARACTERS], separators)
    records = _records(text, separator)
    *titles, (_, header) = islice(records, header_number)
    for number, cells in titles:
        if any(cells):
            notes.add("Passed over what stands above the header", f"row {number}")
    if len(header) > _MOST_COLUMNS:
        raise UnreadableError(f"row {header_number} has more than {_MOST_COLUMNS:,} columns")
    rows = list(islice(_data_rows(records, header, notes), MAX_POINTS + 2))
    headings = [heading(cell) for cell in header]
    if rows and _holds_units(rows[0][1]):
        units = [unit.strip("()[]") for unit in rows.pop(0)[1]] + [""] * len(header)
        headings = [
            plain._replace(unit=unit) if _is_unit(unit) and not plain.unit else plain
            for plain, unit in zip(headings, units, strict=False)
        ]
    if len(rows) > MAX_POINTS:
        raise too_many_points()
    if rows and _is_summary(rows):
        notes.add("Passed over a last row that sums up the others", f"row {rows.pop()[0]}")
    _square(rows, headings, separator)
    return Grid(separator, headings, rows)


def _records(text: str, separator: str) -> Iterator[Row]:
    # Strict, or a quote that is never closed would swallow the rest of the file.
    lines = (line.rstrip("\r\n").rstrip(" ") + "\n" for line in io.StringIO(text, newline=""))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, tuple(map(str.strip, cells))
    except csv.Error as error:
        raise UnreadableError(
            f"row {number + 1} has a quote that is out of place or not closed ({error})"
        ) from None


def _find_header(head: str, separators: str) -> tuple[str, int]:
    """The row, under any separator, in which most cells are headings that mean something."""
    best, found = (0, 0), None
    for separator in separators:
        reader = csv.reader(io.StringIO(head, newline=""), delimiter=separator, skipinitialspace=True)
        for number, cells in enumerate(islice(reader, _MOST_TITLE_ROWS), 1):
            filled = [cell.strip() for cell in cells[:_MOST_COLUMNS] if cell.strip()]
            if len(filled) < 2 or any((each := quantity(cell)) and not each.unit for cell in filled):
                # Below the first row of data, a row without numbers is a faulty row, and no header.
                if found and found[0] == separator and len(filled) >= best[1]:
                    break
                continue
            score = (sum(_is_telling(cell) for cell in filled), len(filled))
            if score[0] and score > best:
                best, found = score, (separator, number)
    if found is None:
        raise UnreadableError(
            "the file is neither JSON nor a CSV with a header row, such as benchmark,commit,value,unit"
        )
    return found


def _is_telling(cell: str) -> bool:
    found = heading(cell)
    is_named = found.key in ROLES or bool(MEASUREMENT.search(found.key))
    # A unit alone is from the row of units under the header.
    has_unit = found.has_known_unit and not _is_unit(cell.strip("()[]"))
    return (is_named or has_unit) and not quantity(cell)


def _data_rows(records: Iterator[Row], header: Cells, notes: Notes) -> Iterator[Row]:
    for number, cells in records:
        # Empty rows, rules, and the header again where files were joined.
        if _RULE.fullmatch("".join(cells)) or (cells[1:] == header[1:] and cells[0].endswith(header[0])):
            continue
        if cells[0].startswith("#") and not any(quantity(cell) for cell in cells[1:]):
            notes.add("Passed over comments", f"row {number}")
        else:
            yield number, cells


def _is_unit(cell: str) -> bool:
    return conversion(cell).kind != "other"


def _holds_units(cells: Cells) -> bool:
    units = [_is_unit(cell.strip("()[]")) for cell in cells if cell.strip("-")]
    return any(units) and not any(map(quantity, cells)) and (all(units) or not cells[0])


def _is_summary(rows: list[Row]) -> bool:
    """A benchmark may be called "total" too, but then it says as much about itself as the others."""
    (_, last), others = rows[-1], rows[:-1]
    labels = [cell for cell in last if cell and not quantity(cell)]
    if len(others) < 2 or len(labels) != 1 or not _SUMMARY.fullmatch(labels[0]):
        return False
    is_bare = sum(map(bool, last)) < min(sum(map(bool, cells)) for _, cells in others)
    return is_bare or ("total" in labels[0].lower() and not any(labels[0] in cells for _, cells in others))


def _square(rows: list[Row], headings: list[Heading], separator: str) -> None:
    """A cell too many or too few would shift figures into the wrong columns."""
    width = len(headings)
    needed = max(
        (index + 1 for index, each in enumerate(headings) if not BOOKKEEPING.fullmatch(each.key)), default=0
    )
    # Some programs end every row with a separator.
    widest = max(width, min((len(cells) for _, cells in rows), default=0))
    for index, (number, cells) in enumerate(rows):
        if len(cells) == width:
            continue
        if len(cells) < needed or len(cells) > widest or any(cells[width:]):
            advice = f"; put quotes around a cell that holds {separator!r}" if len(cells) > width else ""
            raise UnreadableError(
                f"row {number} has {plural(len(cells), 'cell')}, but the header has {width}: "
                f"{quoted(separator.join(cells))}{advice}"
            )
        rows[index] = number, (cells + ("",) * width)[:width]
