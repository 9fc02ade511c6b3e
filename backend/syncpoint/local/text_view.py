"""Writes a result or a comparison as the command line prints it, but as plain text."""

import io
import shutil
from collections.abc import Callable

from rich.console import Console

from syncpoint.cli.comparison_view import print_comparison
from syncpoint.cli.job_view import print_result
from syncpoint.cli.terminal import say
from syncpoint.contract.comparison import Comparison
from syncpoint.contract.result import Result

# For a notebook or a pipe, which have no width.
_DEFAULT_SIZE = (100, 24)


def of_result(result: Result) -> str:
    def write(console: Console) -> None:
        say(console, result.benchmark)
        print_result(console, result, with_legend=True)

    return _written(write)


def of_comparison(comparison: Comparison, new: Result) -> str:
    def write(console: Console) -> None:
        print_comparison(console, comparison)
        for note in new.notes:
            if note.kind in ("in_process", "device"):
                say(console, f"! {note.message}", indent=2)

    return _written(write)


def _written(write: Callable[[Console], None]) -> str:
    file, width = io.StringIO(), shutil.get_terminal_size(_DEFAULT_SIZE).columns
    # As for a terminal, where sentences are wrapped. In a notebook, Rich would otherwise display it itself.
    write(Console(file=file, width=width, force_terminal=True, force_jupyter=False, color_system=None))
    return "\n".join(line.rstrip() for line in file.getvalue().splitlines()).rstrip()
