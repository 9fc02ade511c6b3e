"""Repeats a side's first call with a variation, to learn how much its outputs differ from themselves."""

import dataclasses
from pathlib import Path

import torch

from syncpoint.measure.outputs import reachable, rounding
from syncpoint.measure.outputs.capture import capture
from syncpoint.measure.outputs.closeness import EPSILONS
from syncpoint.measure.outputs.saved import SavedCall
from syncpoint.measure.reporter import Reporter
from syncpoint.measure.workloads import builder
from syncpoint.measure.workloads.base import Workload
from syncpoint.protocol.requests import Rerun


def run(task: Rerun, reporter: Reporter) -> None:
    benchmark, variation = task.benchmark, task.variation
    reseeded = dataclasses.replace(benchmark, seed=(benchmark.seed + 1) % 2**32)
    device = builder.start_device(benchmark)
    if variation.fills_empty_tensors:
        # Deterministic mode fills them. use_deterministic_algorithms() would import the compiler too.
        torch.set_deterministic_debug_mode("warn")
    seed = reseeded.seed if variation.reseeds_call else benchmark.seed
    built = reseeded if variation.reseeds_setup else benchmark
    builder.run_with(built, device, reporter, lambda workload: _save_call(task, workload, seed, device))


def _save_call(task: Rerun, workload: Workload, seed: int, device: torch.device) -> None:
    variation = task.variation
    if variation.nudge:
        found = reachable.search(workload.observable.variables(), workload.is_users).by_path.values()
        rounding.nudge([one.value for one in found], EPSILONS[variation.nudge], variation.nudge_seed)
    call = (
        _capture_with_arithmetic(workload, seed, device)
        if variation.watches_arithmetic
        else capture(workload, seed)
    )
    call.save(Path(task.outputs_file))


def _capture_with_arithmetic(workload: Workload, seed: int, device: torch.device) -> SavedCall:
    """Under autocast or TF32, float32 outputs are only as precise as the operators that made them."""
    profiler = torch.autograd.profiler.profile(record_shapes=True)

    def evaluate() -> object:
        with profiler:
            return workload.observable.evaluate()

    call = capture(workload, seed, evaluate)
    used = (precision for _, precision in rounding.precisions(profiler, device))
    return dataclasses.replace(call, arithmetic=rounding.coarsest(used))
