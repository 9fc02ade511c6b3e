"""Decides what each column of a CSV is."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from syncpoint.contract.result import UNITS
from syncpoint.imports.csv_grid import Grid
from syncpoint.imports.csv_headers import (
    BOOKKEEPING,
    ENVIRONMENT,
    MEASUREMENT,
    PARAMETER,
    ROLES,
    SPREAD,
    STATISTIC,
    Heading,
)
from syncpoint.imports.dates import numbered_date
from syncpoint.imports.drafts import listing
from syncpoint.imports.errors import UnreadableError, quoted
from syncpoint.imports.numerals import Quantity, quantity
from syncpoint.imports.request import Request
from syncpoint.imports.unit_names import conversion

_MISSING = frozenset(("", "-", "--", "–", "—", "n/a", "na", "#n/a", "null", "none"))
_EXPORT_KEYS = frozenset(("series", "benchmark", "metric", "value", "unit", "direction", "excluded"))
_CLOCK = re.compile(r"\d\d?:\d\d.*")
_LOOKS = {
    "date": re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ T].*)?"),
    "commit": re.compile(r"[0-9a-f]{7,40}"),
}
_FEWEST_COMMITS_TO_TELL = 3


@dataclass(eq=False)
class Column:
    heading: Heading
    cells: Sequence[str]
    row_numbers: Sequence[int]
    # Of Syncpoint's own export, whose text must come back to the letter.
    is_verbatim: bool = False

    @cached_property
    def texts(self) -> list[str]:
        """Each once, in the file's order."""
        missing = ("",) if self.is_verbatim else _MISSING
        return [text for text in dict.fromkeys(self.cells) if text.lower() not in missing]

    @cached_property
    def quantities(self) -> dict[str, Quantity]:
        return {text: found for text in self.texts if (found := quantity(text))}

    @cached_property
    def is_numeric(self) -> bool:
        """Mostly, so that one bad cell is reported and does not make the column text."""
        known = sum(
            not each.unit or conversion(each.unit).kind != "other" for each in self.quantities.values()
        )
        return known > 0 and 2 * known >= len(self.texts)

    @cached_property
    def has_units(self) -> bool:
        in_cells = self.is_numeric and any(each.unit for each in self.quantities.values())
        return self.heading.has_known_unit or in_cells or (self.is_numeric and bool(self.heading.unit))

    @property
    def holds_speeds(self) -> bool:
        """Times or rates, unlike the sizes that a parameter may have."""
        units = {self.heading.unit, *(each.unit for each in self.quantities.values())}
        return self.is_numeric and any(conversion(unit).kind in ("time", "rate") for unit in units if unit)

    def place(self, text: str) -> str:
        return f"row {self.row_numbers[self.cells.index(text)]}"

    def wrong(self, text: str, problem: str, choice: str = "file") -> UnreadableError:
        return UnreadableError(f"{self.place(text)}: {self.heading.text} {quoted(text)} {problem}", choice)


@dataclass
class Layout:
    is_export: bool
    roles: dict[str, Column] = field(default_factory=dict)
    metrics: list[Column] = field(default_factory=list)
    params: list[Column] = field(default_factory=list)
    environment: dict[str, Column] = field(default_factory=dict)


def lay_out(grid: Grid, request: Request) -> Layout:
    layout = Layout(is_export={each.key for each in grid.headings} >= _EXPORT_KEYS)
    others = []
    for column in _columns(grid, layout.is_export):
        answer = (_answer(column, request) or "").lower()
        if answer in ("parameter", "param") or column.heading.is_parameter:
            layout.params.append(column)
        elif answer != "ignore":
            others.append(column)
    others = _assign_roles(others, layout, request)
    undecided = [column for column in others if not _place(column, layout, request)]
    _settle_plain_numbers(undecided, layout, request)
    _settle_time(layout, request)
    if not layout.metrics:
        found = listing([quoted(each.text) for each in grid.headings if each.text])
        raise UnreadableError(
            f"no column holds figures; call one 'value', or head it with a unit, as in 'time (ms)'. "
            f"The columns are {found}"
        )
    if layout.params:
        request.notes.add("Read as parameters", listing([column.heading.name for column in layout.params]))
    _check_names_differ(layout.params)
    if "benchmark" in layout.roles:
        _check_names_differ(layout.metrics)
    return layout


def _columns(grid: Grid, is_export: bool) -> list[Column]:
    numbers = [number for number, _ in grid.rows]
    columns = []
    by_column = zip(*(row for _, row in grid.rows), strict=True)
    for position, (heading, cells) in enumerate(zip(grid.headings, by_column, strict=True)):
        # The export puts an apostrophe before any text that a spreadsheet would take for a formula.
        if is_export and "'" in "".join(cells):
            cells = tuple(cell.removeprefix("'") for cell in cells)
        column = Column(heading, cells, numbers, is_export)
        if not heading.text and column.texts:
            # pandas leaves its index without a heading: row numbers, or else the benchmarks' names.
            key = "" if column.is_numeric else "model_name" if position == 0 else f"column_{position + 1}"
            column.heading = Heading(f"column {position + 1}", key, key)
        columns.append(column)
    return columns


def _answer(column: Column, request: Request) -> str | None:
    heading = column.heading
    return request.units.named(heading.name, heading.key, heading.text)


def _assign_roles(columns: list[Column], layout: Layout, request: Request) -> list[Column]:
    """Returns the columns that have none."""
    claims = defaultdict(list)
    for column in columns:
        if claim := _claim(column, request):
            claims[claim[0]].append((not column.texts, claim[1], column))
    taken = []
    for role, rivals in claims.items():
        winner, *losers = (column for *_, column in sorted(rivals, key=lambda rival: rival[:2]))
        layout.roles[role] = winner
        taken.append(winner)
        for loser in losers:
            if loser.heading.name == winner.heading.name and loser.texts:
                _check_names_differ([winner, loser])
            if role == "date" and loser.texts and all(_CLOCK.fullmatch(text) for text in loser.texts):
                winner.cells = [
                    f"{day} {clock}".strip() for day, clock in zip(winner.cells, loser.cells, strict=True)
                ]
                del winner.texts
                taken.append(loser)
            elif role in ("commit", "commit_time") or (
                role == "date" and not (loser.heading.key == "time" and loser.is_numeric)
            ):
                _pass_over(loser, layout, request)
                taken.append(loser)
    if "value" in layout.roles:
        layout.metrics.append(layout.roles["value"])
    return [column for column in columns if column not in taken]


def _claim(column: Column, request: Request) -> tuple[str, int] | None:
    heading = column.heading
    role, rank = ROLES.get(heading.key) or ROLES.get(heading.name) or ("", 0)
    if heading.key not in ROLES and role not in ("value", "low", "high") and heading.name != "timestamp":
        return None
    # These words name a metric as well.
    if heading.key in ("time", "gpu") and (column.has_units or _answer(column, request)):
        return None
    if heading.key == "gpu" and column.is_numeric:
        return None
    if heading.key == "time" and column.is_numeric and not all(map(numbered_date, column.quantities)):
        return None
    # Such as "result" over "pass" and "fail", or "kernel" over sizes.
    if heading.key in ("result", "measurement") and not column.is_numeric:
        return None
    if role in ("benchmark", "direction") and rank and column.is_numeric:
        return None
    if heading.key == "direction" and not any(
        re.search(r"(?i)low|high|better", text) for text in column.texts
    ):
        return None
    return (role, rank) if role else None


def _place(column: Column, layout: Layout, request: Request) -> bool:
    """False for plain numbers under an unknown heading, which only the other columns can decide."""
    heading = column.heading
    is_answered = bool(_answer(column, request) or request.directions.named(heading.name))
    if not column.texts or (
        not is_answered and (SPREAD.search(heading.name) or BOOKKEEPING.fullmatch(heading.key))
    ):
        _pass_over(column, layout, request)
        return True
    is_measured = is_answered or column.has_units
    if heading.key in ENVIRONMENT and not (
        is_measured or (heading.key in ("host", "cpu") and column.is_numeric)
    ):
        layout.environment[ENVIRONMENT[heading.key]] = column
        request.notes.add("Kept as facts about the machine, which do not part series", heading.key)
    elif PARAMETER.fullmatch(heading.key) and not (is_answered or column.holds_speeds):
        layout.params.append(column)
    elif is_measured or (column.is_numeric and MEASUREMENT.search(heading.key)):
        # The value of a long table is often followed by other statistics of the same samples.
        is_statistic = "value" in layout.roles and STATISTIC.fullmatch(heading.name)
        if is_statistic and ("metric" in layout.roles or not is_measured):
            _pass_over(column, layout, request)
        else:
            layout.metrics.append(column)
    elif column.is_numeric:
        return False
    elif heading.key in ("time", "latency", "duration", "throughput") or heading.key in UNITS:
        layout.metrics.append(column)
    elif role := _role_by_content(column, layout):
        layout.roles[role] = column
        request.notes.add(f"Took the {role} from the column", quoted(heading.text))
    else:
        _keep_apart(column, layout, request)
    return True


def _role_by_content(column: Column, layout: Layout) -> str | None:
    for role, look in _LOOKS.items():
        if all(look.fullmatch(text) for text in column.texts):
            return None if role in layout.roles else role
    return None if "benchmark" in layout.roles or "metric" in layout.roles else "benchmark"


def _settle_plain_numbers(columns: list[Column], layout: Layout, request: Request) -> None:
    is_only_candidate = len(columns) == 1 and not layout.metrics
    for column in columns:
        name = column.heading.name
        has_fractions = any(re.search(r"[.,]\d*[1-9]", text) for text in column.quantities)
        if "value" in layout.roles and not has_fractions:
            _keep_apart(column, layout, request)
        elif is_only_candidate or (has_fractions and "value" not in layout.roles):
            layout.metrics.append(column)
            request.notes.add("Read as measurements", name)
        else:
            raise column.wrong(
                column.texts[0],
                f"may be a measurement or a parameter; give its unit, as in '{name}=count' or '{name}=ms', "
                f"or else '{name}=parameter' or '{name}=ignore'",
                "unit",
            )


def _settle_time(layout: Layout, request: Request) -> None:
    """Numbers under "time" that would pass for dates are durations when nothing else was measured."""
    column = layout.roles.get("date")
    if not (column and column.heading.key == "time" and column.is_numeric):
        return
    if layout.metrics:
        request.notes.add("Read the numbers under 'time' as dates; give their unit if they are durations")
    else:
        layout.metrics.append(layout.roles.pop("date"))


def _keep_apart(column: Column, layout: Layout, request: Request) -> None:
    if _labels_commits(column, layout):
        request.notes.add("Passed over columns that only label each commit", quoted(column.heading.text))
    else:
        layout.params.append(column)


def _labels_commits(column: Column, layout: Layout) -> bool:
    """A build number or a commit's title as a parameter would make every point a series of its own."""
    moment = layout.roles.get("commit") or layout.roles.get("commit_time") or layout.roles.get("date")
    if moment is None or len(moment.texts) < _FEWEST_COMMITS_TO_TELL:
        return False
    pairs = set(zip(moment.cells, column.cells, strict=True))
    return len(pairs) == len(set(moment.cells)) == len(set(column.cells))


def _pass_over(column: Column, layout: Layout, request: Request) -> None:
    if column.texts and not layout.is_export:
        request.notes.add("Passed over columns", quoted(column.heading.text))


def _check_names_differ(columns: Sequence[Column]) -> None:
    seen: dict[str, Column] = {}
    for column in columns:
        if (first := seen.setdefault(column.heading.name, column)) is not column:
            raise UnreadableError(
                f"the columns {quoted(first.heading.text)} and {quoted(column.heading.text)} have one name; "
                "rename or remove one of them"
            )
