"""Commands for a team's repository."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from syncpoint.ci import CiError, missing_files, scaffold
from syncpoint.ci.git import Git
from syncpoint.ci.job_builder import CiOptions, JobBuilder
from syncpoint.ci.reporting import Reports
from syncpoint.cli.client import connect
from syncpoint.cli.common import CommandError, json_option
from syncpoint.cli.comparison_view import print_gate
from syncpoint.cli.data_upload import upload_data
from syncpoint.cli.polling import follow
from syncpoint.cli.suite_options import errors_exit_with_2, suite_options
from syncpoint.cli.terminal import device_heading, notice, print_json
from syncpoint.contract.job import Job
from syncpoint.contract.parsing import checked_project

_EXIT_STATUSES = {"passed": 0, "regression": 1, "error": 2}
_REPORT_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)


@click.command()
@suite_options()
@click.option("--base", metavar="REF", help="Compare with the commit at which HEAD left this branch.")
@click.option("--same-benchmarks", is_flag=True, help="Run the working tree's benchmarks on the base too.")
@click.option("--branch", help="The branch to file the results under.")
@click.option(
    "--device",
    "devices",
    multiple=True,
    help="Which workers may take the job: gpu, cpu, or a model such as H100. Repeat it for a job on each.",
)
@json_option
@click.option("--junit", type=_REPORT_FILE, help="Write a JUnit XML report.")
@click.option("--markdown", type=_REPORT_FILE, help="Write a Markdown report.")
@click.option("--comment/--no-comment", default=True, help="Keep a comment on GitHub's pull request.")
@click.option("--comment-key", default="", help="Tells this run's comment from others of the same project.")
def ci(
    queue_timeout: float,
    as_json: bool,
    junit: Path | None,
    markdown: Path | None,
    comment: bool,
    comment_key: str,
    **options: Any,
) -> None:
    """Measure this repository's benchmarks and scripts, and compare them with a base.

    Each PATH is a folder, a file, FILE::NAME, or a listed script's name.
    Exit status: 0 passed, 1 regression, 2 could not measure.
    """
    key = comment_key if comment else None
    reports = Reports(junit, markdown, key, notice, lambda line: click.echo(line, err=as_json))
    with errors_exit_with_2():
        builder = JobBuilder(CiOptions(**options, reports=list(filter(None, (junit, markdown)))), notice)
        try:
            jobs = _run(builder, queue_timeout, with_details=as_json)
        except CommandError as error:
            devices: Sequence[str | None] = builder.devices or (None,)
            reports.publish([(builder.failure(device, error.message), "") for device in devices])
            raise
        for job, _ in jobs:
            if as_json:
                print_json(job)
            if len(jobs) > 1:
                click.echo(device_heading(job), err=as_json)
            print_gate(job, to_stderr=as_json)
        reports.publish(jobs)
    sys.exit(max(_EXIT_STATUSES[job.gate or "error"] for job, _ in jobs))


@click.command()
@click.option("--project", help="The project to store results in. [default: this folder's name]")
@click.option(
    "--ci",
    "service",
    type=click.Choice(["github", "gitlab"]),
    help="Whose workflow to write. [default: github]",
)
@click.option(
    "--script",
    "scripts",
    metavar="COMMAND",
    multiple=True,
    help='A script to measure in place of the example, such as "train.py --batch 8". It may be repeated.',
)
@click.option(
    "--nightly", is_flag=True, help="Add a workflow that measures the main branch and bisects its alerts."
)
def init(project: str | None, service: str | None, scripts: tuple[str, ...], nightly: bool) -> None:
    """Write an example benchmark, its settings and a CI workflow."""
    with errors_exit_with_2():
        here = Path.cwd()
        try:
            root = Git.containing(here).root
        except CiError:
            root = here
            notice("This is not a git repository yet. `syncpoint ci` needs one: run `git init`.")
        project = checked_project(project or here.name)
        service = service or ("gitlab" if (root / ".gitlab-ci.yml").exists() else "github")
        for done in scaffold.write(
            root, here, project, service, Git(root).default_branch(), scripts, nightly
        ):
            click.echo(done)
    click.echo("\nSet SYNCPOINT_URL and SYNCPOINT_TOKEN, and try it with `syncpoint ci`.")
    click.echo("The first lines of the workflow say what CI needs.")


def _run(builder: JobBuilder, queue_seconds: float, with_details: bool) -> list[tuple[Job, str]]:
    """Runs the job, and returns the finished job for each device with its page's URL."""
    with errors_exit_with_2():
        spec, trees = builder.job()
        client = connect(is_unattended=True)
        for tree in trees:
            client.upload(tree)
        upload_data(client, builder.data)
        job_ids = client.submit(spec)
        for job_id in job_ids:
            notice(client.page_of(job_id))
        timed_out = follow(client, job_ids, queue_seconds)
        if len(timed_out) == len(job_ids):
            raise CommandError(" ".join(timed_out.values()))
        jobs = [
            builder.failure(one.device, timed_out[job_id])
            if job_id in timed_out
            else client.job(job_id, samples=with_details, diagnosis=with_details)
            for job_id, one in zip(job_ids, spec.for_each_device(), strict=True)
        ]
        for job in jobs:
            missing_files.explain(job, builder.data.root, trees[0])
        return list(zip(jobs, map(client.page_of, job_ids), strict=True))
