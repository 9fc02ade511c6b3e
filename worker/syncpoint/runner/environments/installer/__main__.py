"""Reads one request from standard input, and answers on the socket whose descriptor is the argument."""

import contextlib
import os
import resource
import socket
import sys
import threading
from pathlib import Path
from typing import assert_never

from syncpoint.measure import descendants
from syncpoint.protocol import codec
from syncpoint.runner.environments import messages
from syncpoint.runner.environments.installer import InstallerError, building, installing, packages


def main(worker: socket.socket) -> None:
    request: messages.Request = codec.loads(messages.Request, sys.stdin.buffer.read())
    descendants.adopt_orphans()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # If the host runs out of memory, the kernel should pick a compiler, not the service.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    threading.Thread(target=_end_with, args=(worker,), daemon=True).start()
    try:
        answer, locks = _run(request)
    except (InstallerError, OSError) as error:
        answer, locks = messages.Failed(str(error)), []
    descendants.end_children()
    # A lock stays taken for as long as the worker keeps its descriptor.
    socket.send_fds(worker, [b" "], locks)
    worker.sendall(codec.dumps(answer).encode(errors="surrogatepass"))


def _run(request: messages.Request) -> tuple[messages.Answer, list[int]]:
    match request:
        case messages.ListPackages():
            return messages.Prepared(None, packages.Python.ask(request.python).versions()), []
        case messages.Install():
            prepared, lock = installing.install(request)
            return prepared, [lock]
        case messages.Build():
            return building.build(request), []
        case _:
            assert_never(request)


def _end_with(worker: socket.socket) -> None:
    """The worker sends nothing, so this returns from `recv` only if it was killed."""
    with contextlib.suppress(OSError):
        worker.recv(1)
    descendants.end_children()
    os._exit(1)


main(socket.socket(fileno=int(sys.argv[1])))
