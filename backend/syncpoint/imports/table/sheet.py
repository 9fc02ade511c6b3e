"""Finds the table in a CSV: its separator, its header, and its data rows."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from syncpoint.contract.points import MAX_POINTS
from syncpoint.imports.context import TOO_MANY_POINTS, ImportContext
from syncpoint.imports.errors import UnreadableError, quoted
from syncpoint.imports.numerals import NO_RESULT, quantity
from syncpoint.imports.table.headings import BOOKKEEPING, MEASUREMENT, ROLES, Heading, heading
from syncpoint.imports.table.packed_cells import JOINT, PackedCells
from syncpoint.imports.units import is_unit
from syncpoint.report.units import plural

_SEPARATORS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=([^\r\n" ])"?[,;\t ]*(?:\r\n?|\n)', re.IGNORECASE)
_RULE = re.compile(r"[-=_:+` ]*")
_SUMMARY = re.compile(r"(?i:(grand |sub)?totals?|sum|average|geomean):?")
_MOST_TITLE_ROWS = 50
_MOST_COLUMNS = 1_000
_MOST_CELLS = 3_000_000
_TOO_MANY_CELLS = f"the file has more than {_MOST_CELLS:,} cells; import it in parts"
# A spreadsheet may save all of its 1,048,576 rows, most of them empty.
_MOST_LINES = 1_100_000
_HEAD_CHARACTERS = 100_000
_LONGEST_LINE = 1_000_000
_CELLS_AT_ONCE = 100_000
_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")

Cells = tuple[str, ...]
Row = tuple[int, Cells]
# A row's number, and its cells joined.
_JoinedRow = tuple[int, str]


@dataclass(frozen=True)
class Sheet:
    separator: str
    headings: list[Heading]
    # One for each heading.
    columns: list[PackedCells]
    # Each row's number, as a spreadsheet shows it.
    row_numbers: list[int]
    # False for a header such as that of Triton's perf_report, which only names what was compared.
    has_known_headings: bool


def read_sheet(text: str, context: ImportContext) -> Sheet:
    separators = _SEPARATORS
    # Excel obeys this line and does not show it, so it has no number.
    if declared := _SEPARATOR_LINE.match(text):
        separators, text = declared[1], text[declared.end() :]
    separator, header_number = _find_header(text[:_HEAD_CHARACTERS], separators)
    _check_size(text, separator)
    parsed_rows = _parse_rows(text, separator)
    *titles, (_, header) = islice(parsed_rows, header_number)
    for number, cells in titles:
        if any(cells):
            context.note("Skipped rows above the header", f"row {number}")
    if len(header) > _MOST_COLUMNS:
        raise UnreadableError(f"row {header_number} has more than {_MOST_COLUMNS:,} columns")
    data_rows = islice(_data_rows(parsed_rows, header, context), MAX_POINTS + 2)
    rows = [(number, JOINT.join(cells)) for number, cells in data_rows]
    headings = [heading(cell) for cell in header]
    if not (has_known_headings := any(map(_is_known_heading, header))):
        headings = [each.without_unit() if each.has_ambiguous_unit else each for each in headings]
    if rows and _is_unit_row(_cells_of(rows[0])):
        units = [unit.strip("()[]") for unit in _cells_of(rows.pop(0))] + [""] * len(header)
        pairs = zip(headings, units, strict=False)
        headings = [each._replace(unit=each.unit or unit) if is_unit(unit) else each for each, unit in pairs]
    if len(rows) > MAX_POINTS:
        raise UnreadableError(TOO_MANY_POINTS)
    if not rows:
        raise UnreadableError("the file has a header, but no rows")
    if _is_summary(rows):
        context.note("Skipped a last row that sums up the others", f"row {rows.pop()[0]}")
    if len(rows) * len(headings) > _MOST_CELLS:
        raise UnreadableError(_TOO_MANY_CELLS)
    _pad_rows(rows, headings, separator)
    numbers = [number for number, _ in rows]
    return Sheet(separator, headings, _transposed(rows, len(headings)), numbers, has_known_headings)


def _check_size(text: str, separator: str) -> None:
    if max(text.count("\n"), text.count("\r")) > _MOST_LINES:
        raise UnreadableError(TOO_MANY_POINTS)
    if text.count(separator) > _MOST_CELLS:
        raise UnreadableError(_TOO_MANY_CELLS)


def _cells_of(row: _JoinedRow) -> Cells:
    return tuple(row[1].split(JOINT))


def _transposed(rows: list[_JoinedRow], width: int) -> list[PackedCells]:
    """Works on a block of rows at a time, and empties `rows` as it goes."""
    pieces: list[list[str]] = [[] for _ in range(width)]
    while block := rows[: _CELLS_AT_ONCE // width]:
        del rows[: len(block)]
        for column, cells in zip(pieces, zip(*map(_cells_of, block), strict=True), strict=True):
            column.append(JOINT.join(cells))
    return [PackedCells(pieces.pop(0)) for _ in range(width)]


def _parse_rows(text: str, separator: str) -> Iterator[Row]:
    # Strict, or a quote that is never closed would swallow the rest of the file.
    lines = map(_trimmed, _LINE.finditer(text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, tuple(map(str.strip, cells))
    except csv.Error as error:
        raise UnreadableError(f"row {number + 1} has a quote out of place or not closed ({error})") from None


def _trimmed(line: re.Match[str]) -> str:
    if line.end() - line.start() > _LONGEST_LINE:
        raise UnreadableError(f"the file has a line of more than {_LONGEST_LINE:,} characters")
    return line[0].rstrip("\r\n").rstrip(" ") + "\n"


def _find_header(head: str, separators: str) -> tuple[str, int]:
    """Finds the separator and the row of text with the most known headings, and then the most cells."""
    best, found, has_numbers = (0, 0), None, False
    for separator in separators:
        reader = csv.reader(io.StringIO(head, newline=""), delimiter=separator, skipinitialspace=True)
        for number, cells in enumerate(islice(reader, _MOST_TITLE_ROWS), 1):
            filled = [cell.strip() for cell in cells[:_MOST_COLUMNS] if cell.strip()]
            if len(filled) < 2 or any((each := quantity(cell)) and not each.unit for cell in filled):
                is_below = found is not None and found[0] == separator
                has_numbers |= is_below and len(cells) >= best[1] and any(map(quantity, filled))
                # Below the first row of data, a row without numbers is a faulty row, and no header.
                if is_below and best[0] and len(filled) >= best[1]:
                    break
            elif (score := (sum(map(_is_known_heading, filled)), len(filled))) > best:
                best, found = score, (separator, number)
    if found is None or not (best[0] or has_numbers):
        raise UnreadableError("the file is neither JSON nor a CSV with a header row, such as name,time (ms)")
    return found


def _is_known_heading(cell: str) -> bool:
    found = heading(cell)
    is_named = found.key in ROLES or bool(MEASUREMENT.search(found.key))
    # A unit alone is from the row of units under the header.
    has_unit = found.has_known_unit and not is_unit(cell.strip("()[]"))
    return (is_named or has_unit) and not quantity(cell)


def _data_rows(parsed_rows: Iterator[Row], header: Cells, context: ImportContext) -> Iterator[Row]:
    for number, cells in parsed_rows:
        # Empty rows, rules, and the header again where files were joined.
        if _RULE.fullmatch("".join(cells)) or (cells[1:] == header[1:] and cells[0].endswith(header[0])):
            continue
        if cells[0].startswith("#") and not any(quantity(cell) for cell in cells[1:]):
            context.note("Skipped comments", f"row {number}")
        elif len(cells) < len(header) and NO_RESULT.fullmatch(cells[-1]):
            context.note("Skipped rows that break off at an error", f"row {number}")
        else:
            yield number, cells


def _is_unit_row(cells: Cells) -> bool:
    units = [is_unit(cell.strip("()[]")) for cell in cells if cell.strip("-")]
    return any(units) and not any(map(quantity, cells)) and (all(units) or not cells[0])


def _is_summary(rows: list[_JoinedRow]) -> bool:
    """Detects a last row of totals. A benchmark that is named "total" has as many cells as the others."""
    last, others = _cells_of(rows[-1]), rows[:-1]
    labels = [cell for cell in last if cell and not quantity(cell)]
    if len(others) < 2 or len(labels) != 1 or not _SUMMARY.fullmatch(labels[0]):
        return False
    is_bare = sum(map(bool, last)) < min(sum(map(bool, _cells_of(row))) for row in others)
    return is_bare or (
        "total" in labels[0].lower() and not any(labels[0] in _cells_of(row) for row in others)
    )


def _pad_rows(rows: list[_JoinedRow], headings: list[Heading], separator: str) -> None:
    """Gives all rows the header's width, and refuses those whose figures may have shifted columns."""
    width = len(headings)
    needed = max([0, *(n for n, each in enumerate(headings, 1) if not BOOKKEEPING.fullmatch(each.key))])
    # Some programs end every row with a separator.
    widest = max(width, min((joined.count(JOINT) + 1 for _, joined in rows), default=0))
    for index, (number, joined) in enumerate(rows):
        if joined.count(JOINT) + 1 == width:
            continue
        cells = _cells_of(rows[index])
        if len(cells) < needed or len(cells) > widest or any(cells[width:]):
            advice = f"; put quotes around a cell that contains {separator!r}" if len(cells) > width else ""
            counts = f"has {plural(len(cells), 'cell')}, but the header has {width}"
            raise UnreadableError(f"row {number} {counts}: {quoted(separator.join(cells))}{advice}")
        rows[index] = number, JOINT.join((cells + ("",) * width)[:width])
