"""Sends a measurement's messages, each as one line of JSON, to whoever makes its result."""

import os
import re
from collections.abc import Callable

from syncpoint.protocol import codec
from syncpoint.protocol.messages import Message, Noted, Observed, PhaseStarted
from syncpoint.protocol.observations import Observations, Phase, WorkloadNote
from syncpoint.python_versions import Self

# A name that a benchmark chose may hold one of these, which cannot be stored. It is escaped instead.
_SURROGATE = re.compile(r"[\ud800-\udfff]")


class Reporter:
    def __init__(self, sink: Callable[[str], None]) -> None:
        self._sink, self._pid = sink, os.getpid()

    @classmethod
    def on_descriptor(cls, descriptor: int) -> Self:
        """Reports to a worker, on a descriptor that the benchmark's output cannot disturb."""
        file = os.fdopen(descriptor, "w", encoding="utf-8")

        def write(line: str) -> None:
            file.write(line + "\n")
            file.flush()

        return cls(write)

    def send(self, message: Message) -> None:
        # A benchmark that forks must not report twice.
        if os.getpid() != self._pid:
            os._exit(0)
        self._sink(_SURROGATE.sub(lambda found: rf"\\u{ord(found[0]):x}", codec.dumps(message)))

    def phase(self, phase: Phase, longest_seconds: float | None = None) -> None:
        self.send(PhaseStarted(phase, longest_seconds))

    def observe(self, observations: Observations) -> None:
        self.send(Observed(observations))

    def note(self, kind: str, message: str) -> None:
        self.send(Noted(WorkloadNote(kind, message)))
