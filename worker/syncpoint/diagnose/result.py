"""Builds a result from what a measuring process and the GPU's monitor observed, as one pure function."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import cast

from pydantic import JsonValue

from syncpoint.contract.benchmark import Case, SuiteBenchmark
from syncpoint.contract.metrics import METRICS
from syncpoint.contract.result import Note, Result
from syncpoint.contract.script import Script, ScriptReport
from syncpoint.contract.timeline import Timeline
from syncpoint.diagnose import conditions, memory, timeline
from syncpoint.diagnose.analysis import Analysis
from syncpoint.diagnose.conditions import GpuReading
from syncpoint.diagnose.findings import Context, detect_all, memory_growth
from syncpoint.diagnose.gpu_metrics import add_gpu_metrics
from syncpoint.diagnose.host_metrics import add_host_metrics, count_metric, describe_calls
from syncpoint.diagnose.rates import add_rates
from syncpoint.diagnose.script import report as script_report
from syncpoint.diagnose.stalls import detect
from syncpoint.protocol.device import Device
from syncpoint.protocol.failures import Failure
from syncpoint.protocol.observations import KernelTrace, Observations, Outcome, ProfilerFailure
from syncpoint.protocol.peaks import Peaks
from syncpoint.protocol.script import ScriptEnd
from syncpoint.protocol.text import storable
from syncpoint.protocol.trace import Profile

_log = logging.getLogger(__name__)

_NEEDS_GPU = "This needs a GPU, and it ran on a CPU."
_NO_CPU_DIAGNOSIS = "Finding stalls, and each line's share of the time, needs a GPU."
_NO_CPU_STALLS = "Finding stalls, and the causes in each kernel, needs a GPU."
_NO_STEPS_IN_TIME = (
    "Timed out: no steps were found before the job's timeout. If the script has a loop, name one of its "
    "lines as the step. If it starts slowly, raise the timeout."
)
_NO_CPU_FLUSH = "A cold L2 applies to GPUs. No cache was flushed."
_UNCHECKED = "The code was not checked for stalls by line, side streams, timers or autotuning: {}."
_UNSEEN_WAIT = "The host seems to wait for the GPU, but not in a call that a trace shows (polling?)."


def build_result(
    case: Case,
    device: Device,
    outcome: Outcome,
    readings: Sequence[GpuReading] = (),
    max_sm_mhz: int | None = None,
    peaks: Peaks | None = None,
) -> tuple[Result, Timeline | None]:
    benchmark, (observed, failure) = case.benchmark, _keep_timings(outcome)
    result = Result(
        benchmark=benchmark.name,
        params=case.params,
        device=device.name,
        device_type=device.type,
        environment=cast(dict[str, JsonValue], observed.environment or {}) | {"device": device.name},
    )
    if isinstance(benchmark, SuiteBenchmark):
        result.file, result.line = benchmark.file, benchmark.line
    if device.uuid:
        result.environment |= {"gpu": device.name, "gpu_uuid": device.uuid, "driver": device.driver}
    if benchmark.script:
        # Its process has sent no end if it crashed, or was killed.
        end = observed.script_end or ScriptEnd("failed" if failure else "stopped", outcome.seconds_used, 0)
        end = end if failure or end.ending != "failed" else end._replace(ending="stopped")
        result.script = script_report.describe(benchmark.script.command(case.params), end, observed.script)
        failure = failure or _lack_of_steps(result.script, benchmark.script)
    if failure:
        result.error, result.error_kind = storable(failure.message), failure.kind
        result.traceback = failure.traceback and storable(failure.traceback)
        if observed.held_at_failure and failure.kind == "out_of_memory":
            result.memory_at_failure = memory.at_failure(observed.held_at_failure)
            result.findings = memory_growth.at_failure(observed, result.memory_at_failure)
        return result, None

    result.notes = [Note(kind=note.kind, message=note.message) for note in outcome.notes]
    add_host_metrics(result, observed)
    if result.script:
        script_report.add_metrics(result, result.script, observed)
    else:
        describe_calls(result, observed)
    if device.uuid:
        if "wall" in result.metrics:
            add_gpu_metrics(result, observed.events, observed.trace)
        result.environment["clocks"] = conditions.clocks(readings, max_sm_mhz)
        result.notes += conditions.blind_spots(readings)
    else:
        result.unmeasured |= {name: _NEEDS_GPU for name, metric in METRICS.items() if metric.needs_gpu}
        if benchmark.l2 == "cold":
            result.notes.append(Note(kind="no_gpu", message=_NO_CPU_FLUSH))
    if observed.compiler and observed.compiler.error:
        message = f"Recompilation could not be watched in this version of torch ({observed.compiler.error})."
        result.notes.append(Note(kind="unobserved", message=message))

    for part, error in (observed.unobserved or {}).items():
        result.notes.append(
            Note(kind="unobserved", message=storable(f"Syncpoint could not see {part} ({error})."))
        )

    result.undiagnosed = _why_undiagnosed(observed, device, benchmark.diagnose, result.script)
    metrics, steps = dict(result.metrics), observed.script and observed.script.steps
    if result.script and steps:
        observed = dataclasses.replace(observed, input_wait=script_report.input_wait(result.script, steps))
        metrics["loop"] = count_metric([script_report.ordinary_loop(result.script)])
    analysis, drawn = _add_findings(result, Context(observed, readings, metrics, None), peaks)
    if result.script and steps and analysis:
        script_report.add_analysis(result.script, steps, analysis)
    add_rates(result, observed, analysis)
    measured = result.metrics.keys() - result.unmeasured.keys()
    result.metrics = {name: result.metrics[name] for name in METRICS if name in measured}
    return result, drawn


def _keep_timings(outcome: Outcome) -> tuple[Observations, Failure | None]:
    """Turns a failure under the profiler into a missing trace or profile, so that the timings are kept."""
    observed, failure = outcome.observations, outcome.failure
    # The same calls ran thousands of times untraced, so a crash is the profiler's fault.
    if failure and failure.kind == "crash" and outcome.phase == "trace":
        crashed = ProfilerFailure("the process crashed under the profiler")
        return dataclasses.replace(observed, trace=crashed), None
    if failure and outcome.phase == "diagnose":
        stopped = ProfilerFailure(f"the diagnosis was cut short. {storable(failure.message)}")
        return dataclasses.replace(observed, profile=observed.profile or stopped), None
    return observed, failure


def _lack_of_steps(report: ScriptReport, script: Script) -> Failure | None:
    """A script with no loop is timed as a whole, but only if that is what it was."""
    if report.step or report.ending == "interrupted":
        return None
    if script.step:
        return Failure(
            "invalid", f"The script reached {script.step} fewer than 3 times, so that ends no steps."
        )
    return Failure("timeout", _NO_STEPS_IN_TIME) if report.ending == "timeout" else None


def _why_undiagnosed(
    observed: Observations, device: Device, is_wanted: bool, script: ScriptReport | None
) -> str | None:
    if device.type == "cpu":
        return _NO_CPU_STALLS if script else _NO_CPU_DIAGNOSIS
    if script and not observed.profile and (reason := script_report.why_cut_short(script)):
        return f"There are no stalls, causes or kernels by line. {reason}"
    if not is_wanted:
        return _UNCHECKED.format("diagnose is off")
    if isinstance(observed.profile, ProfilerFailure):
        return _UNCHECKED.format(observed.profile.error.rstrip("."))
    if not (observed.profile and isinstance(observed.trace, KernelTrace)):
        return _UNCHECKED.format("there was no kernel trace")
    return None


def _add_findings(
    result: Result, context: Context, peaks: Peaks | None
) -> tuple[Analysis | None, Timeline | None]:
    """Adds the stalls, findings and diagnosis. A fault in the profile's analysis never costs the timings."""
    trace, events, profile = context.observed.trace, context.observed.events, context.observed.profile
    if isinstance(trace, KernelTrace) and isinstance(profile, Profile) and not result.undiagnosed:
        try:
            stalls = detect.detect(trace, events, profile)
            analysis = Analysis(profile, context.observed, stalls, context.metrics, peaks)
            findings = detect_all(dataclasses.replace(context, analysis=analysis))
            diagnosis, notes, drawn = (
                analysis.diagnosis(findings),
                analysis.blind_spots(),
                timeline.build(analysis),
            )
        except Exception as fault:
            _log.exception("the analysis of a profile failed")
            reason = f"Syncpoint's analysis failed ({type(fault).__name__}: {fault})"
            result.undiagnosed = _UNCHECKED.format(reason)
        else:
            _add_stalls_metric(result, stalls)
            result.findings, result.diagnosis = findings, diagnosis
            result.notes += notes
            return analysis, drawn
    if isinstance(trace, KernelTrace):
        _add_stalls_metric(result, detect.detect(trace, events, profile=None))
    result.findings = detect_all(context)
    return None, None


def _add_stalls_metric(result: Result, stalls: detect.Stalls) -> None:
    if stalls.per_call:
        result.metrics["stalls"] = count_metric(stalls.per_call)
    else:
        result.unmeasured["stalls"] = _UNSEEN_WAIT
