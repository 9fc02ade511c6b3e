"""Finds the changes that could apply to a benchmark. Each family in `contract.tuning.CHANGES` has a module.

Its `offer(facts)` returns its changes. It returns none for code that it does not concern, and raises
`UnsuitableError` where a user would wonder why it was not tried.
"""

import importlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Literal, NamedTuple

from syncpoint.contract.result import Result
from syncpoint.contract.tuning import CHANGES
from syncpoint.protocol.tuning import Survey
from syncpoint.tuning.program import Program

# `likely` changes are tried together first, and `possible` ones singly on the best so far. `costly` ones add
# seconds to each process, so they wait until the idle changes are gone. `slow` ones compile, and come last.
Stage = Literal["likely", "possible", "costly", "slow"]


class Facts(NamedTuple):
    """What is known of the unchanged code."""

    result: Result
    survey: Survey
    # Says what can be edited. It is left as it is.
    program: Program

    @property
    def on_gpu(self) -> bool:
        return self.result.device_type == "cuda"


class UnsuitableError(Exception):
    """Its message says why the family cannot be used on this code."""


@dataclass(frozen=True)
class Change:
    name: str
    # Adds its lines. Those are both what is measured and what the user is shown.
    apply: Callable[[Program], None]
    # The part of a call that it shortens.
    helps: Literal["gpu", "host", "input"]
    stage: Stage = "likely"
    # What it lowers the precision to.
    precision: str | None = None
    # Changes that share one of these exclude each other.
    groups: tuple[str, ...] = ()
    # It can work only beside one of these.
    needs_any: tuple[str, ...] = ()
    # The diagnosis has seen something that often stops it, so it is the first suspect when a trial fails.
    may_fail: bool = False
    # Rewords the error of a failed trial, if it knows the cause.
    explain: Callable[[str], str] = str
    # What the check of a few calls cannot rule out.
    risk: str | None = None


def offered(facts: Facts, without: Collection[str]) -> tuple[list[Change], dict[str, str]]:
    """Returns the changes in the order in which they are applied, and why any family was left out."""
    changes, unsuitable = list[Change](), {}
    for family in dict.fromkeys(kind.family for kind in CHANGES.values() if kind.family not in without):
        try:
            changes += importlib.import_module(f"{__name__}.{family}").offer(facts)
        except UnsuitableError as error:
            unsuitable[family] = str(error)
    return [change for change in changes if change.name not in without], unsuitable
