"""What the tests of `syncpoint.local` share."""

import contextlib
import ctypes
import gc
import logging
import os
import random
import subprocess
import sys
import threading
from pathlib import Path

import numpy
import torch

from syncpoint.measure.timers import clock
from tests.support.virtual_clock import VIRTUAL_CLOCK

_ROOT = Path(__file__).parents[2]


@contextlib.contextmanager
def virtual_sleep():
    """Yields the virtual clock's `sleep`, for this process."""
    real, scope = clock.nanoseconds, {}
    try:
        exec(VIRTUAL_CLOCK, scope)
        yield scope["sleep"]
    finally:
        clock.nanoseconds = real


def process_settings():
    handler = getattr(sys.modules.get("torch._dynamo"), "callback_handler", None)
    return {
        "python's generator": random.getstate(),
        "numpy's generator": str(numpy.random.get_state()[1].tolist()) + str(numpy.random.get_state()[2:]),
        "torch's generator": torch.get_rng_state().tolist(),
        "seed of a GPU that starts later": list(torch.cuda._lazy_seed_tracker.get_calls()),
        "collector": (list(gc.callbacks), gc.isenabled(), gc.get_threshold()),
        "hooks": (sys.gettrace(), sys.getprofile()),
        "log handlers": list(logging.getLogger("torch._inductor").handlers),
        "compiler callbacks": handler and (list(handler.start_callbacks), list(handler.end_callbacks)),
        "loader": torch.utils.data.DataLoader.__iter__,
        "cores": os.sched_getaffinity(0),
        "threads": (torch.get_num_threads(), threading.active_count()),
        "deterministic": torch.get_deterministic_debug_mode(),
        "variables": dict(os.environ),
        "folder": Path.cwd(),
        "path": list(sys.path),
        "streams": (sys.stdout, sys.stderr),
    }


def maps_large_blocks():
    """Says whether malloc still maps a large block of its own, which it stops doing once it is tuned."""

    class Counts(ctypes.Structure):
        _fields_ = [(f"field{number}", ctypes.c_size_t) for number in range(10)]

    counts = ctypes.CDLL(None).mallinfo2
    counts.restype = Counts
    # The fourth field counts the mapped blocks.
    before, block = counts().field3, bytearray(30 * 2**20)
    return counts().field3 > before and bool(block)


def run_python(*arguments, **options):
    """Runs a Python of its own, and returns what it printed."""
    environment = os.environ | {"PYTHONPATH": f"{os.environ.get('PYTHONPATH', '')}{os.pathsep}{_ROOT}"}
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, env=environment, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
