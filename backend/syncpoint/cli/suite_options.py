"""The options and the exit status that the commands for a repository share."""

import math
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from syncpoint.ci import CiError
from syncpoint.cli.common import Command, CommandError
from syncpoint.contract.parsing import InvalidInputError
from syncpoint.sources.archive import ArchiveError, ArchiveTooLargeError

_SECONDS = click.FloatRange(0, min_open=True)
_OPTIONS = (
    click.argument("paths", metavar="[PATH]...", nargs=-1),
    click.option("--project", help="The project, if [tool.syncpoint] does not name it."),
    click.option(
        "-k", "--filter", "name_filter", metavar="EXPR", help="Choose benchmarks by name, as in pytest."
    ),
    click.option("--worker", metavar="NAME", help="The one worker that may take a job."),
    click.option(
        "--timeout", type=_SECONDS, metavar="SECONDS", help="The time limit of a job. [default: 3600]"
    ),
)


def suite_options(queue_seconds: float = 1_800) -> Callable[[Command], Command]:
    shown = "no limit" if math.isinf(queue_seconds) else queue_seconds
    queue_timeout = click.option(
        "--queue-timeout",
        type=_SECONDS,
        metavar="SECONDS",
        default=queue_seconds,
        help=f"How long to wait for a worker. [default: {shown}]",
    )

    def add(command: Command) -> Command:
        for option in reversed((*_OPTIONS, queue_timeout)):
            command = option(command)
        return command

    return add


@contextmanager
def errors_exit_with_2() -> Iterator[None]:
    """Turns every error into exit status 2. Python and click exit with 1, which here means a regression."""
    try:
        yield
    except ArchiveTooLargeError as error:
        advice = (
            "Have git ignore what the benchmarks do not need, or list it under exclude in [tool.syncpoint]. "
            "List large files that they do need under data."
        )
        raise CommandError(f"{error} {advice}") from error
    except (CiError, ArchiveError, InvalidInputError, OSError) as error:
        raise CommandError(str(error)) from error
    except KeyboardInterrupt:
        raise CommandError("Interrupted.") from None
    except CommandError:
        raise
    except Exception as error:
        raise CommandError(f"A bug in Syncpoint:\n{traceback.format_exc()}") from error
