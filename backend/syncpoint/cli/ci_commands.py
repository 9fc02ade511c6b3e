"""Commands for a team's repository. They import late, so that the client starts quickly."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from syncpoint.ci import CiError
from syncpoint.cli.common import CommandError, json_option
from syncpoint.cli.following import connected, follow
from syncpoint.cli.plain_text import plain
from syncpoint.cli.terminal import print_json
from syncpoint.contract.job import Job
from syncpoint.contract.parsing import InvalidJobError, checked_project

_EXIT_STATUSES = {"passed": 0, "regression": 1, "error": 2}
_REPORT_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
_SECONDS = click.FloatRange(0, min_open=True)


@click.command()
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option("--project", help="The project, if [tool.syncpoint] does not name it.")
@click.option("--base", metavar="REF", help="Compare with the commit at which HEAD left this branch.")
@click.option(
    "-k", "--filter", "name_filter", metavar="EXPR", help="Choose benchmarks by name, as in pytest."
)
@click.option("--device", help="Which workers may take the job: gpu, cpu, or part of a GPU's name.")
@click.option("--branch", help="The branch to file the results under.")
@click.option("--timeout", type=_SECONDS, metavar="SECONDS", help="For the whole job. [default: 3600]")
@click.option(
    "--queue-timeout",
    type=_SECONDS,
    metavar="SECONDS",
    default=1_800,
    help="To wait for a worker. [default: 1800]",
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
    **choices: Any,
) -> None:
    """Measure this repository's benchmarks, and compare them with a base.

    Each PATH is a folder, a file or FILE::NAME. Exit status: 0 passed, 1 regression, 2 could not measure.
    """
    from syncpoint.ci.assembly import Choices, assemble
    from syncpoint.cli.comparison_view import print_gate

    with _never_status_one():
        spec, trees = assemble(Choices(**choices, reports=list(filter(None, (junit, markdown)))), _remark)
        with connected(is_unattended=True) as client:
            for tree in trees:
                client.upload(tree)
            job = client.submit(spec)
            _remark(job_url := f"{client.url}/jobs/{job.id}")
            follow(client, job, queue_timeout)
            job = client.job(job.id, samples=as_json, diagnosis=as_json)
        if as_json:
            print_json(job)
        print_gate(job, to_stderr=as_json)
        _write_reports(job, job_url, junit, markdown)
        if os.environ.get("GITHUB_ACTIONS") == "true":
            _tell_github(job, job_url, comment_key if comment and spec.pull_request else None, as_json)
    sys.exit(_EXIT_STATUSES[job.gate or "error"])


@click.command()
@click.option("--project", help="[default: this folder's name]")
@click.option(
    "--ci",
    "service",
    type=click.Choice(["github", "gitlab"]),
    help="Whose workflow to write. [default: github]",
)
def init(project: str | None, service: str | None) -> None:
    """Write an example benchmark, its settings and a CI workflow."""
    from syncpoint.ci import scaffold
    from syncpoint.ci.git import Git

    with _never_status_one():
        here = Path.cwd()
        try:
            root = Git.around(here).root
        except CiError:
            root = here
            _remark("This is not a git repository yet. `syncpoint ci` needs one: run `git init`.")
        project = checked_project(project or here.name)
        service = service or ("gitlab" if (root / ".gitlab-ci.yml").exists() else "github")
        for done in scaffold.write(root, here, project, service):
            click.echo(done)
    click.echo("\nSet SYNCPOINT_URL and SYNCPOINT_TOKEN, and try it with `syncpoint ci`.")
    click.echo(f"The first lines of {scaffold.WORKFLOWS[service]} say what CI needs.")


@contextmanager
def _never_status_one() -> Iterator[None]:
    """Python and click both exit with 1 on a fault, which here would mean a regression."""
    from syncpoint.sources.archive import ArchiveError, ArchiveTooLargeError

    try:
        yield
    except ArchiveTooLargeError as error:
        advice = (
            "Have git ignore what the benchmarks do not need, or list it under exclude in [tool.syncpoint]."
        )
        raise CommandError(f"{error} {advice}") from error
    except (CiError, ArchiveError, InvalidJobError, OSError) as error:
        raise CommandError(str(error)) from error
    except KeyboardInterrupt:
        raise CommandError("Interrupted.") from None
    except CommandError:
        raise
    except Exception as error:
        raise CommandError(f"A fault in Syncpoint:\n{traceback.format_exc()}") from error


def _remark(message: str) -> None:
    click.echo(plain(message).plain, err=True)


def _write_reports(job: Job, job_url: str, junit_file: Path | None, markdown_file: Path | None) -> None:
    from syncpoint.report import junit, markdown

    for file, report in ((junit_file, junit.report), (markdown_file, markdown.report)):
        if file:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(report(job, job_url), encoding="utf-8")


def _tell_github(job: Job, job_url: str, comment_key: str | None, to_stderr: bool) -> None:
    """The verdict stands whatever GitHub answers."""
    from syncpoint.ci import github

    for command in github.annotations(job):
        click.echo(command, err=to_stderr)
    try:
        if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            github.write_summary(job, job_url, Path(summary))
    except CiError as error:
        _remark(str(error))
    try:
        if comment_key is not None and job.status != "cancelled":
            github.comment(job, job_url, comment_key, os.environ)
    except CiError as error:
        _remark(str(error))
