"""`syncpoint backfill`, which gives a project the history that it would have had."""

import hashlib
import itertools
import math
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import click

from syncpoint.ci import CiError, commit_line
from syncpoint.ci.commit_line import LoggedCommit
from syncpoint.ci.git import Git
from syncpoint.cli.past_commits import PastCommits, StoppedError, UnusableCommitError
from syncpoint.cli.suite_options import errors_exit_with_2, suite_options
from syncpoint.cli.terminal import notice, plain
from syncpoint.contract.fields import canonical_json
from syncpoint.contract.history import ELSEWHERE, HistoryItem
from syncpoint.contract.job import Job
from syncpoint.contract.narrowing import device_of
from syncpoint.contract.spec import JobSpec
from syncpoint.contract.suite import Layout
from syncpoint.report.units import joined, short_commit

Outcome = Literal["measured", "already measured", "measured in part", "failed"]
# What decides which benchmarks a job finds, and what they measure.
_CONTENTS = ("source", "filter", *Layout.model_fields)


@click.command()
@click.argument("commits", metavar="A..B")
@suite_options(queue_seconds=math.inf)
@click.option(
    "--every", type=click.IntRange(1), default=1, metavar="N", help="Every Nth, counted back from B."
)
@click.option("--branch", help="The branch to file the results under. [default: B, or the current one]")
@click.option(
    "--device", "devices", multiple=True, help="gpu, cpu, or a model such as H100. It may be repeated."
)
@click.option("--retry", is_flag=True, help="Measure commits again that failed in an earlier run.")
def backfill(commits: str, every: int, retry: bool, queue_timeout: float, **options: Any) -> None:
    """Measure the commits after A, up to B, with the working tree's benchmarks.

    Its jobs wait until no other job is queued. Run it again to resume.
    Exit status: 0 done, even if some commits are broken; 2 otherwise.
    """
    with errors_exit_with_2():
        past = PastCommits(options, queue_timeout)
        line, branch = _range(past.git, commits, options["branch"])
        outcomes = Counter[Outcome]()
        try:
            devices: Sequence[str | None] = past.spec.devices or (None,)
            for device in devices:
                outcomes.update(_Backfill(past, branch, device, retry).run(line[::-every][::-1]))
        except StoppedError:
            notice("Stopped. Run the same command to go on.")
            sys.exit(2)
    click.echo(f"{joined([f'{count:,} {what}' for what, count in outcomes.items()])}.")
    click.echo(past.client.project_page(past.spec.project))
    sys.exit(2 if outcomes.keys() == {"failed"} else 0)


def _range(git: Git, commits: str, branch: str | None) -> tuple[list[LoggedCommit], str]:
    old, dots, new = commits.partition("..")
    if not dots or new.startswith("."):
        raise CiError(f"{commits} is not a range. Write A..B, as in main~50..main, or ..main for all of it.")
    last = commit_line.resolved(git, new or "HEAD")
    try:
        first = old and commit_line.resolved(git, old)
    except CiError as error:
        raise CiError(f"{error} To measure the whole history, write ..{new or 'HEAD'}") from error
    if not (line := commit_line.after(git, first, last)):
        raise CiError(f"There is no commit in {commits}. The older one goes first.")
    branch = (
        branch or git.branch_named(new or "HEAD") or (git.branch() if git.is_ancestor(last, "HEAD") else None)
    )
    if not branch:
        raise CiError(f"{new or 'HEAD'} is on no branch that is checked out. Name one with --branch.")
    return commit_line.with_distinct_times(line), branch


class _Backfill:
    """Measures a line of commits on one model of device."""

    def __init__(self, past: PastCommits, branch: str, device: str | None, retry: bool) -> None:
        self._past, self._branch, self._device, self._retry = past, branch, device, retry
        self._points = defaultdict[str | None, list[HistoryItem]](list)
        for point in past.client.history(past.spec.project, branch, "wall"):
            if point.job and not {*ELSEWHERE, "schedule"} & point.settings.keys():
                self._points[point.commit].append(point)
        # The series of today's benchmarks, which only a worker can list, and the device that measures all.
        self._wanted = set[str | None]()
        self._model: str | None = None

    def run(self, line: list[LoggedCommit]) -> Iterable[Outcome]:
        for number, index in enumerate(commit_line.coarse_to_fine(len(line)), 1):
            commit = line[index]
            outcome, detail = self._measure(commit)
            click.echo(
                plain(
                    f"[{number}/{len(line)}] {short_commit(commit.hash)} {commit.subject}: {outcome}{detail}"
                ).plain
            )
            yield outcome

    def _measure(self, commit: LoggedCommit) -> tuple[Outcome, str]:
        if self._wanted and self._wanted <= {point.series for point in self._points[commit.hash]}:
            return "already measured", ""
        try:
            fields = {"branch": self._branch, "track": True, "background": True, "submitter": None}
            spec = self._past.job_for(commit, {}, device=self._model or self._device, **fields)
        except UnusableCommitError as error:
            return "failed", f". {error}"
        job, is_earlier = (same, True) if (same := self._same_job(commit.hash, spec)) else self._run(spec)
        measured = [one for one in job.results if not one.error]
        if not self._wanted and measured:
            self._wanted = {result.series for result in measured}
            self._model = device_of(measured)
        if job.status == "succeeded":
            return "already measured" if is_earlier else "measured", ""
        again = " That was in an earlier run; --retry tries again." if is_earlier else ""
        return "measured in part" if measured else "failed", f". {job.error}{again}"

    def _same_job(self, commit: str, spec: JobSpec) -> Job | None:
        """Finds a job that ran these very benchmarks on the commit, as CI's does on the latest one."""
        for point in {one.job: one for one in self._points[commit]}.values() if not self._wanted else ():
            job = self._past.client.job(point.job or "", samples=False, diagnosis=False)
            is_there = not self._device or job.spec.get("device") == self._device
            if is_there and job.status == "succeeded" and _contents(job.spec) == _contents(spec.document()):
                return job
        return None

    def _run(self, spec: JobSpec) -> tuple[Job, bool]:
        """Says too whether an earlier run had finished it. The key finds its job, even a running one."""
        digest = hashlib.sha256(canonical_json(spec.document()).encode()).hexdigest()
        for attempt in itertools.count():
            job = self._past.submit(spec, f"backfill-{digest}-{attempt}")
            if not (job.status == "cancelled" or (job.status == "failed" and self._retry)):
                return self._past.finish(job.id), job.finished
        raise AssertionError


def _contents(spec: Mapping[str, Any]) -> list[object]:
    return [spec.get("suite", {}).get(name) for name in _CONTENTS]
