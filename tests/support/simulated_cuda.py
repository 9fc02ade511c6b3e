"""A stand-in for CUDA with one stream, so that a machine with no GPU can run the GPU's timers and passes.

It checks how they are wired together, and says nothing about a real card. Code under test launches its
"kernels" by name, with `launch`, `upload` and `read_back`. Run as a module, it is a measuring process, so it
imports none of the service.
"""

import contextlib
import functools
import itertools
import os
import sys
import time
from types import SimpleNamespace

import torch

from syncpoint.measure import process
from syncpoint.measure.timers import gpu_call, kernel_trace
from syncpoint.measure.timers.trace_reading import MARKER_NAME, Record
from syncpoint.protocol import requests

# The host waits for room once it is this far ahead.
_MOST_QUEUED_NANOSECONDS = 500_000_000

_now, _numbers = time.perf_counter_ns, itertools.count(1)
_gpu = SimpleNamespace(free_at=0, lane=7, records=[])


def _as_one_line(function):
    """A real CUDA call has no lines of Python within it."""

    def untraced(*args, **kwargs):
        tracer = sys.gettrace()
        sys.settrace(None)
        function(*args, **kwargs)
        sys.settrace(tracer)

    return untraced


@_as_one_line
def launch(kernel, seconds, call="cudaLaunchKernel"):
    start, number = _now(), next(_numbers)
    _wait_until(_gpu.free_at - _MOST_QUEUED_NANOSECONDS)
    begins = max(_now(), _gpu.free_at)
    _gpu.free_at = begins + round(seconds * 1e9)
    _gpu.records.append(Record(number, kernel, True, begins, _gpu.free_at, _gpu.lane))
    _gpu.records.append(Record(number, call, False, start, _now(), 1))


def upload(seconds):
    launch("Memcpy HtoD (Pinned -> Device)", seconds, "cudaMemcpyAsync")


def read_back():
    synchronize(call="cudaStreamSynchronize")


@_as_one_line
def synchronize(call="cudaDeviceSynchronize"):
    start = _now()
    _wait_until(_gpu.free_at)
    _gpu.records.append(Record(next(_numbers), call, False, start, _now(), 1))


def _wait_until(moment):
    if moment > _now():
        time.sleep(max(0, moment - _now()) / 1e9)


class _Event:
    def __init__(self, **_):
        self.at = 0

    def record(self, stream=None):
        self.at = max(_now(), _gpu.free_at)

    def query(self):
        return self.at <= _now()

    def synchronize(self):
        _wait_until(self.at)

    def elapsed_time(self, later):
        assert self.query(), "CUDA raises for an event that has not fired"
        assert later.query(), "CUDA raises for an event that has not fired"
        return (later.at - self.at) / 1e6


@contextlib.contextmanager
def _on_stream(_):
    _gpu.lane = 9
    yield
    _gpu.lane = 7


def _session(**options):
    _gpu.records.clear()
    return torch.autograd.profiler.profile(use_kineto=True)


def _install():
    vars(torch.cuda).update(
        synchronize=synchronize,
        _sleep=lambda cycles: launch(MARKER_NAME, cycles / 1e9),
        Event=_Event,
        Stream=lambda **_: None,
        stream=_on_stream,
        current_stream=lambda: SimpleNamespace(query=lambda: _gpu.free_at <= _now()),
        is_current_stream_capturing=lambda: False,
        get_allocator_backend=lambda: "simulated",
        reset_peak_memory_stats=lambda: None,
        max_memory_allocated=lambda: 2**20,
        memory_stats_as_nested_dict=lambda: {
            "allocated_bytes": {"all": {"current": 0}},
            "num_alloc_retries": 0,
        },
    )
    vars(torch._C).update(_cuda_isCurrentStreamCapturing=lambda: False, _cuda_getCurrentRawStream=lambda _: 0)
    torch.accelerator.synchronize = synchronize
    gpu_call.ReferenceKernel.__init__ = lambda self: setattr(self, "address", 0)
    gpu_call.ReferenceKernel.__call__ = staticmethod(functools.partial(launch, "reference", 1e-6))
    kernel_trace.profile, kernel_trace.read_records = _session, lambda *_: list(_gpu.records)


if __name__ == "__main__":
    _install()
    sys.modules["gpu"] = sys.modules["__main__"]
    commands, _ = os.pipe()
    process.main(requests.ChildFiles(0, commands, int(sys.argv[1]), os.dup(1), os.dup(2)))
