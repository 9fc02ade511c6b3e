"""Files a job that is measured on this machine under the commit and branch of its checkout."""

import os
from collections.abc import Callable
from pathlib import Path

from syncpoint.ci import CiError, revision
from syncpoint.ci.git import Git
from syncpoint.ci.job_builder import NO_BRANCH
from syncpoint.ci.trees import Trees
from syncpoint.contract.spec import JobSpec

_OUT_OF_HISTORY = "The results will stay out of the history, since"


def containing(folder: Path) -> Git | None:
    """Returns None outside a repository, and where git is not installed."""
    try:
        return Git.containing(folder)
    except CiError:
        return None


def with_revision(spec: JobSpec, file: Path | None, notice: Callable[[str], None]) -> JobSpec:
    """Uncommitted code gets no commit and joins no history. A job that names its own commit stays as it is.

    `file` is what the command was given. A Python file runs in its own checkout, and all else in the current.
    """
    file = file and file.parent.resolve() / file.name
    git = containing(file.parent if file and file.suffix == ".py" else Path.cwd())
    if spec.commit or not git or not (found := revision.find(git, os.environ)).commit:
        return spec
    branch = spec.branch or found.branch
    fields = spec.document() | {"branch": branch or NO_BRANCH}
    if changed := _uncommitted(git, file):
        notice(f"{_OUT_OF_HISTORY} {changed[0]} is not committed.")
        suite = spec.suite and spec.suite.model_dump() | {"has_uncommitted": True}
        return JobSpec.model_validate(fields | {"track": False, "suite": suite})
    if not branch:
        notice(f"{_OUT_OF_HISTORY} HEAD is on no branch.")
    # The submitter is left to the token, which says who sent it.
    from_git = found._asdict() | {"submitter": None}
    return JobSpec.model_validate(from_git | fields | {"track": spec.track and bool(branch)})


def _uncommitted(git: Git, file: Path | None) -> list[str]:
    """Of untracked files only `file` and Python count, since a run leaves checkpoints and logs behind."""
    tracked = set(git.listing("ls-files", "--cached", "--recurse-submodules"))
    # An ignored file is in none of git's lists of changes.
    own = [file.relative_to(git.root).as_posix()] if file and file.is_relative_to(git.root) else []
    untracked = set(git.listing("ls-files", "--others", "--exclude-standard"))
    changed = [path for path in Trees(git, ()).uncommitted() if path not in untracked or path.endswith(".py")]
    return [path for path in own if path not in tracked] + changed
