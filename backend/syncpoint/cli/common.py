"""The options, settings and errors that the commands share."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click

from syncpoint.cli import logs
from syncpoint.cli.terminal import plain
from syncpoint.contract.parsing import InvalidInputError, checked_project
from syncpoint.settings import Settings, StartupError

Command = TypeVar("Command", bound=Callable[..., Any])


class CommandError(click.ClickException):
    """The command could not do its work. Status 1 is kept for a job that ran and did not succeed."""

    exit_code = 2

    def format_message(self) -> str:
        return plain(self.message).plain


@contextmanager
def needs(extras: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise CommandError(
            f"This command needs {error.name}. Install Syncpoint with its extras, "
            f'for example in its checkout: pip install ".[{extras}]"'
        ) from error
    except StartupError as error:
        raise CommandError(str(error)) from error


def one_line(context: click.Context, option: click.Parameter, name: str | None) -> str | None:
    if name is not None and not (0 < len(name.strip()) <= 200 and name.isprintable()):
        raise click.BadParameter("should be one line of at most 200 characters")
    return name and name.strip()


def project_name(context: click.Context, option: click.Parameter, name: str) -> str:
    try:
        return checked_project(name)
    except InvalidInputError as error:
        raise CommandError(f"--{error}") from None


def read_settings(data: Path | None = None) -> Settings:
    try:
        return Settings.from_environment(data)
    except StartupError as error:
        raise CommandError(str(error)) from error


def service_settings(data: Path | None) -> Settings:
    """Turns logging on, and reads the settings."""
    logs.start()
    return read_settings(data)


def _find_python(context: click.Context, option: click.Parameter, given: str | None) -> Path | None:
    if given is None:
        return None
    path = Path(given).expanduser().absolute()
    if not (found := shutil.which(path / "bin/python" if path.is_dir() else path if "/" in given else given)):
        raise click.BadParameter(f"{given} is neither a Python nor an environment that has one.")
    # Not resolved, since an environment's Python is a link to one that lacks its packages.
    return Path(found).absolute()


data_option = click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    help="Folder for the embedded database and broker. [default: .syncpoint]",
)
json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print the job document, with its raw samples."
)
python_option = click.option(
    "--python",
    metavar="PATH",
    callback=_find_python,
    help="Measure with this Python or environment. It needs torch, and not Syncpoint.",
)


def device_options(command: Command) -> Command:
    def not_both(context: click.Context, option: click.Parameter, value: Any) -> Any:
        chosen = context.params | {option.name: value}
        if chosen.get("cpu") is True and isinstance(chosen.get("gpu"), int):
            raise click.UsageError("Give --gpu or --cpu, not both.")
        return value

    gpu = click.option(
        "--gpu",
        type=click.IntRange(0),
        callback=not_both,
        metavar="N",
        help="Which visible GPU. [default: 0]",
    )
    cpu = click.option("--cpu", is_flag=True, callback=not_both, help="Use the CPU even if there is a GPU.")
    return gpu(cpu(command))
