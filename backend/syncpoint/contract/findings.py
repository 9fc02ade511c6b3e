"""Lists every kind of finding. Each has a detector, in the module of its name in `diagnose.findings`."""

from enum import IntEnum
from typing import NamedTuple

# A saving of this share of a call is named in the summary, and comes before any warning about the code.
LARGE_SAVING = 0.1


class Rank(IntEnum):
    """Orders a result's findings. Within a rank, they go by what a fix could save."""

    INTERFERENCE = 0
    # The calls repeat their set-up, skip their work, or never reach a steady state.
    INVALID_FIGURES = 1
    # Any finding of a later rank moves up to this one if its saving is large.
    LARGE_SAVING = 2
    MISLEADING_CODE = 3
    SLOWDOWN = 4
    HARDWARE = 5


class FindingKind(NamedTuple):
    title: str
    rank: Rank
    # Whether circumstances, rather than the code, may have moved the figures. A history flags such points.
    casts_doubt: bool = False


# Detectors run in this order, and each sees the findings before it. So the general ones come last.
KINDS = {
    "throttled": FindingKind("Throttled", Rank.HARDWARE, casts_doubt=True),
    "shared_gpu": FindingKind("Shared GPU", Rank.INTERFERENCE, casts_doubt=True),
    "recompile": FindingKind("Recompilation", Rank.INVALID_FIGURES),
    "autotune": FindingKind("Autotuning", Rank.INVALID_FIGURES),
    "cached_result": FindingKind("Only the first call does the work", Rank.INVALID_FIGURES),
    "impossible_rate": FindingKind("Faster than the hardware", Rank.INVALID_FIGURES),
    "memory_growth": FindingKind("Memory growth", Rank.INVALID_FIGURES),
    "non_finite": FindingKind("Values turn non-finite", Rank.MISLEADING_CODE),
    "zero_inputs": FindingKind("Inputs are all zero", Rank.MISLEADING_CODE),
    "warm_l2": FindingKind("Depends on a warm L2 cache", Rank.MISLEADING_CODE),
    "gc_pauses": FindingKind("Garbage collection pauses", Rank.MISLEADING_CODE),
    "side_stream": FindingKind("A stream is never joined", Rank.MISLEADING_CODE),
    "unsynced_timer": FindingKind("Unsynchronized timer", Rank.MISLEADING_CODE),
    "anomaly_detection": FindingKind("Anomaly detection is on", Rank.SLOWDOWN),
    "allocator_retries": FindingKind("Allocator retries", Rank.SLOWDOWN),
    "cuda_graph_skipped": FindingKind("CUDA graphs were skipped", Rank.SLOWDOWN),
    "graph_break": FindingKind("Graph breaks", Rank.SLOWDOWN),
    "input_bound": FindingKind("Waiting for data", Rank.SLOWDOWN),
    "cpu_work": FindingKind("Tensor work on the CPU", Rank.SLOWDOWN),
    "unfused_attention": FindingKind("Unfused attention", Rank.SLOWDOWN),
    "unfused_optimizer": FindingKind("Unfused optimizer", Rank.SLOWDOWN),
    "no_tensor_cores": FindingKind("Float32 without tensor cores", Rank.SLOWDOWN),
    "float64": FindingKind("Promotion to float64", Rank.SLOWDOWN),
    "unaligned": FindingKind("Unaligned size", Rank.SLOWDOWN),
    "layout": FindingKind("Layout conversions", Rank.SLOWDOWN),
    "stall": FindingKind("Stall", Rank.SLOWDOWN),
    "host_work": FindingKind("Slow Python", Rank.SLOWDOWN),
    "launch_bound": FindingKind("Launch-bound", Rank.SLOWDOWN),
    "data_movement": FindingKind("Copying data", Rank.SLOWDOWN),
    "slow_operator": FindingKind("Operator far below the peak", Rank.SLOWDOWN),
}


def title_of(kind: str) -> str:
    """Also names a kind that this version does not know, as in a newer server's result."""
    return KINDS[kind].title if kind in KINDS else kind.replace("_", " ").capitalize()
