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


@contextlib.contextmanager
def redis(port=None):
    port = port or free_port()
    command = [
        require("redis-server", "redis-server"),
        "--bind",
        "127.0.0.1",
        "--port",
        str(port),
        "--save",
        "",
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: accepts(port), "Redis")
            yield f"redis://127.0.0.1:{port}"
        finally:
            server.kill()


@contextlib.contextmanager
def postgres(durable=False):
    initdb = Path(require("initdb", "postgresql", *sorted(Path("/usr/lib/postgresql").glob("*/bin"))[::-1]))
    # Postgres refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="syncpoint-postgres-") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [initdb.with_name(program), "-D", "data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=syncpoint", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        # A zone far from UTC, so that a time which loses its own is noticed.
        options = f"-h 127.0.0.1 -p {port} -k {folder} -c fsync={durable} -c timezone=Asia/Tokyo"
        run("pg_ctl", "start", "--wait", "--log=log", "-o", options)
        try:
            yield f"postgresql://syncpoint@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")
