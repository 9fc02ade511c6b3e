"""Commands for a team's repository. They import late, so that the client starts quickly."""

import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from syncpoint.ci import CiError
from syncpoint.cli.common import CommandError, json_option
from syncpoint.cli.following import connected, follow
from syncpoint.cli.plain_text import plain
from syncpoint.cli.terminal import device_heading, print_json
from syncpoint.contract.job import Job
from syncpoint.contract.parsing import InvalidInputError, checked_project

if TYPE_CHECKING:
    from syncpoint.ci.assembly import Assembly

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
@click.option(
    "--device",
    "devices",
    multiple=True,
    help="Which workers may take the job: gpu, cpu, or a model such as H100. Repeat it for a job on each.",
)
@click.option("--worker", metavar="NAME", help="The one worker that may take the job.")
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
    from syncpoint.ci.assembly import Assembly, Choices
    from syncpoint.ci.reporting import Reports
    from syncpoint.cli.comparison_view import print_gate

    key = comment_key if comment else None
    reports = Reports(junit, markdown, key, _remark, lambda line: click.echo(line, err=as_json))
    with _never_status_one():
        assembly = Assembly(Choices(**choices, reports=list(filter(None, (junit, markdown)))), _remark)
        try:
            jobs = _run(assembly, queue_timeout, is_whole=as_json)
        except CommandError as error:
            devices: Sequence[str | None] = assembly.devices or (None,)
            reports.publish([(assembly.failure(device, error.message), "") for device in devices])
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
        for done in scaffold.write(root, here, project, service, Git(root).default_branch()):
            click.echo(done)
    click.echo("\nSet SYNCPOINT_URL and SYNCPOINT_TOKEN, and try it with `syncpoint ci`.")
    click.echo("The first lines of the workflow say what CI needs.")


def _run(assembly: "Assembly", queue_seconds: float, is_whole: bool) -> list[tuple[Job, str]]:
    """The finished job for each device, and the address of its page."""
    with _never_status_one():
        spec, trees = assembly.job()
        with connected(is_unattended=True) as client:
            for tree in trees:
                client.upload(tree)
            job_ids = client.submit(spec)
            for job_id in job_ids:
                _remark(client.page_of(job_id))
            given_up = follow(client, job_ids, queue_seconds)
            if len(given_up) == len(job_ids):
                raise CommandError(" ".join(given_up.values()))
            jobs = [
                assembly.failure(one.device, given_up[job_id])
                if job_id in given_up
                else client.job(job_id, samples=is_whole, diagnosis=is_whole)
                for job_id, one in zip(job_ids, spec.for_each_device(), strict=True)
            ]
            return list(zip(jobs, map(client.page_of, job_ids), strict=True))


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
    except (CiError, ArchiveError, InvalidInputError, OSError) as error:
        raise CommandError(str(error)) from error
    except KeyboardInterrupt:
        raise CommandError("Interrupted.") from None
    except CommandError:
        raise
    except Exception as error:
        raise CommandError(f"A fault in Syncpoint:\n{traceback.format_exc()}") from error


def _remark(message: str) -> None:
    click.echo(plain(message).plain, err=True)
