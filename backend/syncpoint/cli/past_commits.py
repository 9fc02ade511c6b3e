"""Runs the working tree's benchmarks on other commits, one job at a time. It never checks anything out."""

from pathlib import Path
from typing import Any

from syncpoint.ci import CiError, missing_files
from syncpoint.ci.commit_line import LoggedCommit
from syncpoint.ci.git import Git
from syncpoint.ci.job_builder import CiOptions, JobBuilder
from syncpoint.cli.client import connect
from syncpoint.cli.common import CommandError
from syncpoint.cli.data_upload import upload_data
from syncpoint.cli.polling import follow, interruption
from syncpoint.cli.terminal import notice
from syncpoint.contract.job import Job
from syncpoint.contract.parsing import validate_job
from syncpoint.contract.spec import JobSpec
from syncpoint.contract.suite import Layout
from syncpoint.sources.archive import ArchiveError

_OF_THE_WORKING_TREE = {"commit", "commit_time", "pull_request", "devices"}


class StoppedError(Exception):
    """The user pressed Ctrl-C, or somebody cancelled a job."""


class UnusableCommitError(Exception):
    """The commit cannot even be submitted."""


class PastCommits:
    def __init__(self, options: dict[str, Any], queue_seconds: float) -> None:
        self.git = Git.containing(Path.cwd())
        self._builder = JobBuilder(CiOptions(**options, is_for_past_commits=True), notice)
        self.spec, [self._today] = self._builder.job()
        assert self.spec.suite
        self.suite, self._queue_seconds = self.spec.suite, queue_seconds
        self.client = connect(is_unattended=True)
        self._uploaded: dict[str, tuple[str, dict[str, Any]]] = {}
        self._interrupted = interruption()

    def upload(self, commit: str) -> tuple[str, dict[str, Any]]:
        """Returns the id of its tree, and its layout."""
        if commit not in self._uploaded:
            layout = {name: getattr(self.suite, name) for name in Layout.model_fields}
            try:
                tree, own = self._builder.with_todays_benchmarks(commit, self._today, layout)
                if not (own["paths"] or own["scripts"]):
                    raise UnusableCommitError("It has none of the scripts.")
                self.client.upload(tree)
                upload_data(self.client, self._builder.data)
            except (ArchiveError, CiError) as error:
                raise UnusableCommitError(str(error)) from error
            self._uploaded[commit] = tree.describe().id, own
        return self._uploaded[commit]

    def job_for(self, commit: LoggedCommit, suite: dict[str, Any], **fields: Any) -> JobSpec:
        """Returns today's job on the commit's tree, with these changes."""
        source, layout = self.upload(commit.hash)
        own = {"source": source, "has_uncommitted": False, "parent_commit": next(iter(commit.parents), None)}
        job = self.spec.model_dump(exclude=_OF_THE_WORKING_TREE) | fields
        job |= {"commit": commit.hash, "commit_time": commit.time}
        return validate_job(job | {"suite": self.suite.model_dump() | layout | own | suite})

    def submit(self, spec: JobSpec, key: str | None = None) -> Job:
        if self._interrupted.is_set():
            raise StoppedError
        return self.client.submit_once(spec, key)

    def finish(self, job_id: str) -> Job:
        if timed_out := follow(self.client, [job_id], self._queue_seconds, self._interrupted):
            raise CommandError(timed_out[job_id])
        if (job := self.client.job(job_id, samples=False, diagnosis=False)).status == "cancelled":
            raise StoppedError
        missing_files.explain(job, self.git.root, self._today)
        return job
