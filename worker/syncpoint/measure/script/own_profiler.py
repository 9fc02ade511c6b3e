"""Gives way to a script that uses torch.profiler itself. A process can have only one session at a time."""

import functools
from typing import Any

from torch.autograd.profiler import profile

from syncpoint.measure.script.stepper import Stepper
from syncpoint.measure.timers import clock
from syncpoint.measure.timers.trace_reading import IncompleteTraceError

_IN_USE = "the script's own torch.profiler is running"


class OwnProfiler:
    def __init__(self, stepper: Stepper) -> None:
        self._stepper = stepper
        self._is_on = self._ours_is_on = False
        self._ended_at = 0

    def install(self) -> None:
        prepare, leave = vars(profile)["_prepare_trace"], vars(profile)["__exit__"]

        @functools.wraps(prepare)
        def preparing(session: profile) -> None:
            self._before_session()
            prepare(session)

        @functools.wraps(leave)
        def leaving(session: profile, *error: Any) -> Any:
            try:
                return leave(session, *error)
            finally:
                if self._is_on:
                    self._ended_at = clock.nanoseconds()
                self._is_on = self._ours_is_on = False

        for name, replacement in (("_prepare_trace", preparing), ("__exit__", leaving)):
            setattr(profile, name, replacement)

    def ran_since(self, nanoseconds: int) -> bool:
        return self._is_on or self._ended_at > nanoseconds

    def _before_session(self) -> None:
        if self._stepper.is_in_plan:
            if self._is_on:
                raise RuntimeError(_IN_USE)
            self._ours_is_on = True
            return
        if self._ours_is_on:
            self._stepper.abandon(IncompleteTraceError(_IN_USE))
        self._is_on = True
