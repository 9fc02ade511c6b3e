"""Supervises one measuring process: its messages, its output, its limits and its exit."""

import codecs
import contextlib
import dataclasses
import math
import os
import re
import select
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self, TypeVar

from syncpoint.protocol import codec
from syncpoint.protocol.failures import Failure
from syncpoint.protocol.messages import (
    Answer,
    Exited,
    Finished,
    Message,
    Noted,
    Observed,
    PhaseStarted,
)
from syncpoint.protocol.observations import Outcome, Phase
from syncpoint.protocol.requests import FORK_CHILD, ChildFiles, Command, Interleave, Measure, Request, Script
from syncpoint.runner.printed_output import OutputBuffer
from syncpoint.runner.process.memory_limit import MemoryWatch
from syncpoint.runner.process.server import ForkServer, ForkServerError, request_file

# The limit rises after the first call, since Syncpoint chooses how often a `print` in the statements runs.
_MOST_EARLY_OUTPUT_MEGABYTES = 10
_MOST_OUTPUT_MEGABYTES = 100
_LONGEST_MESSAGE_MEGABYTES = 1000

_START_SECONDS = 120
_POLL_SECONDS = 0.02
_STACK_DUMP_SECONDS = 0.2
_EXIT_SECONDS = 60

_SIGNALS: dict[int, str] = {
    signal.SIGSEGV: "crashed with a segmentation fault (SIGSEGV)",
    signal.SIGABRT: "aborted (SIGABRT); its output may say why",
    signal.SIGKILL: "was killed (SIGKILL), as happens when the host runs out of memory",
    signal.SIGBUS: "crashed with a bus error (SIGBUS), as happens when shared memory runs out",
}

Expected = TypeVar("Expected", bound=Answer)


@dataclass(frozen=True)
class Limits:
    seconds_left: float
    # The job's whole timeout, for the error message.
    timeout_seconds: float
    memory: MemoryWatch
    # Raises if the job is to stop.
    check: Callable[[], None]


class ChildError(Exception):
    """A measuring process failed or ended, and did not answer."""

    def __init__(self, child: "Child", failure: Failure) -> None:
        self.child, self.failure = child, failure


class Child:
    def __init__(self, server: ForkServer, request: Request, limits: Limits) -> None:
        self._server, self._request, self._limits = server, request, limits
        self.printed = OutputBuffer()
        self.on_output: Callable[[str], None] = self.printed.add
        self.on_phase: Callable[[Phase], None] = lambda phase: None
        self._outcome = Outcome()
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._partial_message = bytearray()
        self._output_bytes = 0
        self._code_started: float | None = None
        self._diagnosis_started: float | None = None
        self._phase_deadline = math.inf
        self._succeeded = False
        self._answer: Answer | None = None
        self._exit_status: int | None = None
        self._broken_limit: Failure | None = None

    @contextlib.contextmanager
    def running(self) -> Iterator[Self]:
        """Forks the process, and kills it on leaving if it is still running."""
        with contextlib.ExitStack() as ours:
            self._stack_file = ours.enter_context(tempfile.TemporaryFile("w+", errors="replace"))
            with contextlib.ExitStack() as theirs, request_file(self._request) as request:
                commands, self._commands = _pipe(theirs, ours)
                self._messages, messages = _pipe(ours, theirs)
                self._output, output = _pipe(ours, theirs)
                # Otherwise another user could not open it by the name /dev/stdout.
                with contextlib.suppress(OSError):
                    os.fchmod(output, 0o622)
                files = ChildFiles(request, commands, messages, output, self._stack_file.fileno())
                self._pid = self._server.fork(FORK_CHILD, files)
            self._readers = {self._messages: self._read_messages, self._output: self._read_output}
            self._forked = time.monotonic()
            try:
                yield self
            finally:
                self._end()

    def ask(self, command: Command | None, expected: type[Expected]) -> Expected:
        """Sends the command, if any, and waits for the answer. Until the next one, the process is paused."""
        if command:
            with contextlib.suppress(BrokenPipeError):
                os.write(self._commands, codec.dumps(command).encode(errors="surrogatepass") + b"\n")
            self._signal(signal.SIGCONT, os.killpg)
        self._watch(until_answer=True)
        if not isinstance(self._answer, expected):
            return self.result(expected)
        self._signal(signal.SIGSTOP, os.killpg)
        answer, self._answer = self._answer, None
        return answer

    def result(self, expected: type[Expected]) -> Expected:
        """Waits for the process to end, and returns its answer."""
        failure = self.finish().failure
        if failure or not isinstance(self._answer, expected):
            raise ChildError(self, failure or Failure("exit", "The measuring process ended with no answer."))
        return self._answer

    def finish(self) -> Outcome:
        """Waits until the process ends or breaks a limit."""
        self._watch(until_answer=False)
        if self._exit_status is None:
            # faulthandler then writes the stack, which names the line that was running.
            self._signal(signal.SIGUSR1)
            time.sleep(_STACK_DUMP_SECONDS)
        status = self._end()
        while self._read(0):
            pass
        if self._broken_limit and not self._outcome.failure:
            self._outcome.failure = self._located(self._broken_limit)
        elif not (self._succeeded or self._outcome.failure):
            self._outcome.failure = self._crash(status)
        if self._code_started is not None:
            self._outcome.seconds_used = (self._diagnosis_started or time.monotonic()) - self._code_started
        return self._outcome

    def finish_early(self) -> Outcome:
        """Asks a script's process for the report on its steps so far."""
        self._limits = dataclasses.replace(self._limits, check=lambda: None)
        with contextlib.suppress(BrokenPipeError):
            os.write(self._commands, b"\n")
        return self.finish()

    def kill(self) -> None:
        self._signal(signal.SIGKILL)

    def _watch(self, until_answer: bool) -> None:
        while self._exit_status is None and not self._broken_limit:
            self._receive_exit(0 if self._readers else _POLL_SECONDS)
            self._read(_POLL_SECONDS if self._exit_status is None else 0)
            self._limits.check()
            is_answered = until_answer and self._answer is not None
            if self._exit_status is None:
                # Counting memory takes time, and the other side's run should follow an answer at once.
                self._broken_limit = self._broken_limit or self._check_limits(with_memory=not is_answered)
            if is_answered:
                return

    def _receive_exit(self, wait_seconds: float) -> None:
        if isinstance(message := self._server.receive(wait_seconds), Exited):
            self._exit_status = message.status

    def _end(self) -> int:
        if self._exit_status is None:
            self.kill()
            self._receive_exit(_EXIT_SECONDS)
        if self._exit_status is None:
            raise ForkServerError("The measuring process could not be ended.")
        return self._exit_status

    def _signal(self, number: signal.Signals, send: Callable[[int, int], None] = os.kill) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            send(self._pid, number)

    def _check_limits(self, with_memory: bool) -> Failure | None:
        now, limits = time.monotonic(), self._limits
        is_repeating = self._outcome.observations.first_call is not None
        megabytes = _MOST_OUTPUT_MEGABYTES if is_repeating else _MOST_EARLY_OUTPUT_MEGABYTES
        if self._output_bytes > megabytes * 10**6:
            when = " over its many calls" if is_repeating else ""
            return Failure("output", f"Too much output: the benchmark printed more than {megabytes} MB{when}")
        if len(self._partial_message) > _LONGEST_MESSAGE_MEGABYTES * 10**6:
            size = f"more than {_LONGEST_MESSAGE_MEGABYTES} MB"
            return Failure("output", f"The measuring process sent a report of {size}")
        if self._succeeded:
            if now > self._phase_deadline:
                raise ForkServerError("The measuring process did not end.")
            return None
        if with_memory and (failure := limits.memory.check()):
            return failure
        if self._code_started is None and now - self._forked > _START_SECONDS:
            return Failure("worker", f"The device did not start within {_START_SECONDS} s")
        if self._code_started is not None and now - self._code_started > limits.seconds_left:
            return Failure("timeout", f"Timed out: the job's timeout of {limits.timeout_seconds:g} s ran out")
        if now > self._phase_deadline:
            return Failure("timeout", "It took far longer than the calls' own time explains")
        return None

    def _read(self, wait_seconds: float) -> bool:
        readable = select.select(list(self._readers), [], [], wait_seconds)[0] if self._readers else []
        for pipe in readable:
            if data := os.read(pipe, 1 << 16):
                self._readers[pipe](data)
            else:
                del self._readers[pipe]
        return bool(readable)

    def _read_output(self, data: bytes) -> None:
        self._output_bytes += len(data)
        self.on_output(self._decoder.decode(data))

    def _read_messages(self, data: bytes) -> None:
        self._partial_message += data
        # A profile is one line of many megabytes, which must not be searched again for each piece.
        if b"\n" not in data:
            return
        *lines, self._partial_message = self._partial_message.split(b"\n")
        try:
            for line in lines:
                self._handle(codec.loads(Message, bytes(line)))
        except codec.DECODING_ERRORS:
            del self._readers[self._messages]
            self._broken_limit = Failure("output", "The benchmark wrote to Syncpoint's own report pipe")

    def _handle(self, message: Message) -> None:
        now = time.monotonic()
        match message:
            case PhaseStarted(phase, longest_seconds):
                self._code_started = self._code_started or now
                if phase == "diagnose":
                    self._diagnosis_started = now
                self._outcome.phase, self._phase_deadline = phase, now + (longest_seconds or math.inf)
                self.on_phase(phase)
            case Observed(observations):
                self._outcome.observations = self._outcome.observations.merged(observations)
            case Noted(note):
                self._outcome.notes.append(note)
            case Finished(failure=None):
                self._succeeded, self._phase_deadline = True, now + _EXIT_SECONDS
            case Finished(failure):
                self._outcome.failure = failure
            case _:
                self._answer = message

    def _crash(self, status: int) -> Failure:
        """Explains an exit that the process did not report."""
        if status >= 0:
            how = f"exited with code {status} before it finished, as os._exit() does"
            return Failure("exit", f"The measuring process {how}.")
        how = _SIGNALS.get(-status, f"was ended by signal {-status} ({signal.strsignal(-status)})")
        crash = self._located(Failure("crash", f"The measuring process {how}"))
        return dataclasses.replace(crash, causes=("contention",)) if -status == signal.SIGKILL else crash

    def _located(self, failure: Failure) -> Failure:
        """Adds the benchmark's line and stack, from faulthandler's dump, which has the innermost first."""
        self._stack_file.seek(0)
        stack, root = self._stack_file.read(20_000), self._users_folder()
        own_file = f"{re.escape(root)}/(.+)" if root else "<(setup|stmt)>"
        frame = re.search(rf'File "{own_file}", line (\d+)', stack)
        where = f" ({frame[1]}{':' if root else ', line '}{frame[2]})" if frame else ""
        lines = [
            line
            for line in (stack.replace(f"{root}/", "") if root else stack).splitlines()
            if not re.search(
                r'syncpoint/(measure|snippets)/|/(_pytest|pluggy)/|"<frozen |^Extension modules', line
            )
        ]
        traceback = "\n".join(lines).strip() or None
        return dataclasses.replace(failure, message=f"{failure.message}{where}.", traceback=traceback)

    def _users_folder(self) -> str | None:
        if self._request.tree:
            return self._request.tree.root
        task = self._request.task
        is_script = isinstance(task, Measure | Interleave) and isinstance(task.benchmark.code, Script)
        return self._request.directory if is_script else None


def _pipe(reader: contextlib.ExitStack, writer: contextlib.ExitStack) -> tuple[int, int]:
    """Opens a pipe, each end of which is closed with its stack."""
    readable, writable = os.pipe()
    reader.callback(os.close, readable)
    writer.callback(os.close, writable)
    return readable, writable
