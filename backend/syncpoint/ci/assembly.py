"""Puts a job together from the repository, its settings and the command line."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from syncpoint.ci import CiError, config, provenance
from syncpoint.ci.git import Git
from syncpoint.ci.trees import Trees
from syncpoint.contract.parsing import validate_job
from syncpoint.contract.spec import JobSpec
from syncpoint.report.units import joined
from syncpoint.sources.archive import Tree

_NAMED_FILES = 3
_NO_BRANCH = "detached"


@dataclass(frozen=True)
class Choices:
    """From the command line. They go before the settings."""

    paths: Sequence[str] = ()
    project: str | None = None
    base: str | None = None
    name_filter: str | None = None
    device: str | None = None
    branch: str | None = None
    timeout: float | None = None
    reports: Sequence[Path] = ()


def assemble(choices: Choices, remark: Callable[[str], None]) -> tuple[JobSpec, list[Tree]]:
    """Raises CiError, ArchiveError or InvalidJobError."""
    here = Path.cwd()
    git = Git.around(here)
    settings, folder = config.find(here, git.root)
    if not (project := choices.project or settings.project):
        raise CiError(
            "Name the project: pass --project, or run `syncpoint init` to put it in pyproject.toml."
        )
    base = git.merge_base(choices.base) if choices.base else None
    # A pattern with no slash fits at any depth, as in .gitignore.
    excluded = [_from_root(git, folder, pattern.strip("/")) for pattern in settings.exclude]
    excluded += [
        _from_root(git, folder, f"*/{one.rstrip('/')}")
        for one in settings.exclude
        if "/" not in one.rstrip("/")
    ]
    reader = Trees(git, excluded, [report.resolve() for report in choices.reports])
    trees = [reader.working(), *([reader.committed(base)] if base else [])]
    if reader.outward_links:
        remark(
            f"Links that lead out of the repository are not uploaded: {_some(sorted(reader.outward_links))}."
        )

    origin = provenance.find(git, os.environ)
    branch, uncommitted = choices.branch or origin.branch, reader.uncommitted()
    if uncommitted:
        remark(f"The results stay out of the history, since not all is committed: {_some(uncommitted)}.")
    elif not branch:
        remark("The results stay out of the history, since HEAD is on no branch. --branch names one.")
    paths = [
        _from_root(git, here if choices.paths else folder, path) for path in choices.paths or settings.paths
    ]
    _check_present(paths, trees[0])
    suite = settings.model_dump(include={"thresholds", "allow_stalls", "env", "budget", "compare_budget"}) | {
        "source": trees[0].describe().id,
        "base": trees[1].describe().id if base else None,
        "base_commit": base,
        "paths": paths,
        "import_roots": [_from_root(git, folder, root) for root in settings.import_roots],
        "working_directory": _from_root(git, folder, "."),
        "filter": choices.name_filter,
    }
    job = origin._asdict() | {
        "project": project,
        "branch": branch or _NO_BRANCH,
        "track": bool(branch and not uncommitted),
        "device": choices.device or settings.device,
        "timeout": choices.timeout or settings.timeout,
        "suite": suite,
    }
    return validate_job(job), trees


def _from_root(git: Git, folder: Path, path: str) -> str:
    file, separator, name = path.partition("::")
    target = (folder / file).resolve()
    if not target.is_relative_to(git.root):
        raise CiError(f"{path} is outside the repository, {git.root}.")
    return target.relative_to(git.root).as_posix() + separator + name


def _check_present(paths: Sequence[str], tree: Tree) -> None:
    for path in (given.partition("::")[0] for given in paths):
        if path != "." and not any(f"{file}/".startswith(f"{path}/") for file in tree.files):
            raise CiError(
                f"There is nothing to upload in {path}: it does not exist, or is ignored or excluded. "
                "`syncpoint init` writes an example, and `paths` in [tool.syncpoint] says where to look."
            )


def _some(paths: Sequence[str]) -> str:
    others = [f"{len(paths) - _NAMED_FILES:,} more"] if len(paths) > _NAMED_FILES else []
    return joined([*paths[:_NAMED_FILES], *others])
