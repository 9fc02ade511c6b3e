"""Supervises one installer process: its output, its limits and its answer."""

import codecs
import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping

from syncpoint.protocol import codec
from syncpoint.protocol.text import storable
from syncpoint.runner.environments import installer, messages
from syncpoint.runner.environments.package_index import PackageIndex
from syncpoint.runner.job_context import JobContext
from syncpoint.runner.process.memory_limit import MemoryWatch
from syncpoint.runner.process.server import request_file
from syncpoint.settings import EnvironmentSettings

_POLL_SECONDS = 0.02
_MOST_OUTPUT_MEGABYTES = 50
_TAIL_CHARACTERS, _TAIL_LINES = 3_000, 30
_LONGEST_PROGRESS = 120


class StepError(Exception):
    def __init__(self, cause: str, log_end: str) -> None:
        self.cause, self.log_end = cause, log_end


class Step:
    def __init__(self, job: JobContext, settings: EnvironmentSettings, title: str) -> None:
        self._job, self._settings, self._title = job, settings, title
        self._index = PackageIndex(settings.index_url)
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._heading, self._held, self._tail = f"--- {title}\n", "", ""
        self._output_bytes = 0
        self._answer = bytearray()

    def run(
        self, request: messages.Request, variables: Mapping[str, str], locks: contextlib.ExitStack
    ) -> messages.Prepared:
        """A cached environment is kept from eviction until `locks` is closed."""
        job, account = self._job, self._job.confinement.account
        job.say(self._title)
        ours, theirs = socket.socketpair()
        with ours, self._index.variables(account) as of_the_index:
            with theirs, request_file(request) as file:
                try:
                    process = subprocess.Popen(
                        [sys.executable, "-uP", "-m", installer.__name__, str(theirs.fileno())],
                        env={**variables, **of_the_index},
                        pass_fds=[theirs.fileno()],
                        stdin=file,
                        stdout=subprocess.PIPE,
                        stderr=subprocess.STDOUT,
                        start_new_session=True,
                        **account.process_options(),
                    )
                except OSError as error:
                    problem = f"{account.describe(sys.executable)} cannot be run: {error.strerror}"
                    raise StepError(problem, "") from error
            with process:
                try:
                    cause = self._watch(process, ours, locks)
                finally:
                    with contextlib.suppress(ProcessLookupError, PermissionError):
                        os.killpg(process.pid, signal.SIGKILL)
                    process.wait()
                    job.pool.end_strays()
        self._show(self._held)
        answer = messages.Failed(cause) if cause else self._decoded_answer(process.returncode)
        if isinstance(answer, messages.Failed):
            log_end = "\n".join(self._tail.rstrip().splitlines()[-_TAIL_LINES:])
            raise StepError(storable(self._index.masked(answer.cause)), storable(log_end))
        return answer

    def _watch(
        self, process: subprocess.Popen[bytes], answers: socket.socket, locks: contextlib.ExitStack
    ) -> str | None:
        """Returns the limit that was broken, if any."""
        assert process.stdout
        job, settings, output = self._job, self._settings, process.stdout.fileno()
        memory_bytes = settings.memory_bytes or job.confinement.memory_limit_bytes
        memory = MemoryWatch(memory_bytes, job.confinement.account, spare=job.pool.root_pids())
        deadline, unfinished = time.monotonic() + settings.seconds, [output, answers.fileno()]
        while unfinished:
            has_ended = process.poll() is not None
            readable = select.select(unfinished, [], [], _POLL_SECONDS)[0]
            # If it was killed, what it started may still hold the pipe.
            if has_ended and not readable:
                break
            for descriptor in readable:
                if not (
                    self._read_output(output) if descriptor == output else self._read_answer(answers, locks)
                ):
                    unfinished.remove(descriptor)
            job.observer.check()
            if self._output_bytes + len(self._answer) > _MOST_OUTPUT_MEGABYTES * 10**6:
                return f"it printed more than {_MOST_OUTPUT_MEGABYTES} MB"
            if time.monotonic() > deadline:
                return f"it took more than {settings.seconds:,} s, which SYNCPOINT_BUILD_SECONDS sets"
            if memory.check():
                limit = f"{memory_bytes // 10**6:,} MB"
                return f"it took more than {limit} of memory, which SYNCPOINT_BUILD_MEMORY_MB sets"
        return None

    def _read_output(self, pipe: int) -> bool:
        data = os.read(pipe, 1 << 16)
        self._output_bytes += len(data)
        text, self._held = self._index.split(self._held + self._decoder.decode(data))
        self._show(text)
        return bool(data)

    def _show(self, text: str) -> None:
        if text:
            self._job.observer.output(self._heading + text)
            self._heading, self._tail = "", (self._tail + text)[-_TAIL_CHARACTERS:]
            if lines := self._tail.strip().splitlines():
                last = "".join(filter(str.isprintable, lines[-1].strip()[:_LONGEST_PROGRESS]))
                self._job.say(f"{self._title}: {last}")

    def _read_answer(self, answers: socket.socket, locks: contextlib.ExitStack) -> bool:
        data, descriptors, _, _ = socket.recv_fds(answers, 1 << 16, 1)
        for descriptor in descriptors:
            locks.callback(os.close, descriptor)
        self._answer += data
        return bool(data)

    def _decoded_answer(self, status: int) -> messages.Answer:
        try:
            answer: messages.Answer = codec.loads(messages.Answer, bytes(self._answer))
        except codec.DECODING_ERRORS:
            return messages.Failed(f"its process ended with status {status}, and gave no answer")
        return answer
