"""Makes a script's report, and the metrics that come from its steady run."""

import math
import statistics
from collections.abc import Sequence

from syncpoint.contract.metrics import METRICS
from syncpoint.contract.result import Metric, Note, Result, WarmUp
from syncpoint.contract.script import PeriodicWork, ScriptReport, StepSource
from syncpoint.diagnose.analysis import Analysis
from syncpoint.diagnose.host_metrics import count_metric, time_metric
from syncpoint.diagnose.script import lines, periodic, phases
from syncpoint.estimate import mean_margin, percentile
from syncpoint.protocol.observations import InputWait, Observations
from syncpoint.protocol.script import ScriptEnd, ScriptRun, Step, Steps
from syncpoint.report.units import seconds

NO_LOOP = "The script has no steps to repeat."
_NO_LOADER = "The steps use no DataLoader. Any time spent on data is on their lines."
_DRIFTS = "The steps kept getting slower or faster, so these figures describe only the steps that were timed."
_OTHER_WORK = (
    "The script ran for {} after its last step, which is longer than the steps took. If its main loop is "
    "there, name one of that loop's lines as the step (--step FILE:LINE)."
)
_NOTABLE_SECONDS = 0.5
_CUT_SHORT = {
    "finished": "The script ended before that could be measured. Let it run longer, or time only a fifth "
    "of its steps (--steps).",
    "interrupted": "The script was interrupted before that could be measured.",
    "timeout": "The job's timeout ran out before that could be measured.",
}


def describe(command: str, end: ScriptEnd, run: ScriptRun | None) -> ScriptReport:
    report = ScriptReport(command=command, ending=end.ending, seconds=end.seconds, steps_made=end.steps)
    if not run:
        return report
    report.compilation = run.compilation
    if not (steps := run.steps):
        report.lines, report.lines_are_sampled = lines.of_whole_script(run)
        return report
    file, line = steps.line or (None, None)
    counts = {name: getattr(steps, name) for name in ("optimizer_steps", "backward_passes", "batches")}
    report.step = StepSource(kind=steps.kind, name=steps.name, file=file, line=line, **counts)
    report.start_up, report.warm_up_times = steps.start_up, _rounded(steps.warm_up)
    report.step_times = _rounded([step.seconds for step in steps.steady])
    report.periodic = periodic.find(steps.steady, run.samples)
    for work in report.periodic:
        if work.kind == "restart":
            work.file, work.line = steps.loader_line or (None, None)
    ordinary = _ordinary(report, steps)
    report.phases = phases.split(list(ordinary.values()), None)
    report.lines, report.lines_are_sampled = lines.of_step(run, ordinary)
    return report


def add_analysis(report: ScriptReport, steps: Steps, analysis: Analysis) -> None:
    report.phases = phases.split(list(_ordinary(report, steps).values()), analysis)
    # The diagnosis has them.
    report.lines, report.lines_are_sampled = [], False


def _ordinary(report: ScriptReport, steps: Steps) -> dict[int, Step]:
    unusual = {position for work in report.periodic if work.kind != "restart" for position in work.steps}
    return {position: step for position, step in enumerate(steps.steady) if position not in unusual}


def add_metrics(result: Result, report: ScriptReport, observed: Observations) -> None:
    """Adds those of the steady run, and says why any that needed further steps are missing."""
    steps = observed.script.steps if observed.script else None
    if not steps:
        result.metrics["wall"] = count_metric([report.seconds])
        result.unmeasured |= dict.fromkeys(("loop", "input_wait"), NO_LOOP)
        _explain_missing(result, observed, NO_LOOP)
        return
    times = [step.seconds for step in steps.steady]
    result.metrics["loop"] = _mean_metric(times, report.periodic)
    if steps.loader:
        result.metrics["input_wait"] = _mean_metric([step.data + step.restart for step in steps.steady])
    else:
        result.unmeasured["input_wait"] = _NO_LOADER
    if result.device_type == "cpu":
        # A step is over when it returns, so the steady steps are synchronized calls too.
        result.metrics["wall"] = result.metrics["host"] = (
            time_metric(times, None) if times[1:] else count_metric(times)
        )
    result.first_call = steps.warm_up[0]
    result.warmup = WarmUp(calls=len(steps.warm_up), seconds=sum(steps.warm_up), settled=steps.is_settled)
    if not steps.is_settled:
        result.notes.append(Note(kind="unsettled", message=_DRIFTS))
    after = observed.script_end.afterwards if observed.script_end else 0
    if after > max(_NOTABLE_SECONDS, sum(times) + sum(steps.warm_up[1:])):
        result.notes.append(Note(kind="other_work", message=_OTHER_WORK.format(seconds(after))))
    if reason := why_cut_short(report):
        _explain_missing(result, observed, reason)


def why_cut_short(report: ScriptReport) -> str | None:
    return _CUT_SHORT.get(report.ending) if report.step else NO_LOOP


def ordinary_loop(report: ScriptReport) -> float:
    """Returns the mean step without evaluations and the like, which no fix to a step would shorten."""
    periodic_share = sum(work.share for work in report.periodic if work.kind != "restart")
    return statistics.fmean(report.step_times) * (1 - periodic_share)


def input_wait(report: ScriptReport, steps: Steps) -> InputWait | None:
    if not steps.loader:
        return None
    data, restart = (
        statistics.fmean(getattr(one, name) for one in steps.steady) for name in ("data", "restart")
    )
    return InputWait(data + restart, restart, ordinary_loop(report), steps.loader_line, steps.loader)


def _explain_missing(result: Result, observed: Observations, reason: str) -> None:
    if result.device_type == "cuda":
        needs: dict[str, object] = {
            "wall": observed.wall,
            "host": observed.host,
            "memory": observed.memory,
            "gpu": observed.events,
        }
        needs |= dict.fromkeys(("busy", "launches", "stalls"), observed.trace)
        missing = [name for name in METRICS if needs.get(name, True) is None and name not in result.metrics]
        result.unmeasured |= dict.fromkeys(missing, reason)


def _mean_metric(samples: Sequence[float], periodic_work: Sequence[PeriodicWork] = ()) -> Metric:
    """Its `median` is the mean. Workers deliver in bursts, and a median step would not have waited at all."""
    samples = _rounded(samples)
    mean, regular = statistics.fmean(samples), [work for work in periodic_work if work.every]
    # Regular work is no noise, but the run could have had it once more or once less.
    others = list(samples)
    for work in regular:
        for position in work.steps:
            others[position] -= work.seconds
    one_more = sum(work.seconds for work in regular) / len(samples)
    margin = math.hypot(mean_margin(others), one_more) if samples[1:] else 0
    low, high = min(mean, max(mean - margin, min(samples))), mean + margin
    p90, p99 = percentile(samples, 90), percentile(samples, 99)
    return Metric(
        median=mean,
        low=low,
        high=high,
        p90=p90,
        p99=p99,
        count=len(samples),
        slowest=max(samples),
        samples=samples,
    )


def _rounded(times: Sequence[float]) -> list[float]:
    """A time of zero has no logarithm, and no place on a chart's logarithmic axis."""
    return [max(round(time, 9), 1e-9) for time in times]
