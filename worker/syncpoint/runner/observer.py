"""Defines what the executor needs from its caller while a job runs."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from pydantic import BaseModel

from syncpoint.contract.benchmark import Case
from syncpoint.contract.job import Progress, SuiteCase
from syncpoint.contract.result import Result
from syncpoint.sources.archive import Tree

# Large documents that are stored beside a result, by name, such as its "timeline".
Artifacts = Mapping[str, BaseModel]


class StoppedError(Exception):
    """Raised by an observer's `check` to end a job early."""


class InterruptedByUserError(StoppedError):
    """As after Ctrl-C. A script is then asked for the report on its steps so far."""


class Observer(NamedTuple):
    """The functions through which a running job reports to its caller."""

    # Is called often, and may raise StoppedError.
    check: Callable[[], None]
    # Takes each result's position, its case, the result and its artifacts.
    result: Callable[[int, Case, Result, Artifacts], None]
    progress: Callable[[Progress], None] = lambda progress: None
    output: Callable[[str], None] = lambda text: None


class SuiteStore(Protocol):
    """Supplies a suite's trees and data files, and stores what was found in them."""

    def tree(self, source_id: str) -> Tree: ...
    def data_folder(self, files: Mapping[str, str]) -> Path:
        """Takes data files' ids by path, and returns a folder that has them until the job ends."""

    def discovered(self, cases: Mapping[str, Sequence[SuiteCase]]) -> None: ...
    def left_unmeasured(self, paths: Sequence[str]) -> None: ...
