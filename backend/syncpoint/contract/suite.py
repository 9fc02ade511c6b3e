"""Defines a suite: the `@benchmark` functions and the listed scripts in an uploaded source tree."""

import posixpath
from collections.abc import Sequence
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    JsonValue,
    StringConstraints,
    field_validator,
    model_validator,
)

from syncpoint.contract.data_files import DataListing
from syncpoint.contract.fields import Env, Grid, Name, Seconds, Spec, TreePath, canonical_json, listed
from syncpoint.contract.gate import StallPatterns, Thresholds, Tolerance
from syncpoint.contract.name_filter import NameFilter
from syncpoint.contract.script import Script
from syncpoint.contract.tuning import ChangeNames
from syncpoint.contract.work import Amount

SourceId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
Paths = Annotated[list[TreePath], BeforeValidator(listed), Field(max_length=1_000)]


class Source(BaseModel):
    """An uploaded tree."""

    id: SourceId = Field(description="The hash of its files' paths, contents and kinds")
    files: int = Field(description="The number of its files")
    unpacked_bytes: int = Field(description="Their size together")


class SuiteScript(Script):
    """A script of the tree, with a benchmark's settings. Its file is relative to the working directory."""

    name: Name | None = None
    params: Grid = {}
    env: Env = {}
    thresholds: Thresholds = Thresholds()
    allow_stalls: StallPatterns = []
    budget: Seconds | None = None
    compare_budget: Seconds | None = None
    # A script's outputs are never compared. False says that this is known, where the suite asks for it.
    check_outputs: bool | None = None
    flops: Amount | None = None
    bytes: Amount | None = None
    items: Amount | None = None

    @field_validator("code")
    @classmethod
    def _is_in_the_tree(cls, code: str) -> str:
        raise ValueError("is only for a job's own script. Put the code in a file, and name that")

    @field_validator("file")
    @classmethod
    def _is_relative(cls, file: str) -> str:
        # Both sides of a comparison would run that one file, and so could never differ.
        if posixpath.isabs(file):
            raise ValueError("must lie within the repository, and be given as a relative path")
        return posixpath.normpath(file)

    @property
    def benchmark_name(self) -> str:
        return self.name or self.default_name

    def path_from_root(self, working_directory: str) -> str | None:
        """Returns None for a module."""
        return self.file and posixpath.normpath(posixpath.join(working_directory, self.file))


_Listed = TypeVar("_Listed", bound=Sequence[SuiteScript])


def distinct_scripts(scripts: _Listed) -> _Listed:
    seen = set()
    for script in scripts:
        if (key := (script.benchmark_name, script.command({}))) in seen:
            raise ValueError(f"has {key[1]} twice. Give each a name of its own")
        seen.add(key)
    return scripts


_Scripts = Annotated[
    list[SuiteScript], BeforeValidator(listed), Field(max_length=1_000), AfterValidator(distinct_scripts)
]


class Layout(Spec):
    """The settings that belong to a tree's code, and can differ between a change and its base."""

    # Folders, files, or `file::name`.
    paths: Paths = ["benchmarks"]
    scripts: _Scripts = []
    import_roots: Paths = [".", "src"]
    env: Env = {}
    # A requirements file, uv.lock or pyproject.toml, from which the tree's environment is made.
    requirements: TreePath | None = None
    # A shell command that runs once in the tree's working directory, before anything is measured.
    build: Annotated[str, StringConstraints(strip_whitespace=True, max_length=10_000)] | None = None
    data: DataListing = {}


class Suite(Layout):
    """Every path is relative to the tree's root."""

    source: SourceId
    base: SourceId | None = None
    base_commit: Name | None = None
    base_layout: Layout | None = None
    has_uncommitted: bool = False
    # The first parent of the job's commit. It shows whether a history has left out commits before that.
    parent_commit: Name | None = None
    working_directory: TreePath = "."
    filter: Annotated[str, StringConstraints(max_length=1_000)] | None = None
    # Only the combination that has exactly these values.
    params: dict[str, JsonValue] | None = None
    # Outputs are always compared. This makes any difference fail the gate.
    check_outputs: bool = False
    # A benchmark's own settings override these, or add to them.
    thresholds: Thresholds = Thresholds()
    allow_stalls: StallPatterns = []
    budget: Seconds | None = None
    compare_budget: Seconds | None = None
    rtol: Tolerance | None = None
    atol: Tolerance | None = None
    tune: bool = False
    tune_budget: Seconds | None = None
    tune_without: ChangeNames = []

    def as_in_the_base(self) -> Self:
        return self.model_copy(update=dict(self.base_layout or {}))

    @property
    def data_ids(self) -> set[str]:
        """Returns the data files of both sides."""
        return {*self.data.values(), *(self.as_in_the_base().data.values() if self.base else ())}

    def step_files(self, script: Script, file: str) -> list[str]:
        """Returns where in the tree the file of the script's `step` is looked for. `file` is the script's."""
        name = (script.step or "").rpartition(":")[0]
        folders = (self.working_directory, posixpath.dirname(file)) if name else ()
        paths = (posixpath.normpath(posixpath.join(folder, name)) for folder in folders)
        return [path for path in paths if not path.startswith(("/", "../"))]

    @property
    def contents(self) -> list[str]:
        """Names what it will run, until a worker has found its benchmarks."""
        return list(dict.fromkeys([*self.paths, *(script.benchmark_name for script in self.scripts)]))

    @property
    def is_a_trial(self) -> bool:
        """Says whether this tries out an uncommitted edit that should not change the outputs."""
        return self.check_outputs and self.base is not None and self.base_commit is None

    @model_validator(mode="after")
    def _has_something_to_run(self) -> Self:
        if not (self.paths or self.scripts):
            raise ValueError("needs paths or scripts")
        if self.tune and self.base:
            raise ValueError("cannot have both tune and a base, since tuning compares the code with itself")
        for script in (*self.scripts, *self.as_in_the_base().scripts):
            if (script.path_from_root(self.working_directory) or "").partition("/")[0] == "..":
                raise ValueError(f"has the script {script.file}, which is outside the repository")
        return self

    @field_validator("filter")
    @classmethod
    def _can_be_read(cls, expression: str) -> str:
        NameFilter(expression)
        return expression

    @field_validator("params")
    @classmethod
    def _can_be_stored(cls, params: dict[str, Any]) -> dict[str, Any]:
        canonical_json(params)
        return params
