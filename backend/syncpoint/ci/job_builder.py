"""Builds a job from the repository, its settings and the command line."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Any

from syncpoint.ci import CiError, config, revision, todays_benchmarks
from syncpoint.ci.data_files import DataFiles
from syncpoint.ci.git import Git
from syncpoint.ci.trees import Trees
from syncpoint.contract.job import Job, Progress
from syncpoint.contract.name_filter import NameFilter
from syncpoint.contract.parsing import validate_job
from syncpoint.contract.spec import JobSpec
from syncpoint.contract.suite import Suite, SuiteScript
from syncpoint.measure.workloads.checkout import is_benchmark_file
from syncpoint.measure.workloads.pytest_tests.search import Search
from syncpoint.report.units import first_few, short_commit
from syncpoint.sources.archive import Tree

NO_BRANCH = "detached"


@dataclass(frozen=True)
class CiOptions:
    """The command line's options, which override `[tool.syncpoint]`."""

    paths: Sequence[str] = ()
    project: str | None = None
    base: str | None = None
    name_filter: str | None = None
    devices: Sequence[str] = ()
    worker: str | None = None
    branch: str | None = None
    timeout: float | None = None
    reports: Sequence[Path] = ()
    # Whether the base gets the working tree's benchmarks.
    same_benchmarks: bool = False
    # Whether the working tree only lends its benchmarks to other commits, and is not itself measured.
    is_for_past_commits: bool = False


class JobBuilder:
    """Builds the job and its source trees. It raises CiError, ArchiveError or InvalidInputError."""

    def __init__(self, options: CiOptions, notice: Callable[[str], None]) -> None:
        self._options, self._notice, self._git = options, notice, Git.containing(Path.cwd())
        first_path = Path(options.paths[0].partition("::")[0]) if options.paths else Path()
        self._settings, self._folder = config.find([first_path.resolve(), Path.cwd()], self._git.root)
        if not (project := options.project or self._settings.project):
            raise CiError(
                "Name the project: pass --project, or run `syncpoint init` to put it in pyproject.toml."
            )
        self.project, self.revision = project, revision.find(self._git, os.environ)
        # An action passes the inputs that were left out as empty.
        self.devices = list(filter(None, options.devices)) or self._settings.device
        self.data = DataFiles(self._git.root, self._folder, self._settings, self._git, notice)

    def failure(self, device: str | None, error: str) -> Job:
        """Describes a job that could not run, so that its reports replace those of an earlier pass."""
        now, source = datetime.now(UTC), self.revision
        return Job(
            id="",
            status="failed",
            error=error,
            project=self.project,
            branch=source.branch or "",
            commit=source.commit,
            commit_time=source.commit_time or now,
            benchmarks=[],
            device=device,
            worker=None,
            progress=Progress(done=0, total=0, message=""),
            created_at=now,
            started_at=None,
            finished_at=now,
            spec={"pull_request": source.pull_request, "device": device},
            output="",
            results=[],
        )

    def job(self) -> tuple[JobSpec, list[Tree]]:
        options, settings = self._options, self._settings
        try:
            NameFilter(options.name_filter or "")
        except ValueError as error:
            raise CiError(f"-k {error}.") from None
        base = self._git.merge_base(options.base) if options.base else None
        reader = Trees(self._git, self._excluded(), [report.resolve() for report in options.reports])
        data, base_data = self.data.working(), self.data.committed(base) if base else {}
        trees = [reader.working(data), *([reader.committed(base, base_data)] if base else [])]
        ids = [tree.describe().id for tree in trees]
        branch, uncommitted = options.branch or self.revision.branch, reader.uncommitted()
        layout = self._layout(settings, trees[0]) | {"data": data}
        if options.paths:
            layout |= self._chosen_by_paths(trees[0])
        self._check_layout(layout, trees[0])
        if base:
            same = " Nothing has changed since." if (ids[0], data) == (ids[1], base_data) else ""
            self._notice(f"The base is {short_commit(base)}, where HEAD and {options.base} meet.{same}")
            self.data.say_what_is_shared(data, base_data)
        for message in upload_notices(reader, [] if options.is_for_past_commits else uncommitted):
            self._notice(message)
        if not (branch or uncommitted or options.is_for_past_commits):
            self._notice(
                "The results stay out of the history, since HEAD is on no branch. --branch names one."
            )

        suite = settings.model_dump(include=set(Suite.model_fields)) | layout
        suite |= {
            "source": ids[0],
            "has_uncommitted": bool(uncommitted),
            "working_directory": self._from_root(self._folder, "."),
            "filter": options.name_filter,
            "parent_commit": self.revision.commit and self._git.commit(f"{self.revision.commit}^"),
        }
        if base:
            base_layout = self._layout_in(trees[1], layout) | {"data": base_data}
            suite |= {"base": ids[1], "base_commit": base, "base_layout": base_layout}
        if base and options.same_benchmarks:
            trees[1], own = self._with_todays(committed := trees[1], base_data, trees[0], layout)
            if lent := [
                path for path, file in committed.files.items() if trees[1].files.get(path, file) != file
            ]:
                self._notice(
                    f"The base gets today's benchmarks, so the change to {first_few(lent)} is not measured."
                )
            suite |= {
                "base": trees[1].describe().id,
                "base_layout": own | {"scripts": suite["base_layout"]["scripts"]},
            }
        job = self.revision._asdict() | {
            "project": self.project,
            **history_fields(branch, uncommitted),
            "devices": self.devices,
            "worker": options.worker or settings.worker,
            "timeout": options.timeout or settings.timeout,
            "suite": suite,
        }
        return validate_job(job), trees

    def with_todays_benchmarks(
        self, commit: str, today: Tree, layout: dict[str, Any]
    ) -> tuple[Tree, dict[str, Any]]:
        """Takes today's layout, and returns the commit's tree and its own, which may be empty."""
        data = self.data.committed(commit)
        return self._with_todays(
            Trees(self._git, self._excluded()).committed(commit, data), data, today, layout
        )

    def _with_todays(
        self, old: Tree, data: dict[str, str], today: Tree, layout: dict[str, Any]
    ) -> tuple[Tree, dict[str, Any]]:
        folder = self._from_root(self._folder, ".")
        own = self._layout_in(old, layout, is_quiet=True)
        requirements = [one["requirements"] for one in (own, layout) if one["requirements"]]
        tree, data = todays_benchmarks.put_into(
            (old, data), (today, layout["data"]), layout["paths"], folder, requirements
        )
        return tree, own | {
            "data": data,
            "paths": layout["paths"],
            "scripts": [
                one for one in layout["scripts"] if one.module or one.path_from_root(folder) in old.files
            ],
            "import_roots": list(dict.fromkeys([*own["import_roots"], *layout["import_roots"]])),
            "requirements": next((file for file in requirements if file in old.files), None),
            "build": own["build"] or layout["build"],
        }

    def _excluded(self) -> list[str]:
        return [self._from_root(self._folder, pattern) for pattern in self._settings.exclusions()]

    def _layout(self, settings: config.Config, tree: Tree) -> dict[str, Any]:
        paths = [self._from_root(self._folder, path) for path in settings.paths]
        # This refuses one that is outside the repository.
        for script in settings.scripts:
            self._from_root(self._folder, script.file or ".")
        return {
            "paths": [
                path for path in paths if not settings.may_lack_benchmarks or _has_benchmarks(tree, path)
            ],
            "scripts": list(settings.scripts),
            "import_roots": [self._from_root(self._folder, root) for root in settings.import_roots],
            "env": settings.env,
            "requirements": settings.requirements and self._from_root(self._folder, settings.requirements),
            "build": settings.build,
        }

    def _chosen_by_paths(self, tree: Tree) -> dict[str, Any]:
        """A PATH that has only scripts is no longer searched, since importing a script would run it."""
        paths, scripts = [], list[SuiteScript]()
        for given in self._options.paths:
            path = self._from_root(Path.cwd(), given)
            scripts += (named := [one for one in self._settings.scripts if self._is_named(one, given)])
            if not named or ("::" not in path and _has_benchmarks(tree, path)):
                paths.append(path)
        return {"paths": paths, "scripts": [one for one in self._settings.scripts if one in scripts]}

    def _is_named(self, script: SuiteScript, given: str) -> bool:
        path, _, name = self._from_root(Path.cwd(), given).partition("::")
        file = self._from_root(self._folder, script.file or ".")
        is_under = PurePosixPath(file).is_relative_to(path) and name in ("", script.benchmark_name)
        return is_under or given == script.benchmark_name

    def _layout_in(self, base: Tree, new: dict[str, Any], is_quiet: bool = False) -> dict[str, Any]:
        """Reads the base's own layout, since the change may have moved a folder or set a variable."""
        name = self._from_root(self._folder, config.FILE_NAME)
        try:
            own = config.parse(base.files[name].content, name) if name in base.files else None
            if own:
                return self._layout(own, base) | {"scripts": self._former_scripts(own, new["scripts"])}
        except CiError:
            if not is_quiet:
                self._notice("The base's settings are not valid, so it runs with the new ones.")
        # The worker finds out whether the base can run the scripts that it does not list.
        return self._layout(self._settings, base) | {"scripts": []}

    def _former_scripts(self, base: config.Config, chosen: list[SuiteScript]) -> list[SuiteScript]:
        """Leaves out those that the PATHs do, so that they are not taken for removed."""
        paths, names = self._options.paths, {script.benchmark_name for script in chosen}
        return [
            script
            for script in base.scripts
            if not paths
            or script.benchmark_name in names
            or any(self._is_named(script, one) for one in paths)
        ]

    def _from_root(self, folder: Path, path: str) -> str:
        file, separator, name = path.partition("::")
        target = (folder / file).resolve()
        if not target.is_relative_to(self._git.root):
            raise CiError(f"{path} is outside the repository, {self._git.root}.")
        return target.relative_to(self._git.root).as_posix() + separator + name

    def _check_layout(self, layout: dict[str, Any], tree: Tree) -> None:
        def is_missing(path: str) -> bool:
            return path != "." and not any(f"{file}/".startswith(f"{path}/") for file in tree.files)

        for path in filter(is_missing, (given.partition("::")[0] for given in layout["paths"])):
            raise CiError(
                f"There is nothing to upload in {path}: it does not exist, or is ignored or excluded. "
                "`syncpoint init` writes an example, and `paths` in [tool.syncpoint] says where to look. "
                "To measure only `scripts`, leave `paths` out."
            )
        for script in layout["scripts"]:
            if script.file and self._from_root(self._folder, script.file) not in tree.files:
                raise CiError(
                    f"The script {script.file} cannot be uploaded: it is not a file in {self._folder}, "
                    "or is ignored or excluded."
                )
        roots = zip(self._settings.import_roots, layout["import_roots"], strict=True)
        if missing := [
            root for root, path in roots if root not in config.Config().import_roots and is_missing(path)
        ]:
            self._notice(f"There is nothing to import from {first_few(missing)}.")


def upload_notices(reader: Trees, uncommitted: Sequence[str]) -> list[str]:
    problems = (
        ("Links that lead out of the repository are not uploaded", reader.outward_links),
        ("Submodules that are not checked out are not uploaded", reader.absent_submodules),
        ("The results stay out of the history, since not all is committed", uncommitted),
    )
    return [f"{problem}: {first_few(sorted(paths))}." for problem, paths in problems if paths]


def history_fields(branch: str | None, uncommitted: Sequence[str]) -> dict[str, Any]:
    return {"branch": branch or NO_BRANCH, "track": bool(branch and not uncommitted)}


def _has_benchmarks(tree: Tree, folder: str) -> bool:
    tests = Search(tree.files, lambda name: tree.files[name].content if name in tree.files else b"")
    files = (file for file in map(PurePosixPath, tree.files) if folder in map(str, file.parents))
    return any(is_benchmark_file(file.name) or tests.is_collected(str(file)) for file in files)
