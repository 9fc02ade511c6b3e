"""Prints latency against throughput in a terminal: the choice, what fits, and the best configurations."""

from rich.console import Console

from syncpoint.cli.terminal import Row, print_table, say, wide_in_a_log
from syncpoint.contract.frontier import Frontier
from syncpoint.report import frontier


def print_frontier(found: Frontier) -> None:
    console = wide_in_a_log(Console())
    say(console, frontier.headline(found), "bold")
    for sentence in frontier.details(found):
        say(console, sentence)
    rows: list[Row] = [
        [
            f"{'★' if one.is_best else ' '} {label}",
            *(cell.text for cell in frontier.cells(found, one)),
            frontier.standing(found, one),
        ]
        for label, one in frontier.by_latency(found)
        if one.is_best or one is found.chosen
    ]
    if len(found.configurations) > 1:
        print_table(console, [""], [*frontier.HEADINGS, ""], rows)
        say(console, frontier.LEGEND, "dim", 2)
