"""Imports torch once, never touches CUDA, and forks a fresh measuring process on request.

Importing torch takes seconds; a fork has its CUDA context in a fraction of one. Over the socket,
each request is one byte with the new process's descriptors, and each answer one line of JSON.
When the socket closes, even because the worker was killed, everything started from here ends.
"""

import contextlib
import gc
import json
import os
import select
import signal
import socket
from collections.abc import Sequence

import torch

from syncpoint.measure import PROTOCOL_VERSION, descendants, process

_DESCRIPTORS_PER_REQUEST = 4


def serve(worker: socket.socket) -> None:
    worker.set_inheritable(False)
    descendants.adopt_orphans()
    # Otherwise a fork's first garbage collection copies every page of torch's objects.
    gc.freeze()
    with contextlib.suppress(ConnectionError):
        _answer(worker, ready=PROTOCOL_VERSION, cuda_build=torch.version.cuda is not None)
        while True:
            request, descriptors, _, _ = socket.recv_fds(worker, 1, _DESCRIPTORS_PER_REQUEST)
            if not request:
                break
            _run(worker, descriptors)
    # Unloading torch takes a second, and there is nothing to save.
    os._exit(0)


def _answer(worker: socket.socket, **message: int) -> None:
    worker.sendall(json.dumps(message).encode() + b"\n")


def _run(worker: socket.socket, descriptors: Sequence[int]) -> None:
    pid = os.fork()
    if pid == 0:
        worker.close()
        process.main(*descriptors)
    for descriptor in descriptors:
        os.close(descriptor)
    try:
        _answer(worker, pid=pid)
        status = _wait(pid, worker)
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
        descendants.end_children()
    _answer(worker, exit=status)


def _wait(pid: int, worker: socket.socket) -> int:
    while True:
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
        # The worker sends nothing while a process runs, so a readable socket is a closed one.
        if select.select([worker], [], [], 0.02)[0]:
            raise ConnectionResetError
