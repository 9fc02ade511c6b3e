"""Runs `syncpoint profile --remote`: uploads the working tree, and has a worker profile the script."""

from pathlib import Path
from typing import NoReturn

import click

from syncpoint.ci import CiError, missing_files, remote_script
from syncpoint.cli.client import connect
from syncpoint.cli.common import Command, CommandError
from syncpoint.cli.data_upload import upload_data
from syncpoint.cli.job_commands import report_when_finished
from syncpoint.cli.sharing import check_writable
from syncpoint.cli.terminal import notice
from syncpoint.contract.parsing import InvalidInputError
from syncpoint.contract.spec import JobSpec
from syncpoint.report.units import plural, quantity
from syncpoint.sources.archive import ArchiveError, ArchiveTooLargeError

_TOO_LARGE = (
    "Have git ignore what the script does not need, or list it under exclude in [tool.syncpoint]. "
    "List large files that it does need under data."
)


def remote_options(command: Command) -> Command:
    """Adds the parameters `remote`, `wanted_device` and `worker`."""
    for option in (
        click.option("--worker", metavar="NAME", help="With --remote, the one worker that may run it."),
        click.option(
            "--device",
            "wanted_device",
            metavar="NAME",
            help="With --remote, which workers may: gpu, cpu, or a model such as H100.",
        ),
        click.option("--remote", is_flag=True, help="Upload the working tree, and run it on a worker."),
    ):
        command = option(command)
    return command


def check_options(
    remote: bool, device: str | None, worker: str | None, gpu: int | None, python: Path | None
) -> None:
    if remote and gpu is not None:
        raise CommandError(
            "--gpu chooses among this machine's GPUs. With --remote, use --device or --worker."
        )
    if remote and python:
        raise CommandError("--python is for this machine. A worker gets its own: syncpoint worker --python.")
    if not remote and (device or worker):
        raise CommandError("--device and --worker need --remote. On this machine, use --gpu N or --cpu.")


def run(
    local: JobSpec,
    project: str | None,
    device: str | None,
    worker: str | None,
    as_json: bool,
    html: Path | None,
) -> NoReturn:
    """Takes the job that would have run on this machine."""
    check_writable(html)
    client, [benchmark] = connect(), local.benchmarks
    options = {"project": project, "devices": device and [device], "worker": worker, "timeout": local.timeout}
    try:
        spec, tree, data = remote_script.job(benchmark, options, [html] if html else [], notice)
        source = tree.describe()
        notice(f"Uploading {plural(source.files, 'file')} ({quantity(source.unpacked_bytes, 'bytes')}).")
        client.upload(tree)
        upload_data(client, data)
    except ArchiveTooLargeError as error:
        raise CommandError(f"{error} {_TOO_LARGE}") from error
    except (CiError, ArchiveError, InvalidInputError, OSError) as error:
        raise CommandError(str(error)) from error
    notice("The script will run for real on a worker, in a copy of those files.")
    report_when_finished(
        client,
        client.submit(spec),
        as_json,
        html,
        amend=lambda job: missing_files.explain(job, data.root, tree),
    )
