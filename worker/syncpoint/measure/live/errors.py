"""Tells an exception that a live callable raised from one of Syncpoint's own."""

from types import TracebackType

from syncpoint.measure.workloads.base import Workload
from syncpoint.protocol.failures import BenchmarkError


def raised_within(error: BaseException, *workloads: Workload) -> TracebackType | None:
    """Returns the part of its traceback that starts at one of the calls, if it passed through one."""
    calls, entry = [getattr(one.call, "__code__", None) for one in workloads], error.__traceback__
    while entry and not any(entry.tb_frame.f_code is code for code in calls):
        entry = entry.tb_next
    return entry


class CallersErrors:
    """Takes Syncpoint's frames out of a callable's exception, and makes an unfit callable a TypeError."""

    def __init__(self, *workloads: Workload) -> None:
        self._workloads = workloads

    def __enter__(self) -> None:
        return None

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, BenchmarkError):
            raise TypeError(str(error)) from None
        if error is not None and (own := raised_within(error, *self._workloads)):
            error.__traceback__ = own
