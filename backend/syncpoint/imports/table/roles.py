"""Gives each column of a CSV its role: the user's answer, else the heading's, else what the cells show.

If none of these decides, the column gets no role and the user is asked.
"""

import re

from syncpoint.contract.mapping import Role
from syncpoint.contract.metrics import IMPORT_UNITS
from syncpoint.imports.context import ImportContext, direction_in, role_in
from syncpoint.imports.dates import numbered_date
from syncpoint.imports.errors import UnreadableError, quoted
from syncpoint.imports.numerals import quantity
from syncpoint.imports.table import headings
from syncpoint.imports.table.columns import Column, decimal_mark
from syncpoint.imports.units import is_speed, is_unit

_FOR_MANY_COLUMNS = ("figure", "parameter", "environment", "unit", "ignore")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d.*")
_CELL_PATTERNS: dict[Role, re.Pattern[str]] = {
    "date": re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ T].*)?"),
    "commit": re.compile(r"[0-9a-f]{7,40}"),
}
_FEWEST_COMMITS_TO_TELL = 3


class Roles:
    def __init__(self, columns: list[Column], context: ImportContext, has_known_headings: bool) -> None:
        self.columns, self._context, self._has_known_headings = columns, context, has_known_headings
        # The first column that has each role.
        self.one: dict[Role, Column] = {}
        for column in columns:
            self._assign(column, role_in(context.roles.use(*column.names)))
        self.unanswered = self.having(None)
        claims = [
            (column, *claim) for column in self.unanswered if (claim := self._role_from_heading(column))
        ]
        # A device's name is preferred to its number.
        claims.sort(key=lambda each: (not each[0].texts, each[1] == "device" and each[0].is_numeric, each[2]))
        for column, role, _ in claims:
            self._assign(column, self._role_of_duplicate(column, role) if role in self.one else role)
        # In a long table that has no heading for the benchmarks, each metric is one.
        self._is_long = {"metric", "value"} <= {role for _, role, _ in claims}
        benchmark = self.one.get("benchmark")
        for column in self.having(None):
            self._assign(column, self._role_from_cells(column))
        # The first figure is the main metric, which a column of plain numbers is unlikely to be.
        self.columns = sorted(columns, key=lambda column: column.role is None)
        self._assign_plain_numbers(self.having(None))
        self._ask_about_versions()
        self._assign_metric_column(benchmark)

    def having(self, *roles: Role | None) -> list[Column]:
        return [column for column in self.columns if column.role in roles]

    def _assign(self, column: Column, role: Role | None) -> None:
        column.role = role
        if role and self.one.setdefault(role, column) is not column and role not in _FOR_MANY_COLUMNS:
            both = f"{quoted(self.one[role].label)} and {quoted(column.label)}"
            raise UnreadableError(f"only one of the columns {both} can have the role {role}", "column")

    def _is_called_a_figure(self, column: Column) -> bool:
        return any(each.find(*column.names) for each in (self._context.units, self._context.directions))

    def _role_from_heading(self, column: Column) -> tuple[Role, int] | None:
        """Returns the role that the heading names, and its rank, unless the cells contradict it."""
        key, name = column.heading.key, column.heading.name
        if column.heading.is_parameter or not (claim := headings.ROLES.get(key) or headings.ROLES.get(name)):
            return None
        role, rank = claim
        if role in ("value", "low", "high"):
            # "result" may also be the heading of "pass" and "fail".
            return None if key in ("result", "measurement") and not column.is_numeric else claim
        is_duration = key == "time" and (column.units or not all(map(numbered_date, column.quantities)))
        # Such as "kernel" over sizes, or "params" over a model's.
        is_amount = key == "gpu" or role in ("params", "unit") or (role == "benchmark" and rank > 0)
        if column.is_numeric and (is_duration or is_amount or self._is_called_a_figure(column)):
            return None
        if role == "direction" and not any(map(direction_in, column.texts)):
            return None
        return claim if key in headings.ROLES or name == "timestamp" else None

    def _role_of_duplicate(self, column: Column, role: Role) -> Role | None:
        winner = self.one[role]
        if column.texts and column.heading.name == winner.heading.name and winner in self.unanswered:
            raise winner.name_clash_with(column)
        if role == "date" and column.texts and all(map(_TIME_OF_DAY.fullmatch, column.texts)):
            return "ignore" if "clock" in self.one else "clock"
        is_repeat = role in ("commit", "commit_time", "date") or (role == "device" and column.is_numeric)
        return "ignore" if is_repeat and not (column.heading.key == "time" and column.is_numeric) else None

    def _role_from_cells(self, column: Column) -> Role | None:
        """Guesses the role. Plain numbers under an unknown heading get None, and are decided later."""
        key, name = column.heading.key, column.heading.name
        if all(text.lower() == "nan" for text in column.texts):
            return "ignore"
        if self._is_called_a_figure(column):
            return "figure"
        if column.heading.is_parameter:
            return "parameter"
        if headings.SPREAD.search(name) or headings.BOOKKEEPING.fullmatch(key):
            return "ignore"
        if key in headings.ENVIRONMENT and not (column.units or self._cannot_be_versions(column)):
            return "environment"
        if headings.PARAMETER.fullmatch(key) and not (column.is_numeric and any(map(is_speed, column.units))):
            return "parameter"
        if column.units or (column.is_numeric and headings.MEASUREMENT.search(key)):
            # The value of a long table is often followed by other statistics of the same samples.
            is_statistic = "value" in self.one and headings.STATISTIC.fullmatch(name)
            return "ignore" if is_statistic and ("metric" in self.one or not column.units) else "figure"
        return None if column.is_numeric else self._role_of_text(column)

    def _cannot_be_versions(self, column: Column) -> bool:
        """Says whether the numbers under a heading such as "CPU" or "Torch" must be something else."""
        if version := _version_pattern(column):
            return not (self._has_known_headings and all(map(version.fullmatch, column.quantities)))
        return column.is_numeric and column.heading.key in ("host", "cpu")

    def _ask_about_versions(self) -> None:
        """Asks about a 2.1 under "Torch" that changes with the benchmark, if no figure has a unit either."""
        figures = self.having("figure", "value")
        if self.having("commit", "commit_time", "date") or any(
            each.role == "value" or each.units or headings.MEASUREMENT.search(each.heading.key)
            for each in figures
        ):
            return
        cases = set(zip(*(each.cells for each in self.having("benchmark", "parameter")), strict=True))
        for column in self.having("environment"):
            differs_by_case = 1 < len(cases) == len(column.texts) == len(column.cells)
            if column in self.unanswered and _version_pattern(column) and differs_by_case:
                self._assign(column, role_in(self._context.roles.general))

    def _role_of_text(self, column: Column) -> Role:
        if column.heading.key in ("time", "latency", "duration", "throughput", *IMPORT_UNITS):
            return "figure"
        # "s", "b" and "min" are as likely sizes or statistics.
        units = [text for text in column.texts if is_unit(text) and text not in ("s", "b", "h", "min")]
        owners = [each for each in self.columns if column.heading.key == f"{each.heading.key}_unit"]
        if units and (owners or (units == column.texts and "unit" not in self.one)):
            return "unit"
        looks = (role for role, look in _CELL_PATTERNS.items() if all(map(look.fullmatch, column.texts)))
        role: Role = next(looks, "benchmark")
        is_named = role == "benchmark" and (self._is_long or self._context.choices.benchmark)
        return self._parameter_or_label(column) if role in self.one or is_named else role

    def _parameter_or_label(self, column: Column) -> Role:
        """A build number or a commit's title as a parameter would make every point a series of its own."""
        moment = self.one.get("commit") or self.one.get("commit_time") or self.one.get("date")
        if moment is None or len(moment.texts) < _FEWEST_COMMITS_TO_TELL:
            return "parameter"
        return "ignore" if moment.determines(column) and column.determines(moment) else "parameter"

    def _assign_plain_numbers(self, columns: list[Column]) -> None:
        has_figures, is_long = bool(self.having("figure", "value")), "value" in self.one
        numeric = [column for column in self.columns if column.is_numeric]
        mark = self._context.choices.decimal or decimal_mark(numeric)
        for column in columns:
            has_fractions = any(each and each.has_fraction(mark) for each in map(quantity, column.texts))
            if is_long and not has_fractions:
                self._assign(column, self._parameter_or_label(column))
            elif (has_fractions and not is_long) or (len(columns) == 1 and not has_figures):
                self._assign(column, "figure")
            else:
                self._assign(column, role_in(self._context.roles.general))
        # Numbers under "time" that look like dates are durations when nothing else was measured.
        date = None if columns or has_figures else self.one.get("date")
        if date and date in self.unanswered and date.heading.key == "time" and date.is_numeric:
            self._assign(self.one.pop("date"), "figure")

    def _assign_metric_column(self, benchmark: Column | None) -> None:
        """Without a value column, the metric column names the figures, unless it only labels benchmarks."""
        if (metric := self.one.get("metric")) is None or "value" in self.one:
            return
        if not metric.texts or (benchmark and benchmark.determines(metric) and metric in self.unanswered):
            self._assign(self.one.pop("metric"), "ignore")
        elif len(figures := self.having("figure")) == 1:
            self._assign(figures[0], "value")


def _version_pattern(column: Column) -> re.Pattern[str] | None:
    """For numbers under a library's bare name. Those under "torch_version" leave no doubt."""
    key = column.heading.key
    is_bare = column.is_numeric and "_" not in key
    return headings.VERSIONS.get(headings.ENVIRONMENT.get(key, "")) if is_bare else None
