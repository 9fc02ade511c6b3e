"""Reads a CSV table: a long one with one figure per row, or a wide one with one column per metric."""

import math
from collections.abc import Iterator
from typing import Any

from syncpoint.contract.mapping import Mapped, Role
from syncpoint.contract.metrics import IMPORT_UNITS
from syncpoint.imports.context import ImportContext, role_in
from syncpoint.imports.errors import UnreadableError, quoted, shortened
from syncpoint.imports.failed_runs import NEVER_ZERO, ZEROS_NOTE
from syncpoint.imports.numerals import NO_RESULT, SPREADSHEET_ERROR
from syncpoint.imports.records import Figure, Record
from syncpoint.imports.table import cells, headings
from syncpoint.imports.table.columns import Column, columns_of, decimal_mark
from syncpoint.imports.table.packed_cells import PackedCells
from syncpoint.imports.table.roles import Roles
from syncpoint.imports.table.sheet import Sheet, read_sheet
from syncpoint.imports.units import conversion

# What the cell of each role means, in one row.
_Row = dict[Role, Any]


def records(text: str, context: ImportContext) -> Iterator[Record]:
    sheet = read_sheet(text, context)
    table = _Table(sheet, context)
    for index, number in enumerate(sheet.row_numbers):
        yield from table.records(index, f"row {number}")


class _Table:
    """Parses each column as a whole, and then builds the records row by row."""

    def __init__(self, sheet: Sheet, context: ImportContext) -> None:
        columns = columns_of(sheet)
        roles = Roles(columns, context, sheet.has_known_headings)
        self._one, self._context, self._is_export = roles.one, context, columns[0].is_verbatim
        self._unit_columns = _unit_columns(roles, context)
        self._broken: set[int] = set()
        for column in columns:
            self._apply_answers(column, column in roles.unanswered)
            self._add_to_mapping(column, column in roles.unanswered)
            self._skip_broken_rows(column)
        self._figures = roles.having("value") + roles.having("figure")
        self._params = roles.having("parameter")
        if not self._figures and not roles.having(None):
            raise UnreadableError("no column has figures; give one a unit, or the role figure")
        if context.choices.benchmark and (named := self._one.get("benchmark")):
            raise UnreadableError(f"the column {quoted(named.label)} names the benchmarks", "benchmark")
        _make_names_unique(self._params, may_repeat=False)
        _make_names_unique(self._figures, may_repeat="benchmark" not in self._one)
        if (date := self._one.get("date")) and (clock := self._one.get("clock")):
            both = zip(date.cells, clock.cells, strict=True)
            date.cells = PackedCells(f"{day} {time}".strip() for day, time in both)
        mark = context.choices.decimal or decimal_mark(roles.having(*cells.MEASURED))
        used = [column for column in columns if column.role not in (None, "ignore")]
        self._values = {column: cells.read(column, mark, context) for column in used}
        self._bounded = self._one.get("value") or (self._figures[0] if len(self._figures) == 1 else None)
        if roles.having("low", "high") and not self._bounded:
            context.note("Skipped the bounds, since they may be of any of the metrics")
        self._elapsed = [each for each in self._figures if headings.ELAPSED.fullmatch(each.heading.name)]
        # A row of zeros is a failed run even if its times are not imported.
        numeric = [each for each in roles.having("value", "figure", "ignore") if each.is_numeric]
        self._zero_check_columns = (
            numeric if any(NEVER_ZERO.search(each.heading.name) for each in numeric) else []
        )
        self._facts = {column.stored_name: column.cells for column in roles.having("environment")}

    def _apply_answers(self, column: Column, is_guessed: bool) -> None:
        head, units = column.heading, self._context.units
        if column.role in ("low", "high", "ignore") or not column.texts:
            column.heading = head._replace(unit=units.use(*column.names) or head.unit)
            self._context.directions.use(*column.names)
        elif column.role not in (None, *cells.MEASURED):
            for answers in (units, self._context.directions):
                clash = f"{quoted(column.label)} has the role {column.role}, which takes no {answers.field}"
                answers.contradict(column.names, f"{clash}; leave that out, or give it the role figure")
        elif not (unit := units.find(*column.names)):
            has_unit = (
                column.units or column in self._unit_columns or head.name in IMPORT_UNITS or units.general
            )
            is_answered = not is_guessed or self._context.directions.find(*column.names)
            if column.role == "figure" and not (has_unit or is_answered):
                column.role = role_in(self._context.roles.general) or "figure"
        elif head.unit and not head.has_known_unit and unit != head.unit:
            # So the word in brackets is part of the name, and not a unit.
            column.heading = head.without_unit()
        elif head.unit and units.find(column.label, head.text, head.key):
            column.heading = head._replace(unit=unit)

    def _add_to_mapping(self, column: Column, is_guessed: bool) -> None:
        """Starts the column's mapping entry. The unit and direction are added as the figures are read."""
        sample = shortened(next(iter(column.texts), ""))
        entry = Mapped(name=column.label, sample=sample, is_column=True, role=column.role)
        entry.needs = [] if column.role else ["column"]
        entry.stored_as = column.stored_name if column.role in ("parameter", "environment") else None
        self._context.mapping[True, column.label] = entry
        if column.role == "ignore" and column.texts and is_guessed and not self._is_export:
            self._context.note("Skipped columns", quoted(column.label))
        if column.role in ("benchmark", "branch", "device", "parameter") and not self._is_export:
            firsts: dict[str, str] = {}
            for text in map(cells.label, column.texts):
                if (first := firsts.setdefault(text.casefold(), text)) != text:
                    self._context.note("Kept apart what differs only in case", quoted(first), quoted(text))

    def _skip_broken_rows(self, column: Column) -> None:
        """Skips rows that have an error such as #REF! in place of a name, a parameter or a date."""
        if self._is_export or column.role in (None, "ignore", "environment", *cells.MEASURED):
            return
        error = NO_RESULT if column.role in ("date", "commit_time") else SPREADSHEET_ERROR
        if bad := set(filter(error.fullmatch, column.texts)):
            rows = [index for index, cell in enumerate(column.cells) if cell in bad]
            locations = [f"row {column.row_numbers[index]} ({quoted(column.cells[index])})" for index in rows]
            self._context.note(f"Skipped rows with an error under {quoted(column.label)}", *locations)
            self._broken.update(rows)
            column.cells = PackedCells("" if cell in bad else cell for cell in column.cells)

    def _get(self, column: Column | None, index: int) -> Any:
        return column and self._values[column][index]

    def records(self, index: int, location: str) -> Iterator[Record]:
        row = {role: self._get(column, index) for role, column in self._one.items() if column in self._values}
        if index in self._broken:
            return
        filled = [(column, cell) for column in self._figures if (cell := self._values[column][index])]
        if row.get("excluded") or not filled:
            why = "marked as excluded or failed" if row.get("excluded") else "without a figure"
            self._context.note(f"Skipped rows {why}", location)
            return
        if self._zero_check_columns and all(column.is_zero(index) for column in self._zero_check_columns):
            self._context.note(ZEROS_NOTE, location)
            return
        figures = [self._figure(column, cell, row, index, location) for column, cell in filled]
        if benchmark := row.get("benchmark") or self._context.choices.benchmark:
            groups = [(benchmark, figures)]
        elif "benchmark" in row:
            raise UnreadableError(f"{location} has a figure, {figures[0].written}, but no benchmark's name")
        else:
            self._context.note("No column names the benchmarks, so they are named after their metrics")
            groups = [(figure.metric, [figure]) for figure in figures]
        params = dict(row.get("params") or {})
        for column in (each for each in self._params if each.cells[index]):
            if params.setdefault(column.heading.name, value := self._get(column, index)) != value:
                raise UnreadableError(f"{location}: {column.label} {quoted(value)} contradicts params")
        environment = {name: facts[index] for name, facts in self._facts.items() if facts[index]}
        labels = row.get("device"), row.get("branch"), row.get("commit")
        # The export's `time` is the commit's.
        times = (row.get("date"), None) if self._is_export else (row.get("commit_time"), row.get("date"))
        for name, its_figures in groups:
            yield Record(location, name, its_figures, params, environment, *labels, *times, self._is_export)

    def _figure(
        self, column: Column, parsed: tuple[float, str | None], row: _Row, index: int, location: str
    ) -> Figure:
        (value, in_cell), is_value = parsed, column.role == "value"
        figure = Figure("value" if is_value else column.heading.name, value, column.heading.unit)
        figure.names, figure.written = column.names, column.cells[index]
        if is_named := "metric" in row and (is_value or "value" not in row):
            if not (cell := row["metric"]):
                raise UnreadableError(f"{location} has a value, but no metric's name")
            name, unit = (cell, None) if self._is_export else headings.metric_and_unit(cell)
            figure.metric, figure.unit = name if is_value else f"{name}_{figure.metric}", unit or figure.unit
            figure.names = (cell, name, *figure.names)
        else:
            figure.named_by_unit = is_value or self._elapsed == [column]
            figure.is_column = not (is_value and column in self._unit_columns)
        in_row = self._get(self._unit_columns.get(column), index)
        if in_cell or in_row:
            figure.unit = _stated_unit(column, in_cell, in_row, figure.unit, location)
        elif figure.unit:
            figure.has_ambiguous_unit = (
                figure.unit == column.heading.unit and column.heading.has_ambiguous_unit
            )
        if is_named or column is self._bounded:
            figure.direction = row.get("direction")
        if column is self._bounded:
            figure.low, figure.high = (self._bound(role, row, figure, location) for role in ("low", "high"))
        return figure

    def _bound(self, role: Role, row: _Row, figure: Figure, location: str) -> float | None:
        value, unit = row.get(role) or (math.nan, None)
        if math.isnan(value):
            return None
        of_figure = conversion(figure.unit or self._context.units.find(*figure.names) or "")
        own = conversion(unit) if (unit := unit or self._one[role].heading.unit) else of_figure
        if own.unit != of_figure.unit:
            self._context.note("Dropped bounds whose unit is not their value's", location)
        return value * (own.factor / of_figure.factor) if own.unit == of_figure.unit else None


def _stated_unit(
    column: Column, in_cell: str | None, in_row: str | None, named: str | None, location: str
) -> str:
    stated = [unit for unit in (in_cell, in_row, named) if unit]
    # A cell may say "1.2 s" under "time (ms)"; any other difference makes the number ambiguous.
    if len({conversion(unit) if in_row else conversion(unit).unit for unit in stated[:2]}) > 1:
        both = " and in ".join(map(quoted, stated[:2]))
        raise UnreadableError(f"{location}: {column.label} is said to be both in {both}")
    return stated[0]


def _unit_columns(roles: Roles, context: ImportContext) -> dict[Column, Column]:
    """Returns, for each column of figures, the column that has their units."""
    figures = roles.having("value", "figure")
    by_name = {column.heading.key.removesuffix("_unit"): column for column in roles.having("unit")}
    own = {column: by_name[column.heading.key] for column in figures if column.heading.key in by_name}
    shared = roles.one.get("unit")
    if not (shared and shared.texts) or (own and shared.heading.key not in headings.ROLES):
        return own
    # One column of units can apply to a mean and a median, but not to a time and a throughput.
    bare = {column: column.heading.name for column in figures if not column.units}
    times = [column for column, name in bare.items() if headings.is_about_time(name)]
    alike = times + [column for column, name in bare.items() if headings.STATISTIC.fullmatch(name)]
    unknown = [column for column, name in bare.items() if not headings.MEASUREMENT.search(name)]
    # One answer can stand in for one unit, but not for a mix of them.
    is_mixed = len(shared.texts) > 1
    unknown = [column for column in unknown if is_mixed or not context.units.find(*column.names)]
    sharing = alike + unknown if "metric" in roles.one else alike or unknown
    return dict.fromkeys(roles.having("value") or (figures if len(figures) == 1 else sharing), shared) | own


def _make_names_unique(columns: list[Column], may_repeat: bool) -> None:
    """Columns such as "fwd (ms)" and "fwd (MB)" keep their brackets in their names."""
    for name in dict.fromkeys(column.heading.name for column in columns):
        alike = [column for column in columns if column.heading.name == name]
        units = {conversion(column.heading.unit).unit for column in alike if column.heading.unit}
        # So does "bandwidth[pct]" beside "bandwidth[actual]", since it is not the bandwidth.
        is_share = units == {"%"} and sum(column.names[-1] == name for column in columns) > len(alike)
        if len(alike) == len(units) and (len(alike) > 1 or is_share):
            for column in alike:
                column.heading = column.heading._replace(name=column.heading.key)
        elif len(alike) > 1 and not may_repeat:
            raise alike[0].name_clash_with(alike[1])
