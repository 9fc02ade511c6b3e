"""Records what the script's thread is doing, and when each thing that could end a step has ended."""

import os
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import torch

from syncpoint.measure.timers import clock
from syncpoint.protocol.script import LoaderSettings, StepKind

Phase = Literal["data", "restart", "forward", "backward", "optimizer", "other"]


class Mark(NamedTuple):
    nanoseconds: int
    # How many changes the log had.
    changes: int
    # Fires when the GPU has done all that was launched up to here. The host may be many steps ahead of it.
    event: torch.cuda.Event | None


@dataclass(eq=False)
class Source:
    """One optimizer, DataLoader or line; a model, with or without gradients; or the backward pass."""

    kind: StepKind | None
    name: str
    line: tuple[str, int] | None = None
    loader: LoaderSettings | None = None
    # For a DataLoader with workers, how many batches they prepare ahead.
    prefetched: int = 0
    nanoseconds: int = 0
    last: Mark | None = None
    # From each of its ends to the next.
    steps: list[tuple[Mark, Mark]] = field(default_factory=list)


class Change(NamedTuple):
    nanoseconds: int
    phase: Phase
    source: Source | None
    # Whether this returns from something that ran to its end, and what that was.
    ended: Source | None = None


class StepLog:
    def __init__(
        self, on_gpu: bool, on_begin: Callable[[Source], None], on_end: Callable[[Source], None]
    ) -> None:
        """`on_begin` is called only for what runs within nothing else."""
        self._on_gpu, self._on_begin, self._on_end = on_gpu, on_begin, on_end
        self.changes: list[Change] = []
        # What is running, outermost first. Only an optimizer's closure has anything within it.
        self.open: list[Change] = [Change(0, "other", None)]
        # What ends a step. Marks are needed only until the steady run is over.
        self.chosen: Source | None = None
        self.is_marking = True
        self.thread: int | None = threading.main_thread().ident
        # A DataLoader's worker inherits the hooks.
        os.register_at_fork(after_in_child=lambda: setattr(self, "thread", None))

    def follows(self, is_closure: bool = False) -> bool:
        """Says whether what starts now has a phase of its own. A model's layers, for one, have none."""
        if self.open[-1].phase != ("optimizer" if is_closure else "other"):
            return False
        return self.is_running_script()

    def is_running_script(self) -> bool:
        return (
            threading.get_ident() == self.thread
            # The compiler calls modules, and the backward pass, on fake tensors.
            and torch._guards.CompileContext.try_get() is None
            and not torch._C._is_tracing()
            and not (self._on_gpu and torch._C._cuda_isCurrentStreamCapturing())
        )

    def enter(self, phase: Phase, source: Source | None) -> None:
        if source and len(self.open) == 1:
            self._on_begin(source)
        self.open.append(change := Change(clock.nanoseconds(), phase, source))
        self.changes.append(change)

    def leave(self, has_ended: bool) -> None:
        now, (began, _, source, _) = clock.nanoseconds(), self.open.pop()
        outer = self.open[-1]
        self.changes.append(Change(now, outer.phase, outer.source, source if has_ended else None))
        if source and has_ended:
            source.nanoseconds += now - began
            self._on_end(source)

    def count_as_restart(self) -> None:
        """For a DataLoader's last fetch, which has only ended the epoch."""
        if self.changes and self.changes[-1] is self.open[-1]:
            self.changes[-1] = self.changes[-1]._replace(phase="restart")

    def ends(self, start: int, stop: int | None = None) -> Counter[Source]:
        """Counts what ran to its end between these positions in `changes`."""
        return Counter(change.ended for change in self.changes[start:stop] if change.ended)

    def mark_end(self, source: Source) -> None:
        if source.kind:
            began, source.last = source.last, self.mark()
            if began:
                source.steps.append((began, source.last))

    def mark(self) -> Mark:
        return Mark(clock.nanoseconds(), len(self.changes), recorded_event() if self._on_gpu else None)


def recorded_event() -> torch.cuda.Event:
    event = torch.cuda.Event(enable_timing=True)
    event.record()
    return event
