"""The other timers, and the reference trace. None of this uses Syncpoint's code.

python -m benchmarks.peers {timers,trace,nvbench} OUTPUT.json writes {workload: {timer: microseconds}}.
"""

import json
import statistics
import sys
import tempfile
import time
import types
from pathlib import Path

import torch

from benchmarks.workloads import WORKLOADS

TRACED_CALLS = 50
NVBENCH_SECONDS = 1


def build(name):
    setup, stmt = WORKLOADS[name]
    torch.manual_seed(0)
    scope = {"torch": torch, "device": torch.device("cuda")}
    exec(setup, scope)
    call = types.FunctionType(compile(stmt, name, "exec"), scope)
    for _ in range(10):
        call()
    rest()
    return call


def rest():
    """So that no timer starts on a GPU that the one before it has throttled."""
    torch.cuda.synchronize()
    time.sleep(0.2)


def event_pair(call):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    times = []
    for _ in range(100):
        torch.cuda.synchronize()
        start.record()
        call()
        end.record()
        torch.cuda.synchronize()
        times.append(start.elapsed_time(end) * 1e3)
    return statistics.median(times)


def timers():
    from torch.utils.benchmark import Timer
    from triton.testing import do_bench, do_bench_cudagraph

    peers = {
        "event pair": event_pair,
        "torch.utils.benchmark": lambda call: (
            Timer("call()", globals={"call": call}).blocked_autorange().median * 1e6
        ),
        "do_bench": lambda call: do_bench(call, return_mode="median") * 1e3,
        "do_bench_cudagraph": lambda call: do_bench_cudagraph(call, return_mode="median") * 1e3,
    }
    found = {}
    for name in WORKLOADS:
        call, found[name] = build(name), {}
        for peer, measure in peers.items():
            found[name][peer] = measure(call)
            rest()
    return found


class HeldCalls:
    """Calls that are queued behind a spin kernel, so that the GPU never waits for the host."""

    def __init__(self, call):
        self._call = call
        started = time.perf_counter()
        call()
        torch.cuda.synchronize()
        # Four times a call at 2 GHz: it outlasts the profiler's slower launches, and rests the GPU.
        self._spin_cycles = int((4 * (time.perf_counter() - started) + 3e-4) * 2e9)

    def between_events(self):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        times = []
        for _ in range(TRACED_CALLS):
            torch.cuda._sleep(self._spin_cycles)
            start.record()
            self._call()
            end.record()
            torch.cuda.synchronize()
            times.append(start.elapsed_time(end) * 1e3)
        return statistics.median(times)

    def traced_span(self, flush):
        """From the first operation's start to the last one's end."""
        with profiler() as session:
            for _ in range(TRACED_CALLS):
                flush()
                torch.cuda._sleep(self._spin_cycles)
                self._call()
                torch.cuda._sleep(0)
                torch.cuda.synchronize()
        with tempfile.NamedTemporaryFile(suffix=".json") as file:
            session.export_chrome_trace(file.name)
            events = json.loads(Path(file.name).read_text())["traceEvents"]
        work = [event for event in events if event.get("cat") in ("kernel", "gpu_memset", "gpu_memcpy")]
        work.sort(key=lambda event: event["ts"])
        spins = [index for index, event in enumerate(work) if "spin_kernel" in event["name"]]
        calls = [work[first + 1 : last] for first, last in zip(spins[::2], spins[1::2], strict=True)]
        assert len(calls) == TRACED_CALLS
        return statistics.median(max(op["ts"] - ops[0]["ts"] + op["dur"] for op in ops) for ops in calls)


def profiler():
    return torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])


def trace():
    cache = torch.empty(64 << 20, dtype=torch.int32, device="cuda")
    held = {name: HeldCalls(build(name)) for name in WORKLOADS}
    untraced = {name: calls.between_events() for name, calls in held.items()}
    found = {}
    for name, calls in held.items():
        # The same events with the profiler on show how much the trace itself slows the work.
        with profiler():
            added = calls.between_events() - untraced[name]
        found[name] = {
            "trace": calls.traced_span(lambda: None),
            "cold trace": calls.traced_span(cache.zero_),
            "added by tracing": added,
        }
    return found


def nvbench():
    import cuda.bench as bench

    names = list(WORKLOADS)

    def workload(state):
        with torch.cuda.stream(torch.cuda.ExternalStream(state.get_stream().addressof())):
            call = build(names[state.get_int64("index")])
            state.exec(lambda launch: call(), batched=False)

    bench.register(workload).add_int64_axis("index", range(len(names))).set_timeout(NVBENCH_SECONDS)
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        bench.run_all_benchmarks(["nvbench", "--json", file.name])
        states = json.loads(Path(file.name).read_text())["benchmarks"][0]["states"]
    found = {}
    for name, state in zip(names, states, strict=True):
        summaries = {summary["tag"]: summary for summary in state["summaries"] or ()}
        if summary := summaries.get("nv/cold/time/gpu/median") or summaries.get("nv/cold/time/gpu/mean"):
            found[name] = {"nvbench": float(summary["data"][0]["value"]) * 1e6}
    return found


if __name__ == "__main__":
    kind, output = sys.argv[1:]
    Path(output).write_text(json.dumps({"timers": timers, "trace": trace, "nvbench": nvbench}[kind]()))
