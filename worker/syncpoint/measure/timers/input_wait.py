"""Times how long the calling thread spends getting batches from a DataLoader."""

import contextlib
import functools
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from torch.utils.data import IterableDataset, dataloader

from syncpoint.measure.compiler_guard import hide_from_compiler, hide_wrapper_from_compiler
from syncpoint.measure.timers import clock
from syncpoint.measure.workloads.base import Workload
from syncpoint.protocol.observations import InputWait
from syncpoint.protocol.script import LoaderSettings
from syncpoint.snippets.pasted import SETUP_NAME

# Starting an epoch counts too, since that is when workers are started.
_TIMED = ((dataloader.DataLoader, "__iter__"), (dataloader._BaseDataLoaderIter, "__next__"))


def settings_of(iterator: Any) -> LoaderSettings:
    batch = getattr(iterator._index_sampler, "batch_size", None)
    return LoaderSettings(
        type(iterator._dataset).__name__,
        iterator._num_workers,
        batch if isinstance(batch, int) else None,
        bool(iterator._persistent_workers),
        isinstance(iterator._dataset, IterableDataset),
    )


class LoaderWatch:
    def __init__(self, workload: Workload) -> None:
        self._workload, self._thread = workload, threading.get_ident()
        self._nanoseconds = Counter[tuple[str, int] | None]()
        self._starting_nanoseconds = self.batches = 0
        self._is_inside = False
        self.loader: LoaderSettings | None = None

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """Counts afresh."""
        self._nanoseconds.clear()
        self._starting_nanoseconds = self.batches = 0
        hide_from_compiler(LoaderWatch)
        with contextlib.ExitStack() as stack:
            for owner, name in _TIMED:
                stack.callback(setattr, owner, name, vars(owner)[name])
                setattr(owner, name, self._timed(vars(owner)[name]))
            yield

    def per_call(self, calls: int, loop_seconds: float) -> InputWait | None:
        if not (self.loader and self._nanoseconds):
            return None
        [(line, _)] = self._nanoseconds.most_common(1)
        waited, starting = (
            time * 1e-9 / calls for time in (self._nanoseconds.total(), self._starting_nanoseconds)
        )
        return InputWait(waited, starting, loop_seconds, line, self.loader)

    def _timed(self, method: Callable[[Any], Any]) -> Callable[[Any], Any]:
        @functools.wraps(method)
        def timed(loader: Any) -> Any:
            if self._is_inside or threading.get_ident() != self._thread:
                return method(loader)
            self._is_inside, started = True, clock.nanoseconds()
            try:
                return method(loader)
            finally:
                self._is_inside = False
                self._count(loader, clock.nanoseconds() - started)

        hide_wrapper_from_compiler(timed)
        return timed

    def _count(self, loader: Any, nanoseconds: int) -> None:
        self._nanoseconds[self._calling_line()] += nanoseconds
        if isinstance(loader, dataloader.DataLoader):
            self._starting_nanoseconds += nanoseconds
        else:
            self.batches += 1
            self.loader = settings_of(loader)

    def _calling_line(self) -> tuple[str, int] | None:
        frame: FrameType | None = sys._getframe()
        while frame:
            if self._workload.is_users(frame.f_code):
                line = self._workload.locate(frame.f_code, frame.f_lineno)
                if line[0] != SETUP_NAME:
                    return line
            frame = frame.f_back
        return None
