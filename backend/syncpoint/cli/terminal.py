"""Prints text, progress, JSON and tables in a terminal."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import click
from pydantic import BaseModel
from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from syncpoint.contract.job import Job, Progress
from syncpoint.report.units import printable

Row = Sequence[str | Text]

_LOG_WIDTH = 10_000


def plain(content: str, style: str = "") -> Text:
    """Keeps Rich, a terminal or a CI runner from taking users' text for markup or a command."""
    # GitHub's runner obeys a line that starts with ::, and ##[ anywhere.
    text = re.sub(r"(?m)^(\s*):(?=:)", r"\1: ", printable(content)).replace("##[", "## [")
    return Text(text, style)


def say(console: Console, content: str, style: str = "", indent: int = 0) -> None:
    """Wraps text in a terminal. In a log it stays on one line, so that it can be searched for."""
    if console.is_terminal:
        console.print(Padding(plain(content, style), (0, 0, 0, indent), expand=False))
    else:
        console.print(plain(" " * indent + content, style), soft_wrap=True)


def notice(message: str) -> None:
    click.echo(plain(message).plain, err=True)


@contextmanager
def progress_line(is_logged: Callable[[], bool] = lambda: True) -> Iterator[Callable[[Progress], None]]:
    """Shows progress on standard error. A terminal redraws one line, and a log gets a line per change."""
    console, shown = Console(stderr=True), ""

    def show(progress: Progress) -> None:
        nonlocal shown
        line = (f"[{progress.done}/{progress.total} done] " if progress.total else "") + progress.message
        if progress.message and line != shown and (console.is_terminal or is_logged()):
            shown = line
            if console.is_terminal:
                status.update(plain(line))
            else:
                console.print(plain(line), soft_wrap=True)

    with console.status("Starting") as status:
        yield show


def print_json(document: BaseModel) -> None:
    # GitHub's runner takes ##[ for a command. The escape leaves the JSON's value unchanged.
    click.echo(document.model_dump_json().replace("##[", "##\\u005b").encode())


def device_heading(job: Job) -> str:
    """Returns the heading for one job of a submission with several devices."""
    return plain(f"\n== {job.device or job.spec['device']} ==").plain


def wide_in_a_log(console: Console) -> Console:
    """Keeps a table's rows from being wrapped in a log, so that they can be searched for."""
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    return console


def figure_cell(console: Console, figure: str, detail: str, wraps: bool = True) -> Text:
    """Writes a figure with its interval, which goes below it in a terminal if `wraps` is set."""
    if not wraps:
        return plain(figure) + plain(detail and f" {detail}", "dim")
    between = "\n" if console.is_terminal else " "
    return plain(figure) + plain(detail and f"{between}({detail})", "dim")


def print_table(console: Console, labels: Sequence[str], numbers: Sequence[str], rows: Sequence[Row]) -> None:
    """Prints a blank line, and columns of labels and then of numbers. Without rows it prints nothing."""
    columns = [Column(heading, overflow="fold") for heading in labels]
    columns += [Column(heading, justify="right", overflow="fold") for heading in numbers]
    table = Table(*columns, box=None, header_style="dim")
    for row in rows:
        table.add_row(*(plain(cell) if isinstance(cell, str) else cell for cell in row))
    if rows:
        console.print(Padding(table, (1, 0, 0, 1), expand=False))
