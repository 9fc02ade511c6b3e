"""Sends another tool's result file to a server, and shows how it was read.

Exit status: 0 stored, or readable with --dry-run; 2 refused, with nothing stored.
"""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, get_args

import click

from syncpoint.ci.git import Git
from syncpoint.cli.client import Client, ClientError, connect
from syncpoint.cli.common import CommandError, project_name
from syncpoint.cli.terminal import plain
from syncpoint.contract.mapping import Mapped, Role, StoredFile
from syncpoint.contract.points import FileFormat, file_name
from syncpoint.report.history import imported
from syncpoint.report.imports import question
from syncpoint.report.mapping import previewed
from syncpoint.sources.archive import MAX_ARCHIVE_BYTES

_FOR_ONE = "or NAME=VALUE for one metric, column or benchmark. May be repeated."
_MAX_SAMPLE = 24


@click.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--project", required=True, callback=project_name)
@click.option("--commit", metavar="SHA", help="The commit that was measured. Overrides the file's own.")
@click.option("--time", help="The commit's time. [default: git's for --commit, or the file's, or now]")
@click.option("--branch", help="[default: the file's, or the main branch]")
@click.option("--device", help="What it was measured on.")
@click.option("--benchmark", help="The benchmark's name, for a CSV in which no column has it.")
@click.option(
    "--column",
    multiple=True,
    metavar="NAME=ROLE",
    help=f"What a CSV's column is: {', '.join(get_args(Role))}. "
    "Without NAME=, the role is for all that are left open. May be repeated.",
)
@click.option("--unit", multiple=True, help=f"Such as ms; {_FOR_ONE}")
@click.option("--direction", multiple=True, help=f"Which is better, lower or higher; {_FOR_ONE}")
@click.option(
    "--date-order", type=click.Choice(["day-first", "month-first"]), help="For dates like 01/02/2026."
)
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="For numbers like 1,234.")
@click.option("--format", type=click.Choice(get_args(FileFormat)), help="[default: detected]")
@click.option(
    "--replace/--keep-both",
    default=None,
    help="For a file that an earlier import read with another unit, direction or date order. [default: ask]",
)
@click.option("--dry-run", is_flag=True, help="Show how the file is read, and store nothing.")
def import_file(file: IO[bytes], project: str, **choices: Any) -> None:
    """Add the results of another benchmarking tool, or a CSV file, to a project's history."""
    if len(data := file.read(MAX_ARCHIVE_BYTES + 1)) > MAX_ARCHIVE_BYTES:
        raise CommandError(
            f"{file.name} is larger than the limit of {MAX_ARCHIVE_BYTES // 10**6} MB. Split it."
        )
    choices["time"] = choices["time"] or _time_in_git(choices["commit"])
    client = connect()
    try:
        answer = _send(client, project, data, choices | {"name": file_name(file.name)})
    except ClientError as error:
        if not error.fields:
            raise
        mapping = [Mapped.model_validate(entry) for entry in error.mapping]
        _show(mapping, to_stderr=True)
        lines = [_with_its_flag(mapping, **field) for field in error.fields] + _flags_to_fill_in(mapping)
        raise CommandError("\n".join([f"Nothing was stored from {file.name}.", *lines])) from None
    stored = StoredFile.model_validate_json(answer)
    _show(stored.mapping, to_stderr=False)
    for line in (*stored.notes, previewed(stored) if choices["dry_run"] else imported(stored)):
        click.echo(plain(line).plain)
    if choices["dry_run"] and stored.replaces and not choices["replace"]:
        click.echo(plain(_with_its_flag([], "replace", question(stored.replaces))).plain)
    if stored.id and stored.added:
        click.echo(f"Undo it at {client.project_page(project)}/imports/{stored.id}")
    if not choices["dry_run"]:
        click.echo(f"{client.project_page(project)}?branch=*")


def _send(client: Client, project: str, data: bytes, choices: dict[str, Any]) -> bytes:
    """Offers to replace an earlier import, if somebody is there to answer."""
    given = {name: value for name, value in choices.items() if value or (name, value) == ("replace", False)}
    try:
        return client.import_file(project, data, given)
    except ClientError as error:
        problems = {field["field"]: field["message"] for field in error.fields}
        # An older server keeps no list of imports.
        if "name" in problems:
            return _send(client, project, data, choices | {"name": None})
        if "replace" not in problems or "replace" in given or not sys.stdin.isatty():
            raise
        click.echo(plain(f"{problems['replace'][0].upper()}{problems['replace'][1:]}.").plain, err=True)
        if not click.confirm("Replace the earlier import?", err=True):
            raise
    return client.import_file(project, data, given | {"replace": True})


def _show(mapping: Sequence[Mapped], to_stderr: bool) -> None:
    """Prints the mapping as a table. It is never wrapped or cut, since users copy its names into flags."""
    if not mapping:
        return
    rows = [["In the file", "Sample", "Role", "Unit", "Better", "Stored as"]]
    for entry in mapping:
        sample = entry.sample[:_MAX_SAMPLE] + "…" * (len(entry.sample) > _MAX_SAMPLE)
        known = {"column": entry.role, "unit": entry.unit, "direction": entry.direction}
        cells = ["?" if field in entry.needs else text or "" for field, text in known.items()]
        # Indented, to show that it is not a column of the table above.
        indent = "  " if mapping[0].is_column and not entry.is_column else ""
        rows.append([indent + entry.name, sample, *cells, entry.stored_as or ""])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    click.echo(plain("\n".join(lines) + "\n").plain, err=to_stderr)


def _flags_to_fill_in(mapping: Sequence[Mapped]) -> list[str]:
    # Whether a figure needs a direction depends on its unit, so both are offered at once.
    fields = {"column": ["column"], "unit": ["unit", "direction"], "direction": ["direction"]}
    lines = [
        " ".join(f"--{field} {shlex.quote(f'{entry.name}=?')}" for field in fields[need])
        for entry in mapping
        for need in entry.needs
    ]
    advice = [
        "Add these flags, with an answer for each ?. If a --column is measured, give its --unit instead.",
        "Without NAME=, an answer is for all that is left open, as in --column ignore or --direction lower.",
    ]
    return [*advice, "  " + " \\\n  ".join(lines)] if lines else []


def _time_in_git(commit: str | None) -> str | None:
    time = Git(Path.cwd()).commit_time(commit) if commit else None
    return time.isoformat() if time else None


def _with_its_flag(mapping: Sequence[Mapped], field: str, message: str) -> str:
    # The API asks for roles under `unit`, which can answer for them too.
    if field == "unit" and any("column" in entry.needs for entry in mapping):
        return f"--column or --unit: {message}"
    if field == "replace":
        return f"--replace or --keep-both: {message}"
    return message if field == "file" else f"--{field.partition('[')[0].replace('_', '-')}: {message}"
