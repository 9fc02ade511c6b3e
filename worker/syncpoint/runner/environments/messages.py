"""Defines what a worker asks of an installer process, and what it answers."""

from dataclasses import dataclass, field

from syncpoint.protocol.codec import Tagged


@dataclass(frozen=True)
class ListPackages(Tagged):
    python: str


@dataclass(frozen=True)
class Install(Tagged):
    python: str
    uv: str
    root: str
    # These two are absolute.
    working_directory: str
    file: str
    # None for the user's own cache folder.
    cache: str | None
    cache_bytes: int


@dataclass(frozen=True)
class Build(Tagged):
    python: str
    uv: str
    working_directory: str
    command: str
    # Where to make the environment that the command may install into.
    folder: str


Request = ListPackages | Install | Build


@dataclass(frozen=True)
class Prepared(Tagged):
    # None if nothing was installed, so that the request's Python will do.
    python: str | None
    # The version of every package that can be imported, by name.
    packages: dict[str, str]
    # The packages that the requirements name, or that were installed for them.
    own_packages: list[str] = field(default_factory=list)
    # A digest of what was installed, and the files that decided it. Paths are from the tree's root.
    contents: str = ""
    files: list[str] = field(default_factory=list)
    # Of the editable packages that are imported from the tree, and not installed.
    import_roots: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Failed(Tagged):
    cause: str


Answer = Prepared | Failed
