"""Times set-ups and statements with nothing of Syncpoint. `seconds` runs this file as a program."""

import contextlib
import functools
import gc
import json
import multiprocessing
import re
import statistics
import subprocess
import sys
import time
import traceback

# The number of loops, and the least seconds of each.
PRECISE, QUICK = (5, 0.1), (1, 0.03)


def seconds(device, groups, effort=PRECISE, warm_up_together=False):
    """Returns the seconds a call of each (setup, stmt), or None if it failed. A group shares one process."""
    print(json.dumps([device, groups, effort, warm_up_together]), file=_server().stdin, flush=True)
    return json.loads(_server().stdout.readline())


@functools.cache
def _server():
    """Stays, since its imports take longer than most timings."""
    return subprocess.Popen(
        [sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def _warmed_up(device, setup, stmt):
    """Returns a function that times a loop of calls."""
    torch = sys.modules["torch"]
    torch.set_float32_matmul_precision("highest")
    for backend in ("flash", "mem_efficient", "cudnn"):
        getattr(torch.backends.cuda, f"enable_{backend}_sdp")(True)
    scope, code = {"torch": torch, "device": torch.device(device)}, compile(stmt, "stmt", "exec")
    exec(setup, scope)

    def loop(calls):
        start = time.perf_counter()
        for _ in range(calls):
            exec(code, scope)
        if device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls

    loop(4)
    return loop


def _time_group(device, group, effort, found, barrier, turn):
    loops, shortest = effort
    if len(group) > 1:
        # Or each collection below would take longer than a quick timing.
        gc.freeze()
    for index, program in enumerate(group):
        loop = None
        gc.collect()
        if index and device == "cuda":
            sys.modules["torch"].cuda.empty_cache()
        try:
            loop = _warmed_up(device, *program)
        except Exception:
            traceback.print_exc(limit=-1)
        barrier.wait()
        if loop:
            with turn:
                calls = max(3, round(shortest / loop(1)))
                found[index] = statistics.median(loop(calls) for _ in range(loops))
            print(f"{index + 1} of {len(group)}: {found[index] * 1000:.4g} ms", flush=True)


def _answer(device, groups, effort, together):
    # Once, before the forks.
    imports = re.findall(r"(?m)^(?:import|from) .*", "\n".join(group[0][0] for group in groups))
    for line in ["import torch._dynamo", *imports]:
        with contextlib.suppress(ImportError):
            exec(line, {})
    context = multiprocessing.get_context("fork")
    barrier, turn = context.Barrier(len(groups) if together else 1), context.Lock()
    found, processes = [context.Array("d", len(group)) for group in groups], []
    for group, times in zip(groups, found, strict=True):
        processes.append(
            context.Process(target=_time_group, args=(device, group, effort, times, barrier, turn))
        )
        processes[-1].start()
        if not together:
            processes[-1].join()
    for process in processes:
        process.join()
    return [[one or None for one in times] for times in found]


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr
    for request in sys.stdin:
        print(json.dumps(_answer(*json.loads(request))), file=answers, flush=True)
