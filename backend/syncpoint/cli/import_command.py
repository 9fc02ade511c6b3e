"""Sends another tool's result file to a server. Exit status: 0 stored, 2 nothing stored."""

from pathlib import Path
from typing import IO, Any, get_args
from urllib.parse import quote

import click

from syncpoint.cli.common import CommandError
from syncpoint.cli.following import connected
from syncpoint.cli.plain_text import plain
from syncpoint.contract.parsing import InvalidInputError, checked_project
from syncpoint.contract.points import FileFormat, Stored
from syncpoint.sources.archive import MAX_ARCHIVE_BYTES

_FOR_ONE = "or NAME=VALUE for one metric, column or benchmark. May be repeated."


@click.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--project", required=True)
@click.option("--commit", metavar="SHA", help="The commit that was measured. Goes before the file's own.")
@click.option("--time", help="The commit's time. [default: git's for --commit, or the file's, or now]")
@click.option("--branch", help="[default: the file's, or the main branch]")
@click.option("--device", help="What it was measured on.")
@click.option(
    "--unit", multiple=True, help=f"Such as ms; {_FOR_ONE} A CSV column's may be parameter or ignore."
)
@click.option("--direction", multiple=True, help=f"Which is better, lower or higher; {_FOR_ONE}")
@click.option(
    "--date-order", type=click.Choice(["day-first", "month-first"]), help="For dates like 01/02/2026."
)
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="For numbers like 1,234.")
@click.option("--format", type=click.Choice(get_args(FileFormat)), help="[default: detected]")
def import_file(file: IO[bytes], project: str, **choices: Any) -> None:
    """Add the results of another benchmarking tool, or a CSV file, to a project's history."""
    from syncpoint.cli.client import ClientError
    from syncpoint.report.history import imported

    try:
        project = checked_project(project)
    except InvalidInputError as error:
        raise CommandError(f"--{error}") from None
    if len(data := file.read(MAX_ARCHIVE_BYTES + 1)) > MAX_ARCHIVE_BYTES:
        raise CommandError(
            f"{file.name} is larger than the limit of {MAX_ARCHIVE_BYTES // 10**6} MB. Split it."
        )
    choices["time"] = choices["time"] or _time_in_git(choices["commit"])
    with connected() as client:
        try:
            answer = client.import_file(
                project, data, {name: given for name, given in choices.items() if given}
            )
        except ClientError as error:
            if not error.fields:
                raise
            problems = " ".join(_with_its_flag(**field) for field in error.fields)
            raise CommandError(f"Nothing was stored from {file.name}. {problems}") from None
    stored = Stored.model_validate_json(answer)
    for line in (*stored.notes, imported(stored)):
        click.echo(plain(line).plain)
    click.echo(f"{client.url}/projects/{quote(project, safe='')}?branch=*")


def _time_in_git(commit: str | None) -> str | None:
    from syncpoint.ci.git import Git

    time = Git(Path.cwd()).commit_time(commit) if commit else None
    return time.isoformat() if time else None


def _with_its_flag(field: str, message: str) -> str:
    return message if field == "file" else f"--{field.partition('[')[0].replace('_', '-')}: {message}"
