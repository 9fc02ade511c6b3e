"""Says what a fork server runs under. Processes that differ in it cannot share a server."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Interpreter:
    """The Python of an environment that was made for a tree."""

    python: Path
    # The environment that it adds to, unless that is the worker's.
    below: "Interpreter | None"
    # Whether it outlasts its job.
    is_cached: bool

    @property
    def program_folders(self) -> list[str]:
        return [str(self.python.parent), *(self.below.program_folders if self.below else ())]


@dataclass(frozen=True)
class Runtime:
    env: Mapping[str, str] = field(default_factory=dict)
    # None for the worker's Python.
    interpreter: Interpreter | None = None
