"""Prints a benchmark's rankings in a terminal: which to choose, one table, and what needs attention."""

from collections.abc import Iterator, Mapping

from rich.console import Console

from syncpoint.cli.grid_view import print_heading, print_remarks
from syncpoint.cli.terminal import Row, figure_cell, plain, print_table, say, wide_in_a_log
from syncpoint.contract.result import Result
from syncpoint.report import findings, grid, ranking, sentences
from syncpoint.report.grid import Cell

# In a narrow terminal these make way for the rest, in this order.
_DISPENSABLE = ("memory", "efficiency", "bandwidth", "decode_rate", "vs fastest")
_LABELS_WIDTH, _COLUMN_WIDTH = 34, 13


def print_ranking(results: Mapping[int, Result]) -> None:
    """Takes one benchmark's results, by their positions in the job."""
    console, listed = wide_in_a_log(Console()), list(results.values())
    labels = grid.labels(results)
    print_heading(console, results)
    say(console, ranking.headline(listed))
    table = ranking.Table(listed)
    too_many = len(table.headings) - (console.width - _LABELS_WIDTH) // _COLUMN_WIDTH
    left_out = [name for name in _DISPENSABLE if name in table.headings][: max(too_many, 0)]
    headings, rows = [name for name in table.headings if name not in left_out], list[Row]()
    for position, result in results.items():
        label = labels[position]
        for row in table.rows(result):
            cells = dict(zip(table.headings, row.cells, strict=False))
            figures = [figure_cell(console, *cells.get(name, Cell()), wraps=False) for name in headings]
            place, failure = row.place, "out of memory" if row.place.too_large else "failed"
            is_bad = place.differs or (place.error and not place.too_large)
            style = "red" if is_bad else "green" if place.rank == 1 else ""
            outputs = plain(failure if place.error else row.outputs, "red" if is_bad else "")
            # In a terminal the combination has a line of its own, which leaves the width to the figures.
            if console.is_terminal and label:
                rows.append([plain(label, "bold")])
            name = plain(f"{row.rank:<2} {place.name}", style)
            rows.append([*([] if console.is_terminal else [labels[position]]), name, *figures, outputs])
            label = ""
    print_table(console, [""] * (1 if console.is_terminal else 2), [*headings, "outputs"], rows)
    for line in (f"{ranking.LEGEND} {ranking.method(listed)}", sentences.legend(headings, listed)):
        say(console, line, "dim", 2)
    print_remarks(console, results, _remarks)


def _remarks(result: Result) -> Iterator[tuple[str, str]]:
    yield from ((text, "yellow" if is_warning else "dim") for text, is_warning in ranking.remarks(result))
    for place, its in result.implementations:
        if place.traceback and not place.too_large:
            yield place.traceback.rstrip(), "dim"
        if titles := [tag for tag, is_harmless in findings.tags(its.findings).items() if not is_harmless]:
            yield f"! {place.name}: {', '.join(titles)}", "yellow"
