"""Prints a tuning in a terminal: the answer, the code, and then the trials."""

from rich.console import Console

from syncpoint.contract.result import Result


def print_tuning(console: Console, result: Result) -> None:
    pass
