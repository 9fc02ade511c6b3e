"""Splits a sheet into columns, and describes what each column's cells look like."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from syncpoint.contract.mapping import Role
from syncpoint.imports.errors import UnreadableError, quoted
from syncpoint.imports.numerals import NO_RESULT, DecimalMark, Quantity, quantity, unambiguous_marks
from syncpoint.imports.table.headings import BRACKETED, ENVIRONMENT, Heading, key_of
from syncpoint.imports.table.packed_cells import PackedCells
from syncpoint.imports.table.sheet import Sheet
from syncpoint.imports.units import is_unit

_MISSING = frozenset(("", "-", "--", "–", "—", "n/a", "na", "#n/a", "null", "none"))
_EXPORT_KEYS = frozenset(("series", "benchmark", "metric", "value", "unit", "direction", "excluded"))


class _Numbers(NamedTuple):
    """Sums up the cells that are numbers."""

    are_most: bool
    units: set[str]
    marks: dict[DecimalMark, str]
    zeros: set[str]


@dataclass(eq=False)
class Column:
    heading: Heading
    # The heading, with the column's number if another has the same.
    label: str
    cells: PackedCells
    row_numbers: Sequence[int]
    separator: str
    # True for Syncpoint's own export, whose text must be kept exactly.
    is_verbatim: bool
    role: Role | None = None

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Lists the names by which an answer may refer to this column."""
        text, key, name = self.heading[:3]
        return self.label, text, key, name, key_of(BRACKETED.sub(" ", text))

    @property
    def stored_name(self) -> str:
        return (ENVIRONMENT if self.role == "environment" else {}).get(self.heading.key, self.heading.name)

    @property
    def texts(self) -> list[str]:
        """Lists the distinct values that are not missing, in the file's order.

        Neither this nor `quantities` is kept, since for all columns they would take 200 bytes a cell.
        """
        missing = ("",) if self.is_verbatim else _MISSING
        return [text for text in dict.fromkeys(self.cells) if text.lower() not in missing]

    @property
    def quantities(self) -> dict[str, Quantity]:
        return {text: found for text in self.texts if (found := quantity(text))}

    @cached_property
    def _numbers(self) -> _Numbers:
        texts, quantities = self.texts, self.quantities
        known = sum(not each.unit or is_unit(each.unit) for each in quantities.values())
        failed = sum(text not in quantities and bool(NO_RESULT.fullmatch(text)) for text in texts)
        is_numeric = known > 0 and 2 * known >= len(texts) - failed
        return _Numbers(
            is_numeric,
            {each.unit for each in quantities.values() if each.unit and is_numeric},
            unambiguous_marks(quantities),
            {text for text, each in quantities.items() if 0 in (each.point, each.comma)},
        )

    @property
    def is_numeric(self) -> bool:
        """Says whether most cells are numbers, so that a bad cell is reported rather than making it text."""
        return self._numbers.are_most

    @property
    def marks(self) -> dict[DecimalMark, str]:
        """Returns, for each decimal mark, the first cell that can be read only with that mark."""
        return self._numbers.marks

    @cached_property
    def units(self) -> set[str]:
        """Returns the units that the heading or the cells state."""
        if not self.is_numeric:
            return {str(self.heading.unit)} if self.heading.has_known_unit else set()
        return set(filter(None, (self.heading.unit, *self._numbers.units)))

    def is_zero(self, index: int) -> bool:
        return self.cells[index] in self._numbers.zeros

    def determines(self, other: "Column") -> bool:
        return len(set(zip(self.cells, other.cells, strict=True))) == len(set(self.cells))

    def location(self, text: str) -> str:
        return f"row {self.row_numbers[list(self.cells).index(text)]}"

    def error(self, text: str, problem: str, choice: str = "file") -> UnreadableError:
        return UnreadableError(f"{self.location(text)}: {self.label} {quoted(text)} {problem}", choice)

    def name_clash_with(self, other: "Column") -> UnreadableError:
        both = f"{quoted(self.label)} and {quoted(other.label)}"
        return UnreadableError(f"the columns {both} have one name; rename one, or give it the role ignore")


def decimal_mark(columns: Sequence[Column]) -> DecimalMark | None:
    """Returns the decimal mark that the columns' numbers require, if they agree on one."""
    marks = {mark for column in columns for mark in column.marks}
    return marks.pop() if len(marks) == 1 else None


def columns_of(sheet: Sheet) -> list[Column]:
    is_export = {each.key for each in sheet.headings} >= _EXPORT_KEYS
    numbers, uses = sheet.row_numbers, Counter(each.text for each in sheet.headings)
    columns = []
    for position, (heading, cells) in enumerate(zip(sheet.headings, sheet.columns, strict=True), 1):
        # The export puts an apostrophe before any text that a spreadsheet would take for a formula.
        if is_export and "'" in "".join(cells):
            cells = PackedCells(cell.removeprefix("'") for cell in cells)
        label = heading.text if uses[heading.text] == 1 else f"{heading.text} (column {position})"
        label = label if heading.text else f"column {position}"
        column = Column(heading, label, cells, numbers, sheet.separator, is_export)
        if not heading.text:
            # pandas leaves its index without a heading: row numbers, or else the benchmarks' names.
            key = "" if column.is_numeric else "model_name" if position == 1 else f"column_{position}"
            column.heading = Heading(label, key, key or f"column_{position}")
        if heading.text or column.texts:
            columns.append(column)
    return columns
