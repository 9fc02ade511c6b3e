"""One side of one round of a comparison. It sets up, and then does nothing until it is told to."""

import os
import statistics
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from syncpoint.measure import building, outputs, warmup
from syncpoint.measure.host_clocks import HostClocks
from syncpoint.measure.l2 import L2Flush
from syncpoint.measure.memory import peak_memory
from syncpoint.measure.reporter import Reporter
from syncpoint.measure.rig import LONGEST_REST_SECONDS, Rig, rest_after
from syncpoint.measure.tracing import Tracer

# Short, since a host changes speed within tens of milliseconds.
_TURN_SECONDS = 0.008
_WATCHED_ROUNDS = 2
# Of the calling thread's own processor time.
_OTHER_THREADS_SHARE = 0.1
# In /proc/PID/stat, counting from the field after the command's name.
_CORE_FIELD = 36


def run(request: dict[str, Any], reporter: Reporter, commands: Iterable[dict[str, Any]]) -> None:
    contestant = _Contestant(request, reporter)
    reporter.answer()
    actions = {"warm_up": contestant.warm_up, "turn": contestant.turn, "trace": contestant.trace}
    for command in commands:
        action: Any = actions[command.pop("action")]
        reporter.answer(**action(**command))


class _Contestant:
    def __init__(self, request: dict[str, Any], reporter: Reporter) -> None:
        device = building.start_device(request)
        self._workload = building.build(request, device, reporter)
        self._reporter, self._seed, self._on_gpu = reporter, request["seed"], device.type == "cuda"
        self._flush = L2Flush() if self._on_gpu and request["l2"] == "cold" else None
        self._clocks = HostClocks.on(device, self._workload.call, self._flush)
        self._cores = os.sched_getaffinity(0)
        self._call_seconds = 0.0

    def warm_up(self, outputs_file: str | None) -> dict[str, Any]:
        if outputs_file:
            # One set-up may have drawn more random numbers than the other.
            building.seed(self._seed)
            outputs.save(self._workload.outputs(), Path(outputs_file))
        self._reporter.observe(first_call=self._clocks.once()[0])
        self._call_seconds = warmup.warm_up(self._clocks.wall_round, time.perf_counter).call_seconds
        if self._on_gpu:
            torch.cuda.reset_peak_memory_stats()
        own, everyone = time.thread_time(), _processor_seconds()
        for _ in range(_WATCHED_ROUNDS):
            self._clocks.round()
        own, everyone = time.thread_time() - own, _processor_seconds() - everyone
        return {
            "call_seconds": self._call_seconds,
            "memory": peak_memory(self._flush) if self._on_gpu else None,
            "has_other_threads": everyone - own > own * _OTHER_THREADS_SHARE,
            "core": int(Path("/proc/thread-self/stat").read_text().rpartition(")")[2].split()[_CORE_FIELD]),
        }

    def turn(self, core: int, pinned: bool, skip_first: bool) -> dict[str, float]:
        """Cores differ in speed from moment to moment, so both sides run on the same one."""
        if core in self._cores:
            os.sched_setaffinity(0, {core})
            # New threads would inherit the one core. Released, this thread still tends to stay there.
            if not pinned:
                os.sched_setaffinity(0, self._cores)
        if skip_first:
            self._clocks.once()
        end, calls = time.perf_counter() + _TURN_SECONDS, [self._clocks.once()]
        while time.perf_counter() < end:
            calls.append(self._clocks.once())
        wall, host = map(statistics.median, zip(*calls, strict=True))
        return {"wall": wall, "host": host}

    def trace(self, budget_seconds: float) -> dict[str, Any]:
        rig = Rig(self._workload.call, self._flush, rest_after(self._call_seconds))
        rig.spin(LONGEST_REST_SECONDS)
        torch.cuda.synchronize()
        return Tracer(rig).measure(self._call_seconds, budget_seconds)


def _processor_seconds() -> float:
    ended = os.times()
    return time.process_time() + ended.children_user + ended.children_system
