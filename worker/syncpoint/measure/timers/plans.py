"""Lets a timer say what to do around each call, whether or not it can make the call itself.

A plan is a generator, in which each `yield` stands for one call. A function is simply called there. A
script's step cannot be called, so the script advances the plan whenever a step ends. Either way the plan runs
on the calls' own thread, as the profiler, the line tracers and the current stream require.
"""

import abc
from collections.abc import Callable, Generator
from types import FrameType
from typing import TypeVar

T = TypeVar("T")
Plan = Generator[None, None, T]


class PausedCall(abc.ABC):
    """Code that is paused between calls. A call lets it run to its next pause."""

    @abc.abstractmethod
    def __call__(self) -> None: ...

    @abc.abstractmethod
    def perform(self, plan: Plan[T]) -> T: ...

    @abc.abstractmethod
    def frames(self) -> list[FrameType]:
        """Returns its stack, outermost first."""

    @abc.abstractmethod
    def take_phases(self) -> list[tuple[int, str]]:
        """Returns when each phase of the last call began, on the host's clock."""

    @abc.abstractmethod
    def is_to_be_repeated(self) -> bool:
        """Says whether the last call had work that most do not, such as an evaluation. Ask once for each."""


def is_to_be_repeated(call: Callable[[], object]) -> bool:
    return isinstance(call, PausedCall) and call.is_to_be_repeated()


def perform(plan: Plan[T], call: Callable[[], object]) -> T:
    """Returns what the plan returns."""
    if isinstance(call, PausedCall):
        return call.perform(plan)
    try:
        while True:
            try:
                next(plan)
            except StopIteration as ended:
                result: T = ended.value
                return result
            call()
    finally:
        plan.close()
