"""Tells a job's fault from its worker's, by measuring something that cannot go wrong."""

from collections.abc import Callable

from syncpoint.contract.job import Progress
from syncpoint.contract.parsing import validate_job
from syncpoint.contract.result import Result
from syncpoint.contract.spec import Case
from syncpoint.contract.timeline import Timeline
from syncpoint.runner.executor import Executor
from syncpoint.runner.observer import StoppedError
from syncpoint.runner.output import storable

_ADDITION = {"name": "1 + 1", "setup": "x = torch.ones(1, device=device)", "stmt": "x + x"}
_JOB = validate_job(
    {"project": "self-check", "timeout": 120, "benchmarks": [_ADDITION | {"budget": 0.01, "diagnose": False}]}
)


def problem(executor: Executor, check: Callable[[], None]) -> str | None:
    """None if the worker can measure. `check` is called meanwhile, and may raise StoppedError."""
    try:
        return executor.run(_JOB, _Uninterested(check))[1]
    except StoppedError:
        raise
    except Exception as fault:
        return describe(fault)


def describe(fault: Exception) -> str:
    return storable(f"{type(fault).__name__}: {fault}")


class _Uninterested:
    def __init__(self, check: Callable[[], None]) -> None:
        self._check = check

    def check(self) -> None:
        self._check()

    def progress(self, progress: Progress) -> None:
        pass

    def output(self, text: str) -> None:
        pass

    def result(self, position: int, case: Case, result: Result, timeline: Timeline | None) -> None:
        pass
