"""Prints a benchmark's rankings in a terminal: which to choose, one table, and what needs attention."""

from collections.abc import Iterator, Mapping

from rich.console import Console
from rich.text import Text

from syncpoint.cli.grid_view import print_heading, print_remarks
from syncpoint.cli.terminal import Row, figure_cell, plain, print_table, say, wide_in_a_log
from syncpoint.contract.result import Result
from syncpoint.report import findings, grid, ranking, sentences

# In a narrow terminal these make way for the rest, in this order.
_DISPENSABLE = ("memory", "efficiency", "bandwidth", "decode_rate", "vs fastest")
# Between two columns.
_GAP = 2
_PARAMS, _NAME = " ", ""


def print_ranking(results: Mapping[int, Result]) -> None:
    """Takes one benchmark's results, by their positions in the job."""
    console, listed, labels = wide_in_a_log(Console()), list(results.values()), grid.labels(results)
    print_heading(console, results)
    say(console, ranking.headline(listed))
    table, rows = ranking.Table(listed), list[dict[str, Text]]()
    for position, result in results.items():
        # In a terminal the combination has a line of its own, which leaves the width to the figures.
        if console.is_terminal and labels[position]:
            rows.append({_NAME: plain(labels[position], "bold")})
        for row in table.rows(result):
            rows.append({_PARAMS: plain(labels[position])} | _cells(console, table, row, result))
    first = [_NAME] if console.is_terminal or len(results) == 1 else [_PARAMS, _NAME]
    columns = _fitting([*first, *table.headings, "outputs"], rows, console.width)
    cells: list[Row] = [[row.get(name, "") for name in columns] for row in rows]
    print_table(console, first, columns[len(first) :], cells)
    for line in (f"{ranking.LEGEND} {ranking.method(listed)}", sentences.legend(columns, listed)):
        say(console, line, "dim", 2)
    print_remarks(console, results, _remarks)


def _cells(console: Console, table: ranking.Table, row: ranking.Row, result: Result) -> dict[str, Text]:
    place, cells = row.place, {}
    for name, cell in zip(table.headings, row.cells, strict=False):
        has_room = not console.is_terminal or (result.ranking and name == result.ranking.metric)
        cells[name] = figure_cell(console, cell.text, cell.interval if has_room else "", wraps=False)
    style = "red" if place.differs or (place.error and not place.too_large) else ""
    outputs = "too large" if place.too_large else "failed" if place.error else row.outputs
    label = plain(f"{row.rank:<2} {place.name}", style or ("green" if place.rank == 1 else ""))
    return cells | {_NAME: label, "outputs": plain(outputs, style)}


def _fitting(columns: list[str], rows: list[dict[str, Text]], width: int) -> list[str]:
    widths = {name: _GAP + max(len(name), *(len(row.get(name, "")) for row in rows)) for name in columns}
    for name in _DISPENSABLE:
        if sum(widths.values()) >= width:
            widths.pop(name, None)
    return list(widths)


def _remarks(result: Result) -> Iterator[tuple[str, str]]:
    yield from ((text, "yellow" if is_warning else "dim") for text, is_warning in ranking.remarks(result))
    for place, its in result.implementations:
        if place.traceback and not place.too_large:
            yield place.traceback.rstrip(), "dim"
        if titles := [tag for tag, is_harmless in findings.tags(its.findings).items() if not is_harmless]:
            yield f"! {place.name}: {', '.join(titles)}", "yellow"
