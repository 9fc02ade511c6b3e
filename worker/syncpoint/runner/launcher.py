"""The worker's end of `syncpoint.measure.forkserver`."""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence

from syncpoint.measure import PROTOCOL_VERSION
from syncpoint.runner.devices import Device

_START_SECONDS = 300
_CLOSE_SECONDS = 10
_SECRET_PREFIXES = ("SYNCPOINT_", "CELERY_", "PG", "POSTGRES_", "REDIS", "DATABASE_URL")


class LauncherError(Exception):
    """The fork server did not start, or is gone."""


class Launcher:
    def __init__(self, device: Device, env: Mapping[str, str]) -> None:
        self._device = device
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in close)
        self._socket, theirs = socket.socketpair()
        self._unread = b""
        self._ready = False
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "syncpoint.measure", str(theirs.fileno())],
                env=_environment(device, env),
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                # Out of the terminal's reach, so that on Ctrl-C it lives to end its children.
                start_new_session=True,
            )

    def wait_until_ready(self, check: Callable[[], None]) -> None:
        """`check` is called while waiting, and may raise."""
        deadline = time.monotonic() + _START_SECONDS
        while not self._ready:
            check()
            if time.monotonic() > deadline:
                raise LauncherError(f"Python did not import torch within {_START_SECONDS} s.")
            if greeting := self.answer(0.1):
                if greeting["ready"] != PROTOCOL_VERSION:
                    raise LauncherError("Syncpoint was upgraded under this worker. Restart it.")
                if self._device.type == "cuda" and not greeting["cuda_build"]:
                    raise LauncherError(
                        "This build of torch has no CUDA. Install one that has, or pass --cpu."
                    )
                self._ready = True

    def fork(self, descriptors: Sequence[int]) -> int:
        with contextlib.suppress(ConnectionError):
            socket.send_fds(self._socket, [b"f"], descriptors)
        if answer := self.answer(_START_SECONDS):
            return answer["pid"]
        raise LauncherError("The measuring process did not start.")

    def answer(self, wait_seconds: float) -> dict[str, int] | None:
        while b"\n" not in self._unread:
            if not select.select([self._socket], [], [], wait_seconds)[0]:
                return None
            try:
                received = self._socket.recv(4096)
            except ConnectionError:
                received = b""
            if not received:
                raise LauncherError(self._last_words())
            self._unread += received
        line, _, self._unread = self._unread.partition(b"\n")
        return dict(json.loads(line))

    def close(self) -> None:
        self._socket.close()
        try:
            # Once ready it has children to end. Before that it is not listening.
            self.process.wait(_CLOSE_SECONDS if self._ready else 0)
        except subprocess.TimeoutExpired:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        self._log.close()

    def _last_words(self) -> str:
        if self._ready:
            return "The parent of the measuring process was killed."
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        causes = [line for line in lines if "error" in line.lower()] or lines or ["it gave no reason"]
        return f"Python could not start with torch: {causes[-1]}"


def _environment(device: Device, env: Mapping[str, str]) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(_SECRET_PREFIXES)}
    return {
        # The profiler would otherwise log each session into the benchmark's output.
        "KINETO_LOG_LEVEL": "6",
        "PYTHONIOENCODING": "utf-8:backslashreplace",
        **inherited,
        **env,
        "CUDA_VISIBLE_DEVICES": device.uuid or "",
    }
