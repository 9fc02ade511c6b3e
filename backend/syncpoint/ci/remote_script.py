"""Makes a suite of one script and the files around it, to be run on a worker."""

import functools
import os
import shlex
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from syncpoint.ci import CiError, config, local_checkout, plain_folder, revision
from syncpoint.ci.data_files import DataFiles
from syncpoint.ci.git import Git
from syncpoint.ci.job_builder import history_fields, upload_notices
from syncpoint.ci.trees import Trees, without_outward_links
from syncpoint.contract.benchmark import BenchmarkSpec
from syncpoint.contract.parsing import validate_job
from syncpoint.contract.script import Script
from syncpoint.contract.spec import JobSpec
from syncpoint.report.units import first_few
from syncpoint.sources.archive import Tree

# Anyone who may submit may use it.
_DEFAULT_PROJECT = "sandbox"


def job(
    benchmark: BenchmarkSpec, options: dict[str, Any], outputs: Sequence[Path], notice: Callable[[str], None]
) -> tuple[JobSpec, Tree, DataFiles]:
    """The script runs in the upload's copy of the current folder, with the settings of `[tool.syncpoint]`.

    `options` are the job's fields that the command line gave, and `outputs` the files that it will write.
    Raises CiError, ArchiveError or InvalidInputError.
    """
    assert benchmark.script
    here = Path.cwd()
    git = local_checkout.containing(here)
    settings, folder = config.find([here], git.root if git else Path(here.anchor))
    if not (git or config.read(folder / config.FILE_NAME)):
        folder = here
    root = git.root if git else folder
    from_root, script = functools.partial(config.from_root, root, folder), benchmark.script
    located = Path(script.file).parent.resolve() / Path(script.file).name if script.file else None
    if located and not located.is_relative_to(root):
        raise CiError(f"{located} is outside {root}, which is what would be uploaded.")
    file = located and from_root(located)
    excluded = list(map(from_root, settings.exclusions()))
    data = (data_files := DataFiles(root, folder, settings, git, notice)).working()
    tree, filing = (
        _in_git(git, excluded, data, outputs, notice) if git else _in_folder(root, excluded, data, notice)
    )
    if file and file not in tree.files:
        raise CiError(f"{script.file} cannot be uploaded, since it is ignored, excluded or hidden.")
    if absent := _absent(script, root, [*tree.files, *data]):
        notice(
            f"The arguments name what is not uploaded, and a worker may lack it: {first_few(absent)}. "
            "`data` in [tool.syncpoint] uploads ignored files."
        )
    listed = script.model_dump() | {
        "name": benchmark.name,
        "file": file and os.path.relpath(root / file, here),
    }
    suite = {
        "source": tree.describe().id,
        "paths": [],
        "scripts": [listed],
        "working_directory": from_root(here),
        "import_roots": list(map(from_root, settings.import_roots)),
        "env": settings.env,
        "requirements": settings.requirements and from_root(settings.requirements),
        # The script runs in the current folder, and the build in that of the settings.
        "build": settings.build and f"cd {shlex.quote(os.path.relpath(folder, here))}\n{settings.build}",
        "data": data,
        "has_uncommitted": filing.pop("has_uncommitted", False),
    }
    defaults = {"project": settings.project or _DEFAULT_PROJECT, "devices": settings.device}
    given = {name: value for name, value in options.items() if value}
    spec = validate_job(filing | defaults | {"worker": settings.worker, "suite": suite} | given)
    return spec, tree, data_files


def _in_git(
    git: Git,
    excluded: list[str],
    data: Collection[str],
    outputs: Sequence[Path],
    notice: Callable[[str], None],
) -> tuple[Tree, dict[str, Any]]:
    reader, found = Trees(git, excluded, [one.resolve() for one in outputs]), revision.find(git, os.environ)
    tree, uncommitted = reader.working(data), reader.uncommitted()
    for message in upload_notices(reader, uncommitted):
        notice(message)
    if not (found.branch or uncommitted):
        notice("The results stay out of the history, since HEAD is on no branch.")
    filing = found._asdict() | history_fields(found.branch, uncommitted)
    return tree, filing | {"has_uncommitted": bool(uncommitted)}


def _in_folder(
    root: Path, excluded: list[str], data: Collection[str], notice: Callable[[str], None]
) -> tuple[Tree, dict[str, Any]]:
    tree, outward = without_outward_links(dict(plain_folder.files(root, excluded, data)))
    notice(
        f"This is no git repository, so all in {root} is uploaded but hidden files and environments, "
        "and the results stay out of the history."
    )
    if outward:
        notice(f"Links that lead out of the folder are not uploaded: {first_few(sorted(outward))}.")
    return tree, {"track": False}


def _absent(script: Script, root: Path, paths: Sequence[str]) -> list[str]:
    """Returns the arguments that name a file or folder here which the upload lacks, such as ignored data."""
    uploaded = {one for path in paths for one in (root / path, *(root / path).parents)}
    values = (argument.rpartition("=")[2] for argument in script.args)
    here = (value for value in values if os.path.lexists(value))
    # An absolute path does not lead into the worker's copy.
    return [
        value
        for value in here
        if value.startswith("/") or not uploaded & {Path(value).absolute(), Path(value).resolve()}
    ]
