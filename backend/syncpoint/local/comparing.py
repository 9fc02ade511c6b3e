"""Compares two live callables."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from syncpoint.compare.judgement import Judgement
from syncpoint.contract.benchmark import BenchmarkSpec
from syncpoint.contract.comparison import OutputCheck
from syncpoint.contract.gate import Thresholds
from syncpoint.contract.metrics import OFF
from syncpoint.contract.result import Result
from syncpoint.local import arguments, session
from syncpoint.local.page_faults import FaultTally, WithPageFaults
from syncpoint.local.results import LocalComparison
from syncpoint.measure.live import measurement, outputs
from syncpoint.measure.live.errors import CallersErrors
from syncpoint.measure.reporter import Reporter
from syncpoint.measure.tasks.interleave import ComparisonSide
from syncpoint.measure.workloads.base import Workload
from syncpoint.protocol.messages import Timed
from syncpoint.protocol.requests import TimeCalls, WarmUp
from syncpoint.report.environment import fact_change
from syncpoint.runner import interleaved_runs

# Runs are added until their error is small beside the noise between processes, or these seconds are spent.
_SMALL_ERROR, _BUDGET_SECONDS = 0.004, 6

_ONE_PROCESS = (
    "One process's luck, such as where each side's tensors lie in memory, is not averaged out here. "
    "To confirm a close verdict, run it as a job, which repeats it in fresh processes."
)
_SHARED_MEMORY = "memory counts both sides' tensors and all your others, so its ratio understates a change."
_AUTOTUNED = "cuDNN's autotuner is on, and may choose other kernels in another process."
_ONE_ON_GPU = "Only one side uses the GPU, so by default wall alone decides."
_LEAKED = (
    "A call changed a setting of the whole process ({}), which then applied to both sides. "
    "Have that call put it back."
)


def compare(
    new: Callable[[], object],
    baseline: Callable[[], object],
    *,
    name: str | None = None,
    device: object = None,
    thresholds: Mapping[str, str | bool] | None = None,
    allow_stalls: Sequence[str] = (),
    check_outputs: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    budget: float | None = None,
    compare_budget: float | None = None,
    diagnose: bool = True,
    l2: Literal["warm", "cold"] = "warm",
    flops: float | None = None,
    bytes: float | None = None,
    items: float | None = None,
) -> LocalComparison:
    """Says whether `new` is slower or faster than `baseline`, and whether their outputs agree.

    Args:
        new, baseline: Each takes no arguments, as in `lambda: model(x)`.
        thresholds: The least change that counts, by metric, as in `{"wall": "10%", "memory": "off"}`.
        allow_stalls: Patterns of new stalls that do not count.
        check_outputs: False leaves the outputs unchecked.
        rtol, atol: How far the outputs may differ. By default, as far as suits their dtype.
        compare_budget: Seconds after which no further interleaved runs are started. By default, 6.

    The other arguments are those of `measure`, and apply to both sides.
    """
    sides = (arguments.workload_of(baseline, "baseline"), arguments.workload_of(new, "new"))
    spec = arguments.spec_of(
        new,
        name,
        thresholds=thresholds,
        allow_stalls=allow_stalls,
        check_outputs=check_outputs,
        rtol=rtol,
        atol=atol,
        budget=budget,
        compare_budget=compare_budget,
        diagnose=diagnose,
        l2=l2,
        flops=flops,
        bytes=bytes,
        items=items,
    )
    with CallersErrors(*sides):
        return _compare(sides, spec, arguments.name_of(baseline), device)


def _compare(
    workloads: tuple[Workload, Workload], spec: BenchmarkSpec, baseline_name: str, device: object
) -> LocalComparison:
    settings = measurement.settings()
    with session.opened(workloads, spec, device) as opened:
        # First, while the two have been called equally often.
        checked = _check_outputs(workloads, spec)
        faults = (FaultTally(), FaultTally())
        runs = _interleave(opened, workloads, faults)
        leaked = [
            fact_change(name, str(settings[name]), str(now))
            for name, now in measurement.settings().items()
            if now != settings[name]
        ]
        names = (baseline_name, spec.name)
        timed = [session.Side(opened, workloads[side], side, names[side]) for side in (0, 1)]
        old, new = (side.finish() for side in timed)
    measured = WithPageFaults(old, new, faults[0].share, faults[1].share)
    measured.add_interleaved(*runs)
    thresholds, warnings = spec.thresholds, [_LEAKED.format("; ".join(leaked))] if leaked else []
    if _launches(old) != _launches(new) and None not in (_launches(old), _launches(new)):
        thresholds = thresholds.over(Thresholds.model_validate({"busy": OFF, "memory": OFF, "stalls": False}))
        warnings.append(_ONE_ON_GPU)
    comparison = Judgement(measured, thresholds, spec.allow_stalls, "in_process").comparison
    if new.device_type == "cuda":
        warnings += [_SHARED_MEMORY, *([_AUTOTUNED] if new.environment.get("cudnn_benchmark") else [])]
    comparison.warnings += [*warnings, *measured.warnings(), _ONE_PROCESS]
    comparison.outputs = checked
    return LocalComparison.of(comparison, new, old)


def _check_outputs(workloads: tuple[Workload, Workload], spec: BenchmarkSpec) -> OutputCheck:
    if not spec.check_outputs:
        return OutputCheck(agree=None, message="Outputs were not compared, since check_outputs is off.")
    found = outputs.check(*workloads, spec.rtol, spec.atol)
    return OutputCheck.model_validate(vars(found) | {"fails": found.agree is False})


def _interleave(
    opened: session.Session, workloads: Sequence[Workload], faults: Sequence[FaultTally]
) -> interleaved_runs.Runs:
    def side_of(workload: Workload) -> ComparisonSide:
        # All that a side reports is its first call, which has been timed already.
        unheard = Reporter(lambda line: None)
        (side := ComparisonSide(opened.benchmark, unheard, owns_process=False)).attach(workload)
        return side

    def time_calls(side: int, command: TimeCalls) -> Timed:
        with faults[side].counting():
            return sides[side].time_calls(command)

    sides = [side_of(workload) for workload in workloads]
    warmed = [side.warm_up(WarmUp(outputs_file=None)) for side in sides]
    end = time.monotonic() + (opened.spec.compare_budget or _BUDGET_SECONDS)
    runs: interleaved_runs.Runs = ([], [])
    while True:
        more = interleaved_runs.take((0, 1), warmed, 0, time_calls)
        runs = (runs[0] + more[0], runs[1] + more[1])
        if interleaved_runs.is_within(runs, _SMALL_ERROR) or time.monotonic() > end:
            return runs


def _launches(result: Result) -> bool | None:
    """Says whether it launches anything, or None if that is not known."""
    return bool(result.metrics["launches"].high) if "launches" in result.metrics else None
