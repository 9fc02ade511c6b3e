"""Where a gate's outcome goes besides the terminal."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from syncpoint.ci import CiError, github
from syncpoint.ci.provenance import Provenance
from syncpoint.contract.job import Job, Progress
from syncpoint.report import junit, markdown


@dataclass(frozen=True)
class Reports:
    junit_file: Path | None
    markdown_file: Path | None
    # None for no comment.
    comment_key: str | None
    remark: Callable[[str], None]
    # Prints a line for GitHub's runner to obey.
    command: Callable[[str], None]

    def publish(self, job: Job, job_url: str) -> None:
        for file, report in ((self.junit_file, junit.report), (self.markdown_file, markdown.report)):
            if file:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(report(job, job_url), encoding="utf-8")
        if os.environ.get("GITHUB_ACTIONS") == "true":
            self._tell_github(job, job_url)

    def _tell_github(self, job: Job, job_url: str) -> None:
        """The verdict stands whatever GitHub answers."""
        for line in github.annotations(job):
            self.command(line)
        try:
            if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
                github.write_summary(job, job_url, Path(summary))
        except CiError as error:
            self.remark(str(error))
        try:
            # A run that a newer push has cancelled must not overwrite that push's comment.
            if self.comment_key is not None and job.spec.get("pull_request") and job.status != "cancelled":
                github.comment(job, job_url, self.comment_key, os.environ)
        except CiError as error:
            self.remark(str(error))


def job_that_did_not_run(project: str, origin: Provenance, error: str) -> Job:
    """So that the reports say so, and an earlier pass is not left standing in them."""
    now = datetime.now(UTC)
    return Job(
        id="",
        status="failed",
        error=error,
        project=project,
        branch=origin.branch or "",
        commit=origin.commit,
        commit_time=origin.commit_time or now,
        benchmarks=[],
        device=None,
        worker=None,
        progress=Progress(done=0, total=0, message=""),
        created_at=now,
        started_at=None,
        finished_at=now,
        spec={"pull_request": origin.pull_request},
        output="",
        results=[],
    )
