"""Private Postgres and Redis servers on free ports."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.service import wait_for


def require(name, package, *folders):
    """The program's path. Without it a test is skipped, except in CI, where that would hide a gap."""
    if found := shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"]])):
        return found
    message = f"{name} is missing. On Debian: apt-get install {package}"
    if os.environ.get("SYNCPOINT_TESTS_REQUIRE_ALL"):
        pytest.fail(message)
    pytest.skip(message)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def accepts(port):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


class Redis:
    """It keeps nothing, so a restart loses every message."""

    def __init__(self, port=None):
        self.port = port or free_port()
        self.url = f"redis://127.0.0.1:{self.port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        options = ["--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(
            [require("redis-server", "redis-server"), *options], stdout=subprocess.DEVNULL
        )
        wait_for(lambda: accepts(self.port), "Redis")

    def kill(self):
        self.process.kill()
        self.process.wait()


class Postgres:
    def __init__(self, durable=False, parent=None):
        folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"))[::-1]
        self._initdb = Path(require("initdb", "postgresql", *folders))
        # Postgres refuses to run as root.
        self._user = "nobody" if os.geteuid() == 0 else None
        self._durable, self._parent, self.port = durable, parent, free_port()
        self.url = f"postgresql://syncpoint@127.0.0.1:{self.port}"

    def __enter__(self):
        self._folder = tempfile.mkdtemp(prefix="syncpoint-postgres-", dir=self._parent)
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run(
            "initdb", "--username=syncpoint", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.stop("immediate")
        shutil.rmtree(self._folder)

    def start(self):
        # A zone far from UTC, so that a time which loses its own is noticed.
        options = (
            f"-h 127.0.0.1 -p {self.port} -k {self._folder} -c fsync={self._durable} -c timezone=Asia/Tokyo"
        )
        self._run("pg_ctl", "start", "--wait", "--log=log", "-o", options)

    def stop(self, mode):
        """`immediate` is a crash, from which it must recover."""
        self._run("pg_ctl", "stop", f"--mode={mode}", check=False)

    def is_ready(self):
        command = [self._initdb.with_name("pg_isready"), "--quiet", "--host=127.0.0.1", f"--port={self.port}"]
        return subprocess.run(command).returncode == 0

    def _run(self, program, *arguments, check=True):
        command = [self._initdb.with_name(program), "-D", "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=check, stdout=subprocess.DEVNULL)


@contextlib.contextmanager
def redis(port=None):
    with Redis(port) as server:
        yield server.url


@contextlib.contextmanager
def postgres(durable=False):
    with Postgres(durable) as server:
        yield server.url


@contextlib.contextmanager
def small_volume(megabytes):
    """A file system of the test's own, or None where this user may not mount one."""
    with tempfile.TemporaryDirectory(prefix="syncpoint-volume-") as folder:
        mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m,mode=1777", "tmpfs", folder]
        if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
            yield None
            return
        try:
            yield Path(folder)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)
