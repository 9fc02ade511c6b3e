"""Collects the subcommands into the `syncpoint` command."""

import io
import sys

import click

from syncpoint.cli import (
    backfill_command,
    bisect_command,
    ci_commands,
    database_commands,
    demo_command,
    import_command,
    job_commands,
    profile_command,
    service_commands,
    tune_command,
)

_COMMANDS = (
    service_commands.up,
    service_commands.server,
    service_commands.worker,
    *database_commands.COMMANDS,
    profile_command.profile,
    tune_command.tune,
    job_commands.submit,
    job_commands.measure,
    job_commands.cancel,
    ci_commands.init,
    ci_commands.ci,
    backfill_command.backfill,
    bisect_command.bisect,
    import_command.import_file,
    demo_command.demo,
)


@click.group(commands=_COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="syncpoint")
def main() -> None:
    """Find out how long PyTorch code really takes on a GPU."""
    # A stream that cannot encode µ must not lose a result.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
