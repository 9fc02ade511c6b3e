"""Watches one measuring process to its end: its reports, its output, its time and its exit."""

import codecs
import contextlib
import json
import math
import os
import select
import signal
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import IO, Any

from syncpoint.runner import deaths
from syncpoint.runner.deaths import Failure
from syncpoint.runner.launcher import Launcher

# Up to the end of the first call, and in all: we choose how often a `print` in the statements runs.
_MOST_EARLY_OUTPUT_MEGABYTES = 10
_MOST_OUTPUT_MEGABYTES = 100

_START_SECONDS = 120
_POLL_SECONDS = 0.02
_STACK_DUMP_SECONDS = 0.2
_EXIT_SECONDS = 60


@dataclass
class Outcome:
    observations: dict[str, Any] = field(default_factory=dict)
    notes: list[dict[str, str]] = field(default_factory=list)
    failure: Failure | None = None
    phase: str = "start"
    # Of the job's timeout, which runs only while the benchmark's code does. A diagnosis is left out, so
    # that it cannot cost a later combination its timings.
    seconds_used: float = 0.0


class Supervision:
    def __init__(
        self,
        launcher: Launcher,
        on_phase: Callable[[str], None],
        on_output: Callable[[str], None],
        check: Callable[[], None],
    ) -> None:
        self._launcher, self._on_phase, self._on_output, self._check = launcher, on_phase, on_output, check
        self._outcome = Outcome()
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._partial_report = bytearray()
        self._output_bytes = 0
        self._code_started: float | None = None
        self._diagnosis_started: float | None = None
        self._phase_deadline = math.inf
        self._done = False

    def run(self, request: dict[str, Any], timeout_seconds: float) -> Outcome:
        """Whatever `check` raises comes through, once the process is gone."""
        with contextlib.ExitStack() as files:
            request_file = files.enter_context(tempfile.TemporaryFile("w+"))
            json.dump(request, request_file)
            request_file.seek(0)
            stack_file = files.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            with contextlib.ExitStack() as theirs:
                (reports, their_reports), (output, their_output) = os.pipe(), os.pipe()
                for ours, their in ((reports, their_reports), (output, their_output)):
                    files.callback(os.close, ours)
                    theirs.callback(os.close, their)
                pid = self._launcher.fork(
                    [request_file.fileno(), their_reports, their_output, stack_file.fileno()]
                )
            self._pipes = {reports: self._take_reports, output: self._take_output}
            self._watch(pid, request["seconds_left"], timeout_seconds, stack_file)
        if self._code_started is not None:
            self._outcome.seconds_used = (self._diagnosis_started or time.monotonic()) - self._code_started
        return self._outcome

    def _watch(self, pid: int, seconds_left: float, timeout_seconds: float, stack_file: IO[str]) -> None:
        forked, ended, stopped_for = time.monotonic(), None, None
        try:
            while not stopped_for and not (
                ended := self._launcher.answer(0 if self._pipes else _POLL_SECONDS)
            ):
                self._drain(_POLL_SECONDS)
                self._check()
                stopped_for = self._broken_limit(forked, seconds_left, timeout_seconds)
            if stopped_for:
                _signal(pid, signal.SIGUSR1)
                time.sleep(_STACK_DUMP_SECONDS)
        finally:
            if not ended:
                _signal(pid, signal.SIGKILL)
                ended = self._launcher.answer(_EXIT_SECONDS)
                if not ended:
                    self._launcher.close()
        while self._drain(0):
            pass

        stack_file.seek(0)
        stack = stack_file.read(20_000)
        if stopped_for and not self._outcome.failure:
            self._outcome.failure = deaths.with_place(*stopped_for, stack)
        elif ended and not (self._done or self._outcome.failure):
            self._outcome.failure = deaths.from_exit_status(ended["exit"], stack)

    def _broken_limit(
        self, forked: float, seconds_left: float, timeout_seconds: float
    ) -> tuple[str, str] | None:
        now = time.monotonic()
        repeating = "first_call" in self._outcome.observations
        megabytes = _MOST_OUTPUT_MEGABYTES if repeating else _MOST_EARLY_OUTPUT_MEGABYTES
        if self._output_bytes > megabytes * 10**6:
            cause = f"Too much output: the benchmark printed more than {megabytes} MB"
            return "output", cause + (" over its many calls" if repeating else "")
        if self._code_started is None and now - forked > _START_SECONDS:
            return "worker", f"The device did not start within {_START_SECONDS} s"
        if self._code_started is not None and now - self._code_started > seconds_left and not self._done:
            return "timeout", f"Timed out: the job's timeout of {timeout_seconds:g} s ran out"
        if now > self._phase_deadline and not self._done:
            return "timeout", "It took far longer than the calls' own time explains"
        return None

    def _drain(self, wait_seconds: float) -> bool:
        readable = select.select(list(self._pipes), [], [], wait_seconds)[0] if self._pipes else []
        for pipe in readable:
            if data := os.read(pipe, 1 << 16):
                self._pipes[pipe](data)
            else:
                del self._pipes[pipe]
        return bool(readable)

    def _take_output(self, data: bytes) -> None:
        self._output_bytes += len(data)
        self._on_output(self._decoder.decode(data))

    def _take_reports(self, data: bytes) -> None:
        self._partial_report += data
        # A diagnosis is one line of many megabytes, which must not be searched anew for each piece.
        if b"\n" not in data:
            return
        *lines, self._partial_report = self._partial_report.split(b"\n")
        for report in map(json.loads, lines):
            match report.pop("type"):
                case "phase":
                    self._code_started = self._code_started or time.monotonic()
                    self._outcome.phase = report["name"]
                    if report["name"] == "diagnose":
                        self._diagnosis_started = time.monotonic()
                    self._phase_deadline = time.monotonic() + (report["longest_seconds"] or math.inf)
                    self._on_phase(report["name"])
                case "observed":
                    self._outcome.observations |= report["observations"]
                case "note":
                    self._outcome.notes.append(report["note"])
                case "failed":
                    self._outcome.failure = Failure(**report)
                case "done":
                    self._done = True


def _signal(pid: int, number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)
