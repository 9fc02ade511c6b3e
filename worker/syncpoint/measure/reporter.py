"""Tells the worker what happens, on a descriptor that the benchmark's output cannot disturb."""

import json
import os
from typing import Any


class Reporter:
    def __init__(self, descriptor: int) -> None:
        self._file = os.fdopen(descriptor, "w")
        self._pid = os.getpid()

    def send(self, kind: str, /, **content: Any) -> None:
        # A benchmark that forks must not report twice.
        if os.getpid() != self._pid:
            os._exit(0)
        self._file.write(json.dumps({"type": kind, **content}) + "\n")
        self._file.flush()

    def phase(self, name: str, longest_seconds: float | None = None) -> None:
        self.send("phase", name=name, longest_seconds=longest_seconds)

    def observe(self, **observations: Any) -> None:
        """Sent as they are made, so that a later crash does not take them along."""
        self.send("observed", observations=observations)

    def note(self, kind: str, message: str) -> None:
        self.send("note", note={"kind": kind, "message": message})
