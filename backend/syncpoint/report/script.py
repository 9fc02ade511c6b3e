"""Words a script's report, in the same way for a page and for a terminal."""

import statistics

from syncpoint.contract.script import PeriodicKind, PeriodicWork, PhaseName, ScriptReport, StepSource
from syncpoint.protocol.script import ALWAYS_SEEN_SECONDS, SAMPLE_SECONDS
from syncpoint.report.units import joined, plural, seconds

PHASES: dict[PhaseName, str] = {
    "data": "data",
    "upload": "upload",
    "forward": "forward",
    "backward": "backward",
    "optimizer": "optimizer",
    "other": "the rest",
}
PERIODIC: dict[PeriodicKind, str] = {
    "evaluation": "evaluation",
    "checkpoint": "checkpoint",
    "logging": "logging",
    "restart": "DataLoader restart",
    "other": "other work",
}
GPU_PHASES = (
    "host is Python's time in each part, waits for the GPU included. kernels is the GPU's time for what the "
    "part launches, which may run later."
)
_NO_STEPS = (
    "No optimizer, DataLoader or model ran repeatedly, so it was timed once, as a whole. If it has a loop, "
    "name one of its lines as the step (--step FILE:LINE)."
)
_NOTABLE_COMPILATION_SECONDS = 0.05


def what_a_step_is(report: ScriptReport) -> str:
    if not (step := report.step):
        return _NO_STEPS if report.ending == "finished" else "No steps had been found."
    where = f" ({step.where})" if step.where else ""
    ends = {
        "line": f"each time {step.where} is reached, as was asked",
        "optimizer": f"with the optimizer, {step.name}.step(){where}",
        "loader": f"with each batch from the DataLoader of a {step.name}{where}",
        "model": f"with each call of the model, {step.name}{where}",
    }[step.kind]
    counts = repeated_parts(step)
    return f"A step ends {ends}." + (counts and f" Each has {counts}.")


def repeated_parts(step: StepSource) -> str:
    """Lists what a step has several of."""
    counts = [
        plural(count, *nouns)
        for count, nouns in (
            (step.batches, ("batch", "batches")),
            (step.backward_passes, ("backward pass", "backward passes")),
            (step.optimizer_steps, ("optimizer step",)),
        )
        if count > 1
    ]
    return joined(counts) if counts else ""


def what_was_timed(report: ScriptReport) -> str:
    if not report.step_times:
        return ""
    made = plural(report.steps_made, "step")
    ending = {
        "stopped": f"The script was stopped after {made}.",
        "finished": f"The script ended by itself after {made}.",
        "interrupted": f"The script was interrupted after {made}.",
        "timeout": f"The job's timeout stopped the script after {made}.",
        "failed": f"The script failed after {made}." if report.steps_made else "",
    }[report.ending]
    return f"loop is the mean of {plural(len(report.step_times), 'steady step')}. {ending}".rstrip()


def what_was_skipped(report: ScriptReport) -> str:
    compiling = f"torch.compile took {seconds(report.compilation)} of that."
    compiling = compiling if report.compilation >= _NOTABLE_COMPILATION_SECONDS else ""
    if report.start_up is None:
        return compiling
    first, *others = report.warm_up_times
    parts = [f"{seconds(report.start_up)} of start-up", f"{seconds(first)} for the first step"]
    parts += [f"{seconds(sum(others))} for {plural(len(others), 'more step')} of warm-up"] if others else []
    return f"Left out: {joined(parts)}. {compiling}".rstrip()


def phase_share(report: ScriptReport, seconds_a_step: float) -> float:
    """Returns its share of `loop`."""
    return seconds_a_step / statistics.fmean(report.step_times)


def periodic_name(work: PeriodicWork) -> str:
    return PERIODIC[work.kind] + (f", in {work.function}" if work.function else "")


def each_time(work: PeriodicWork) -> str:
    """One sample of brief work stands for the whole time between samples."""
    return f"under {seconds(ALWAYS_SEEN_SECONDS)}" if work.may_be_missed else seconds(work.seconds)


def how_often(report: ScriptReport, work: PeriodicWork) -> str:
    if work.every:
        return f"every {plural(work.every, 'step')}"
    times = "once" if len(work.steps) == 1 else f"{len(work.steps):,} times"
    return f"{'at least ' if work.may_be_missed else ''}{times} in {plural(len(report.step_times), 'step')}"


def lines_method(report: ScriptReport) -> str:
    what = "a step" if report.step else "the whole run"
    if report.lines_are_sampled:
        period = f"{SAMPLE_SECONDS * 1e3:g} ms or so"
        return f"Lines are estimates for {what}, from a sample of the script's stack every {period}."
    said = f"Lines are the host's time for {what}, less that of your own functions that they call."
    if any(line.until_done is not None for line in report.lines):
        return (
            f"{said} until done charges the GPU's work to the line that launched it, and not to a later wait."
        )
    return said
