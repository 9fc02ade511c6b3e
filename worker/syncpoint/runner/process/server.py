"""Starts a fork server and talks to it. The other end is `syncpoint.measure.forkserver`."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import psutil

from syncpoint import measure, suite
from syncpoint.measure import scratch
from syncpoint.measure.timers import profiler_log
from syncpoint.protocol import codec
from syncpoint.protocol.device import Device
from syncpoint.protocol.messages import PROTOCOL_VERSION, Forked, Ready, ServerMessage, TorchBuild
from syncpoint.protocol.requests import FORK_SERVER, Preload
from syncpoint.runner import cuda_errors
from syncpoint.runner.accounts import Account
from syncpoint.runner.confinement import without_secrets
from syncpoint.runner.process.runtime import Runtime

_START_SECONDS = 300
_CLOSE_SECONDS = 10
# These describe the worker's own Python, and would mislead another.
_OWN_PYTHON = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV")
_UPGRADED = "Syncpoint was upgraded under this worker. Restart it."


class ForkServerError(Exception):
    """A fork server did not start, or does not respond as it should."""


class ForkServerKilledError(ForkServerError):
    def __init__(self) -> None:
        super().__init__("The parent of the measuring process was killed.")


class ForkServer:
    """The connection to one fork server, which runs one measuring process at a time."""

    torch: TorchBuild

    def __init__(self, connection: socket.socket, pid: int) -> None:
        self._socket, self._pid, self._unread, self._is_ready = connection, pid, b"", False

    def wait_until_ready(self, check: Callable[[], None], seconds: float = _START_SECONDS) -> None:
        """Calls `check` while it waits, which may raise to stop the wait."""
        deadline = time.monotonic() + seconds
        while not self._is_ready:
            check()
            if time.monotonic() > deadline:
                raise ForkServerError(f"Python did not import torch within {seconds:g} s.")
            if isinstance(message := self.receive(0.1), Ready):
                if message.ready != PROTOCOL_VERSION:
                    raise ForkServerError(_UPGRADED)
                self.torch, self._is_ready = message.torch, True

    def fork(self, request: bytes, descriptors: Sequence[int]) -> int:
        with contextlib.suppress(ConnectionError):
            socket.send_fds(self._socket, [request], descriptors)
        answer = self.receive(_START_SECONDS)
        # A benchmark can take over its fork server, and must not choose which process the worker signals.
        if isinstance(answer, Forked) and may_signal(answer.pid):
            return answer.pid
        raise ForkServerError("The measuring process did not start.")

    def fork_server(self, preload: Preload) -> "ForkServer":
        ours, theirs = socket.socketpair()
        with theirs, request_file(preload) as file:
            return ForkServer(ours, self.fork(FORK_SERVER, [theirs.fileno(), file]))

    def receive(self, wait_seconds: float) -> ServerMessage | None:
        while b"\n" not in self._unread:
            if not select.select([self._socket], [], [], wait_seconds)[0]:
                return None
            try:
                received = self._socket.recv(4096)
            except ConnectionError:
                received = b""
            if not received:
                raise self._exit_error()
            self._unread += received
        line, _, self._unread = self._unread.partition(b"\n")
        try:
            message: ServerMessage = codec.loads(ServerMessage, line)
        except codec.DECODING_ERRORS:
            raise ForkServerError(_UPGRADED) from None
        return message

    def close(self) -> None:
        """Has the server end its children and exit, and kills it if it does not."""
        # `receive` raises once the server has exited, which skips the kill.
        with self._socket, contextlib.suppress(ForkServerError, OSError):
            self._socket.shutdown(socket.SHUT_WR)
            # Until it is ready it has no children, and is not listening.
            while self.receive(_CLOSE_SECONDS if self._is_ready else 0):
                pass
            os.kill(self._pid, signal.SIGKILL)

    def _exit_error(self) -> ForkServerError:
        return ForkServerKilledError()


class RootServer(ForkServer):
    """A fork server that starts as a new Python process. All other servers are forked from one of these."""

    def __init__(self, device: Device, runtime: Runtime, python: Path | None, account: Account) -> None:
        """`python` is the worker's choice, which a tree's own interpreter adds to."""
        self._device, self._account = device, account
        self._python = str(runtime.interpreter.python if runtime.interpreter else python or sys.executable)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in close)
        ours, theirs = socket.socketpair()
        packages = [Path(package.__path__[0]) for package in (measure, suite)]
        folders = dict.fromkeys(package.parent for package in packages)
        with theirs:
            try:
                self.process = subprocess.Popen(
                    [self._python, "-u", packages[0] / "__main__.py", str(theirs.fileno()), *folders],
                    env=variables(device, runtime, python, account),
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=self._log,
                    stderr=self._log,
                    # Ctrl-C in the terminal must not reach it, so that it survives to end its children.
                    start_new_session=True,
                    **account.process_options(),
                )
            except OSError as error:
                ours.close()
                self._log.close()
                problem = f"{account.describe(self._python)} cannot be run: {error.strerror}"
                raise ForkServerError(f"{problem}. Name another with --python.") from error
        super().__init__(ours, self.process.pid)

    def wait_until_ready(self, check: Callable[[], None], seconds: float = _START_SECONDS) -> None:
        super().wait_until_ready(check, seconds)
        if problem := cuda_errors.unusable_build(self.torch, self._device):
            raise ForkServerError(problem)

    def close(self) -> None:
        super().close()
        self.process.kill()
        self.process.wait()
        self._log.close()

    def _exit_error(self) -> ForkServerError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            if self._is_ready or self.process.wait(1) in (-signal.SIGKILL, -signal.SIGTERM):
                return ForkServerKilledError()
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        cause = ([line for line in lines if "error" in line.lower()] or lines or ["it gave no reason"])[-1]
        if "No module named 'torch'" in cause:
            install = f"Install it with `{self._python} -m pip install torch`."
            return ForkServerError(f"{self._python} has no torch. {install}")
        return ForkServerError(f"{self._account.describe(self._python)} could not start with torch: {cause}")


def may_signal(pid: int) -> bool:
    """Returns whether the process descends from this one, or has exited or is hidden in /proc."""
    try:
        return pid > 0 and os.getpid() in (parent.pid for parent in psutil.Process(pid).parents())
    except psutil.Error:
        return True


@contextlib.contextmanager
def request_file(request: object) -> Iterator[int]:
    """Yields the descriptor of a temporary file that holds the request."""
    with tempfile.TemporaryFile() as file:
        # A path that is not UTF-8 holds surrogates.
        file.write(codec.dumps(request).encode(errors="surrogatepass"))
        file.seek(0)
        yield file.fileno()


def variables(device: Device, runtime: Runtime, python: Path | None, account: Account) -> dict[str, str]:
    """Returns the environment variables of a process that runs users' code."""
    inherited = account.environment(without_secrets(os.environ))
    if python:
        inherited = {name: value for name, value in inherited.items() if name not in _OWN_PYTHON}
    # Put tools such as ninja on the PATH, as activating the environment would. A system folder is not moved
    # to the front, since a chosen compiler or nvcc may come before it.
    if (programs := str(Path(python or sys.executable).parent)) not in os.defpath.split(os.pathsep):
        inherited["PATH"] = os.pathsep.join([programs, *os.get_exec_path()])
    if runtime.interpreter:
        inherited["PATH"] = os.pathsep.join(
            [*runtime.interpreter.program_folders, *os.get_exec_path(inherited)]
        )
    return {
        "PYTHONIOENCODING": "utf-8:backslashreplace",
        **inherited,
        "KINETO_LOG_LEVEL": profiler_log.WARNING_LEVEL,
        **runtime.env,
        scratch.PARENT_VARIABLE: tempfile.gettempdir(),
        "CUDA_VISIBLE_DEVICES": device.uuid or "",
    }
