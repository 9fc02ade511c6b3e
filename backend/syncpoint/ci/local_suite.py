"""Makes a suite of one benchmark file, to be measured on this machine with or without git."""

import contextlib
import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from syncpoint.ci import CiError, config, local_checkout, plain_folder
from syncpoint.ci.trees import Trees, is_excluded
from syncpoint.contract.parsing import validate_job
from syncpoint.contract.spec import JobSpec
from syncpoint.contract.suite import Suite
from syncpoint.sources.archive import ArchiveTooLargeError, File, Tree

_DEFAULT_PROJECT = "local"
_NEVER_LINKED = (".git", "__pycache__")


class _LocalTree(Tree):
    """A copy of the code, with links to what is beside it, such as data and built extensions."""

    def __init__(self, files: Iterable[tuple[str, File]], root: Path, excluded: list[str]) -> None:
        super().__init__(files)
        self._root, self._excluded = root, excluded

    def unpack(self, folder: Path) -> None:
        super().unpack(folder)
        for parent in {up for path in self.files for up in PurePosixPath(path).parents}:
            for original in (self._root / parent).iterdir():
                path = parent / original.name
                is_wanted = original.name not in _NEVER_LINKED and not is_excluded(path, self._excluded)
                if is_wanted and not os.path.lexists(folder / path):
                    (folder / path).symlink_to(original)


def of_file(file: Path, name: str = "") -> tuple[JobSpec, Tree]:
    """`name` chooses one of its benchmarks. Raises CiError, ArchiveError or InvalidInputError."""
    file = file.parent.resolve() / file.name
    git = local_checkout.containing(file.parent)
    settings, folder = config.find([file.parent], git.root if git else Path(file.anchor))
    if not (git or config.read(folder / config.FILE_NAME)):
        folder = _folder_without_settings(file)
    root = git.root if git else folder
    from_root = functools.partial(config.from_root, root, folder)
    excluded, path = list(map(from_root, settings.exclusions())), from_root(file)
    files = None
    if git:
        # The tree that CI would upload, unless it is too large, so that the same code has the same id.
        with contextlib.suppress(ArchiveTooLargeError):
            files = Trees(git, excluded).working().files
    files = files or dict(_python_files(root, excluded))
    tree = _LocalTree((files | {path: files.get(path) or _read(file)}).items(), root, excluded)
    suite = settings.model_dump(include=set(Suite.model_fields)) | {
        "source": tree.describe().id,
        "paths": [f"{path}::{name}" if name else path],
        "scripts": [],
        "import_roots": [from_root(one) for one in settings.import_roots],
        "requirements": settings.requirements and from_root(settings.requirements),
        "working_directory": from_root("."),
    }
    job = {"project": settings.project or _DEFAULT_PROJECT, "timeout": settings.timeout, "suite": suite}
    return validate_job(job), tree


def _folder_without_settings(file: Path) -> Path:
    """Returns the nearest project's folder. Or else the current one, if that contains the file."""
    here = Path.cwd()
    projects = (folder for folder in file.parents if (folder / config.FILE_NAME).is_file())
    return next(projects, here if file.is_relative_to(here) else file.parent)


def _python_files(root: Path, excluded: list[str]) -> Iterator[tuple[str, File]]:
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if plain_folder.may_have_code(Path(parent, name))]
        for file in (Path(parent, name) for name in names if name.endswith(".py")):
            path = PurePosixPath(file.relative_to(root))
            if os.access(file, os.R_OK) and file.is_file() and not is_excluded(path, excluded):
                yield str(path), _read(file)


def _read(file: Path) -> File:
    try:
        return File(file.read_bytes())
    except OSError as error:
        raise CiError(f"{file} cannot be read: {error.strerror}.") from error
