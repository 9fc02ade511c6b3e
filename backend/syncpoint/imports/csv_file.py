"""A table of results: long, with a figure a row, or wide, with a column a metric."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeVar

from syncpoint.imports import csv_labels
from syncpoint.imports.csv_columns import Column, Layout, lay_out
from syncpoint.imports.csv_grid import Grid, read_grid
from syncpoint.imports.csv_headers import ELAPSED, STATISTIC, heading, is_about_time
from syncpoint.imports.csv_numbers import Numbers
from syncpoint.imports.drafts import Draft, Figure
from syncpoint.imports.errors import UnreadableError, quoted
from syncpoint.imports.request import Request
from syncpoint.imports.unit_names import conversion

_T = TypeVar("_T")


def drafts(text: str, request: Request) -> Iterator[Draft]:
    grid = read_grid(text, request.notes)
    if not grid.rows:
        raise UnreadableError("the file has a header, but no rows")
    table = _Table(grid, lay_out(grid, request), request)
    for index, (number, _) in enumerate(grid.rows):
        yield from table.drafts(index, f"row {number}")


@lru_cache(maxsize=1_024)
def _metric_and_unit(cell: str) -> tuple[str, str | None]:
    found = heading(cell)
    return (found.name, found.unit) if found.has_known_unit else (found.key or cell, None)


def _agreed_unit(
    column: Column, in_cell: str | None, in_row: str | None, in_heading: str | None, place: str
) -> str | None:
    unit, other = (in_cell, in_row or in_heading) if in_cell else (in_row, in_heading)
    if unit and other:
        # A cell may say "1.2 s" under "time (ms)"; any other difference leaves the number in doubt.
        is_rescaled = not in_row and conversion(unit).unit == conversion(other).unit
        if conversion(unit) != conversion(other) and not is_rescaled:
            raise UnreadableError(
                f"{place}: {column.heading.text} is said to be both in {quoted(unit)} and in {quoted(other)}"
            )
    return unit or other


class _Table:
    """Each column is read whole, and then a row is looked up by its index."""

    def __init__(self, grid: Grid, layout: Layout, request: Request) -> None:
        self._layout, self._request, self._length = layout, request, len(grid.rows)
        bounds = [layout.roles[role] for role in ("low", "high") if role in layout.roles]
        numbers = Numbers([*layout.metrics, *bounds], grid.separator, request)
        self._values = [(column, numbers.figures(column)) for column in layout.metrics]
        self._bounded = layout.roles.get("value") or (layout.metrics[0] if len(layout.metrics) == 1 else None)
        if bounds and not self._bounded:
            request.notes.add("Passed over the bounds, since they may be of any of the metrics")
        self._lows, self._highs = self._read("low", numbers.figures), self._read("high", numbers.figures)
        self._units, self._devices = (
            self._read("unit", csv_labels.labels),
            self._read("device", csv_labels.labels),
        )
        self._branches = self._read("branch", csv_labels.labels)
        # "none" and "null" are missing figures, but fine names.
        self._benchmarks, self._metrics = self._cells("benchmark"), self._cells("metric")
        if self._benchmarks and not layout.is_export:
            names = {cell: csv_labels.label(cell) for cell in set(self._benchmarks)}
            self._benchmarks = [names[cell] for cell in self._benchmarks]
        self._commits = self._read("commit", csv_labels.commits)
        self._directions = self._read("direction", csv_labels.directions)
        self._excluded = self._read("excluded", csv_labels.truths)
        self._param_sets = self._read("params", csv_labels.parameter_sets)
        self._params = [(column, numbers.parameters(column)) for column in layout.params]
        self._describing = [
            *layout.params,
            *layout.environment.values(),
            *filter(None, [layout.roles.get("params")]),
        ]
        self._descriptions: dict[tuple[str, ...], tuple[dict[str, Any], dict[str, str]]] = {}
        order = request.choices.date_order
        self._commit_times, self._dates = (
            self._read(role, lambda column: csv_labels.dates(column, order))
            for role in ("commit_time", "date")
        )
        if layout.is_export:
            self._commit_times, self._dates = self._dates, self._commit_times
        elapsed = [column for column in layout.metrics if ELAPSED.fullmatch(column.heading.name)]
        self._wall = elapsed[0] if len(elapsed) == 1 else None
        # One column of units can speak for a mean and a median, but not for a time and a throughput.
        self._sharing_units = [
            column
            for column in layout.metrics
            if "value" not in layout.roles
            and not column.has_units
            and (STATISTIC.fullmatch(column.heading.name) or is_about_time(column.heading.name))
        ]
        if not layout.is_export:
            self._note_near_duplicates()

    def _note_near_duplicates(self) -> None:
        named = [self._layout.roles.get(role) for role in ("benchmark", "branch", "device")]
        for column in filter(None, [*named, *self._layout.params]):
            firsts: dict[str, str] = {}
            for text in map(csv_labels.label, column.texts):
                if (first := firsts.setdefault(text.casefold(), text)) != text:
                    pair = f"{quoted(first)} from {quoted(text)}"
                    self._request.notes.add("Kept apart names that differ only in letter case", pair)

    def _cells(self, role: str) -> Sequence[str] | None:
        return self._layout.roles[role].cells if role in self._layout.roles else None

    def _read(self, role: str, read: Callable[[Column], Mapping[str, _T]]) -> list[_T | None]:
        if (column := self._layout.roles.get(role)) is None:
            return [None] * self._length
        return list(map(read(column).get, column.cells))

    def drafts(self, index: int, place: str) -> Iterator[Draft]:
        if self._excluded[index]:
            self._request.notes.add("Passed over rows marked as excluded or failed", place)
            return
        figures = [
            self._figure(column, *found, index, place)
            for column, values in self._values
            if (found := values.get(column.cells[index]))
        ]
        if not figures:
            self._request.notes.add("Passed over rows without a figure", place)
        elif self._benchmarks is None:
            # Then each metric is a benchmark, as in a sheet with a column for each.
            self._request.notes.add("No column names the benchmarks, so they are named after their metrics")
            for figure in figures:
                yield self._draft(figure.metric, [figure], index, place)
        elif benchmark := self._benchmarks[index]:
            yield self._draft(benchmark, figures, index, place)
        else:
            raise UnreadableError(f"{place} has a figure, {figures[0].value:g}, but no benchmark's name")

    def _described(self, index: int, place: str) -> tuple[dict[str, Any], dict[str, str]]:
        """The row's parameters and environment. Rows that agree in them share the objects."""
        key = tuple([column.cells[index] for column in self._describing])
        if key not in self._descriptions:
            params = dict(self._param_sets[index] or {})
            for column, numbers in self._params:
                if cell := column.cells[index]:
                    value = numbers[cell] if cell in numbers else csv_labels.word(cell)
                    if params.setdefault(column.heading.name, value) != value:
                        raise UnreadableError(
                            f"{place}: {column.heading.text} {quoted(cell)} contradicts params"
                        )
            facts = {name: column.cells[index] for name, column in self._layout.environment.items()}
            self._descriptions[key] = params, {name: fact for name, fact in facts.items() if fact}
        return self._descriptions[key]

    def _draft(self, benchmark: str, figures: list[Figure], index: int, place: str) -> Draft:
        return Draft(
            place,
            benchmark,
            figures,
            *self._described(index, place),
            self._devices[index],
            self._branches[index],
            self._commits[index],
            self._commit_times[index],
            self._dates[index],
            self._layout.is_export,
        )

    def _figure(self, column: Column, value: float, cell_unit: str | None, index: int, place: str) -> Figure:
        name, default_unit = column.heading.name, column.heading.unit
        is_value = column is self._layout.roles.get("value")
        is_named = is_value and self._metrics is not None
        if is_named:
            name, unit_in_name = self._metric_name(index, place)
            default_unit = unit_in_name or default_unit
        is_alone = is_value or len(self._values) == 1
        row_unit = self._units[index] if is_alone or column in self._sharing_units else None
        figure = Figure(
            "value" if is_value and not is_named else name,
            value,
            _agreed_unit(column, cell_unit, row_unit, default_unit, place) or self._answered_unit(column),
            direction=self._directions[index] if is_alone else None,
            named_by_unit=not is_named and (is_value or column is self._wall),
            is_column=not is_alone,
        )
        if column is self._bounded and (self._lows[index] or self._highs[index]):
            figure.low = self._bound("low", self._lows[index], figure, place)
            figure.high = self._bound("high", self._highs[index], figure, place)
        return figure

    def _metric_name(self, index: int, place: str) -> tuple[str, str | None]:
        cell = self._layout.roles["metric"].cells[index]
        if not cell:
            raise UnreadableError(f"{place} has a value, but no metric's name")
        if self._layout.is_export:
            return cell, None
        return _metric_and_unit(cell)

    def _answered_unit(self, column: Column) -> str | None:
        return (
            self._request.units.named(column.heading.key, column.heading.text)
            if self._metrics is None
            else None
        )

    def _bound(
        self, role: str, found: tuple[float, str | None] | None, figure: Figure, place: str
    ) -> float | None:
        if found is None:
            return None
        value, unit = found[0], found[1] or self._layout.roles[role].heading.unit
        if unit is None:
            return value
        own, of_figure = conversion(unit), conversion(figure.unit or "")
        if own.unit != of_figure.unit:
            self._request.notes.add("Dropped bounds whose unit is not their value's", place)
            return None
        return value * (own.factor / of_figure.factor)
