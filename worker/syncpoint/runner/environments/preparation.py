"""Installs each tree's requirements and runs its build, and records how the two sides then differ."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from syncpoint.contract.comparison import Build
from syncpoint.protocol.requests import Preload
from syncpoint.runner.environments import messages
from syncpoint.runner.environments.step import Step, StepError
from syncpoint.runner.job_context import JobContext, JobError, SuiteTree
from syncpoint.runner.process.runtime import Interpreter
from syncpoint.runner.process.server import ForkServerError
from syncpoint.runner.unmeasured_changes import UnmeasuredChanges
from syncpoint.settings import EnvironmentSettings

_Stage = Literal["install", "build"]
_LOCALLY = (
    "`requirements` and `build` are for workers. Here, your Python and your build are used as they are.\n"
)


def prepare(
    job: JobContext,
    head: SuiteTree,
    base: SuiteTree | None,
    changes: UnmeasuredChanges | None,
    locks: contextlib.ExitStack,
) -> None:
    """Fills in each tree's `environment`. The trees must belong to the benchmark's user by now.

    An error that a tree may have caused starts with "The new code " or "The base ".
    """
    trees = [head, *([base] if base else [])]
    if not any(tree.suite.requirements or tree.suite.build for tree in trees):
        return
    if not (settings := job.confinement.environments):
        job.observer.output(_LOCALLY)
        return
    _check_allowed(settings, trees)
    new = _Side(job, settings, locks, head, "the new code")
    old = base and _Side(job, settings, locks, base, "the base")
    # Both installations come first, since they fail sooner than a build.
    if file := head.suite.requirements:
        new.install(file)
    if old:
        old.install_as_base(file)
    if head.suite.build:
        new.build(head.suite.build)
    if old:
        old.build_as_base(head.suite.build)
    sides = [new, *([old] if old else [])]
    # The sides import torch at the same time.
    job.pool.start([side.tree.runtime for side in sides])
    for side in sides:
        side.check_that_it_starts()
    differing = _compare(old, new, changes) if old and changes else []
    for side in sides:
        names = sorted({*side.own_packages, *differing})
        side.tree.environment.packages = {name: side.packages().get(name) for name in names}


def _check_allowed(settings: EnvironmentSettings, trees: Sequence[SuiteTree]) -> None:
    switches = (
        ("requirements", settings.may_install, "SYNCPOINT_ALLOW_REQUIREMENTS"),
        ("build", settings.may_build, "SYNCPOINT_ALLOW_BUILD"),
    )
    for name, is_allowed, variable in switches:
        if not is_allowed and any(getattr(tree.suite, name) for tree in trees):
            raise JobError(
                f"This worker's operator has turned off `{name}`, with {variable}=no. "
                "Ask for another worker, or take the setting out of [tool.syncpoint] on both sides."
            )


def _compare(old: "_Side", new: "_Side", changes: UnmeasuredChanges) -> list[str]:
    """Returns the packages that differ, and tells `changes` what is now measured."""
    before, after = old.packages(), new.packages()
    differing = [name for name in before.keys() | after.keys() if before.get(name) != after.get(name)]
    contents = {
        (side.installed.contents if side.installed else "", *side.tree.environment.import_roots)
        for side in (old, new)
    }
    # A file can change to no effect here, and still to the team's: in an extra, under another Python's
    # marker, or in a range or an index that the worker's own package goes on meeting.
    if (len(contents) > 1 or differing) and "install" not in old.failed:
        changes.were_installed(
            [file for side in (old, new) if side.installed for file in side.installed.files]
        )
    if old.command or new.command:
        sources = changes.were_built(in_the_base_too="build" not in old.failed)
        new.tree.environment.build = Build(baseline=old.command, candidate=new.command, sources=sources)
    return differing


class _Side:
    def __init__(
        self,
        job: JobContext,
        settings: EnvironmentSettings,
        locks: contextlib.ExitStack,
        tree: SuiteTree,
        name: str,
    ) -> None:
        self._job, self._settings, self._locks, self._name = job, settings, locks, name
        self.tree, self._environment = tree, tree.environment
        self._directory = str(tree.root / tree.suite.working_directory)
        self.installed: messages.Prepared | None = None
        # The build that has succeeded.
        self.command: str | None = None
        self.own_packages: list[str] = []
        # What a base has borrowed from the new code's settings, in vain.
        self.failed: set[_Stage] = set()
        self._packages: dict[str, str] | None = None

    def install(self, file: str) -> None:
        if not self._has(file):
            raise JobError(
                f"{self._name.capitalize()} has no file {file}, which `requirements` names. "
                "It does not exist, or is ignored or excluded."
            )
        settings, root = self._settings, self.tree.root
        cache = str(settings.folder) if settings.folder else None
        request = messages.Install(
            self._python, _uv(), str(root), self._directory, str(root / file), cache, settings.cache_bytes
        )
        self.installed = self._run(request, f"Installing {file} for {self._name}", f"install {file}", {})
        self._environment.import_roots = self.installed.import_roots
        self._use(self.installed, is_cached=True)

    def build(self, command: str) -> None:
        root = self.tree.root
        request = messages.Build(self._python, _uv(), self._directory, command, f"{root}-environment")
        env = self.tree.suite.env | {"TORCH_EXTENSIONS_DIR": str(self.tree.extensions)}
        self._use(self._run(request, f"Building {self._name}", "be built", env), is_cached=False)
        self.command = command

    def install_as_base(self, new_file: str | None) -> None:
        """A change that first names the file is compared with the base's own copy of it."""
        own = self.tree.suite.requirements
        if own and (own != new_file or self._has(own)):
            self.install(own)
        elif new_file and not self._has(new_file):
            self._warn(f"The base has no {new_file}, so it ran with the worker's packages.")
        elif new_file:
            with self._if_it_works(
                "install", f"The base's {new_file} failed to install, so it ran with the worker's packages."
            ):
                self.install(new_file)

    def build_as_base(self, new_command: str | None) -> None:
        """A change that first sets `build` may also add what it builds, so the base need not succeed."""
        if own := self.tree.suite.build:
            self.build(own)
        elif new_command:
            with self._if_it_works(
                "build", "The base has no `build`, and the new one failed there, so it ran unbuilt."
            ):
                self.build(new_command)

    def check_that_it_starts(self) -> None:
        if self._environment.interpreter:
            self._job.say(f"Starting the environment of {self._name}")
            try:
                self._job.servers([self.tree.runtime], Preload())
            except ForkServerError as error:
                cause = self._job.server_failed(error).message
                raise JobError(f"{self._name.capitalize()} cannot run in its environment. {cause}") from None

    def packages(self) -> dict[str, str]:
        if self._packages is None:
            request = messages.ListPackages(self._python)
            self._packages = self._run(
                request, "Listing the worker's packages", "list its packages", {}
            ).packages
        return self._packages

    @property
    def _python(self) -> str:
        interpreter = self._environment.interpreter
        return str(interpreter.python if interpreter else self._job.pool.python)

    def _has(self, file: str) -> bool:
        return (self.tree.root / file).is_file()

    def _use(self, prepared: messages.Prepared, is_cached: bool) -> None:
        self._packages, self.own_packages = prepared.packages, self.own_packages + prepared.own_packages
        if prepared.python:
            below = self._environment.interpreter
            self._environment.interpreter = Interpreter(Path(prepared.python), below, is_cached)

    def _run(
        self, request: messages.Request, title: str, verb: str, env: Mapping[str, str]
    ) -> messages.Prepared:
        variables = self._job.pool.variables(dataclasses.replace(self.tree.runtime, env=env))
        try:
            return Step(self._job, self._settings, title).run(request, variables, self._locks)
        except StepError as error:
            log = f" The log ends:\n{error.log_end}" if error.log_end else ""
            raise JobError(f"{self._name.capitalize()} could not {verb}: {error.cause}.{log}") from None

    @contextlib.contextmanager
    def _if_it_works(self, stage: _Stage, warning: str) -> Iterator[None]:
        try:
            yield
        except JobError:
            self.failed.add(stage)
            self._warn(warning)

    def _warn(self, warning: str) -> None:
        self._job.observer.output(f"{warning}\n")
        self._environment.warnings.append(warning)


def _uv() -> str:
    # Only a worker has it, and `syncpoint measure` imports this module too.
    import uv

    return uv.find_uv_bin()
