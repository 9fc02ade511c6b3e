"""Saves a local result as an HTML file, and sends it to a project.

A command with `@sharing_options` calls `prepare_sharing` before it measures, and `share` once it has printed.
"""

import json
import os
import shlex
import tempfile
from collections.abc import Mapping
from pathlib import Path

import click

from syncpoint.ci import CiError, local_checkout
from syncpoint.cli.client import Client, connect
from syncpoint.cli.common import Command, CommandError, needs, project_name
from syncpoint.cli.terminal import notice
from syncpoint.contract import reading_cost
from syncpoint.contract.job import Job
from syncpoint.contract.parsing import InvalidInputError, validate
from syncpoint.contract.reading_cost import MAX_READING_BYTES
from syncpoint.contract.spec import JobSpec
from syncpoint.contract.timeline import Timeline
from syncpoint.contract.upload import MAX_UPLOAD_BYTES, Upload
from syncpoint.report.units import plural

html_option = click.option(
    "--html",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save the result as one HTML file that opens offline.",
)


def sharing_options(command: Command) -> Command:
    """Adds the parameters `html` and `project`."""
    project = click.option(
        "--project",
        metavar="NAME",
        callback=lambda context, option, name: name if name is None else project_name(context, option, name),
        help="Also store the result in this project of the server, marked as measured elsewhere.",
    )
    return html_option(project(command))


def prepare_sharing(
    spec: JobSpec, html: Path | None, project: str | None, file: Path | None = None
) -> JobSpec:
    """Raises CommandError now if `share` is bound to fail, and returns the spec to measure.

    That spec has the project, and the commit and branch of `file`, which is the script or the job's file.
    They are read now, since files may change while the job runs.
    """
    if html:
        check_writable(html)
        with needs("worker"):
            import syncpoint.web.standalone  # noqa: F401
    if not project:
        return spec
    try:
        connect().check_may_upload(project)
        return local_checkout.with_revision(spec.model_copy(update={"project": project}), file, notice)
    except (CommandError, CiError) as error:
        raise CommandError(
            f"Nothing was measured, since it could not be stored in {project}. {error}"
        ) from error


def share(job: Job, timelines: Mapping[int, Timeline], html: Path | None, project: str | None) -> None:
    """Saves the page and sends the job. If one fails, it does the other and then raises CommandError."""
    problems = []
    if html:
        from syncpoint.web.standalone import job_html

        try:
            save_page(html, job_html(job, timelines).encode())
        except CommandError as error:
            problems.append(error.message)
    if project and not job.results:
        notice(f"Nothing was sent to {project}, since the job has no result.")
    elif project:
        try:
            _send(job.model_copy(update={"project": project}), timelines)
        except CommandError as error:
            problems.append(error.message)
    if problems:
        raise CommandError("\n".join(problems))


def check_writable(file: Path | None) -> None:
    """Leaves an existing file as it is, and makes none."""
    if file is None:
        return
    if not file.parent.is_dir():
        raise CommandError(f"{file} cannot be written: there is no folder {file.parent}.")
    if file.suffix in (".py", ".json") and file.exists():
        raise CommandError(f"--html names the file to write, and would replace {file}.")
    try:
        is_new = not os.path.lexists(file)
        file.open("ab").close()
        if is_new:
            file.unlink()
    except OSError as error:
        raise CommandError(f"{file} cannot be written: {error.strerror}.") from error


def save_page(file: Path, page: bytes) -> None:
    try:
        file.write_bytes(page)
    except OSError as error:
        raise CommandError(f"{file} could not be written: {error.strerror}.") from error
    notice(f"Saved {file}")


def finished_job_in(document: bytes) -> Upload | None:
    """Reads what a failed upload left, or what --json printed. Returns None for a job file."""
    try:
        fields = json.loads(document)
    except (ValueError, RecursionError):
        return None
    if not (isinstance(fields, dict) and (isinstance(fields.get("job"), dict) or "results" in fields)):
        return None
    try:
        return validate(Upload, fields if "job" in fields else {"job": fields})
    except InvalidInputError as error:
        raise CommandError(f"This is not a whole result: {error}") from error


def store(client: Client, upload: Upload) -> str:
    """Stores the job in its own project, and returns its id there."""
    return client.upload_job(upload.job.project, _within_limit(upload)).id


def _send(job: Job, timelines: Mapping[int, Timeline]) -> None:
    upload = Upload(job=job, timelines=dict(timelines))
    # Written first, so that not even a kill during the retries loses it.
    kept = _keep(upload)
    try:
        client = connect()
        job_id = store(client, upload)
    except CommandError as error:
        later = f"\nTo send it later: syncpoint submit {shlex.quote(str(kept))}" if kept else ""
        raise CommandError(f"The result was not stored in {job.project}. {error.message}{later}") from error
    if kept:
        kept.unlink(missing_ok=True)
    notice(f"Stored in {job.project}: {client.page_of(job_id)}")


def _keep(upload: Upload) -> Path | None:
    for folder in (Path(), Path(tempfile.gettempdir())):
        try:
            (file := folder / f"syncpoint-{upload.job.id}.json").write_text(upload.model_dump_json(), "utf-8")
        except OSError:
            continue
        return file
    return None


def _within_limit(upload: Upload) -> bytes:
    """Leaves out the largest timelines if need be, since the figures matter more."""
    whole = upload.model_dump_json().encode()
    excess, excess_memory = len(whole) - MAX_UPLOAD_BYTES, reading_cost.of_json(whole) - MAX_READING_BYTES
    if excess <= 0 and excess_memory <= 0:
        return whole
    timelines = dict(upload.timelines)
    texts = {position: one.model_dump_json().encode() for position, one in timelines.items()}
    for position in sorted(texts, key=lambda position: len(texts[position]), reverse=True):
        if excess > 0 or excess_memory > 0:
            excess -= len(texts[position])
            excess_memory -= reading_cost.of_json(texts[position])
            del timelines[position]
    left_out = plural(len(texts) - len(timelines), "timeline")
    notice(f"This upload is more than a server takes, so it is sent without {left_out}.")
    return Upload(job=upload.job, timelines=timelines).model_dump_json().encode()
