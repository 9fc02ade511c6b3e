"""Describes a comparison in plain text, for pages, the terminal and CI reports."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from syncpoint.contract.comparison import Comparison, KernelChange, MetricChange, StallChange, Verdict
from syncpoint.contract.job import Job, SuiteCase
from syncpoint.contract.metrics import METRICS
from syncpoint.contract.result import Result
from syncpoint.report import causes, memory_change, ratios
from syncpoint.report.units import case_label, figure, how_often, joined, plural, seconds

# One benchmark's outcome in a word. It is "measured" if no comparison was asked for.
Outcome = Verdict | Literal["error", "new", "removed", "measured", "too large", "skipped"]
# Each verdict has a symbol, so that colour is never the only signal.
SYMBOLS = {"error": "✕", "slower": "▲", "faster": "▼", "unsure": "?", "same": "=", "mismatch": "≠"}
_STALL_CHANGES = {
    "gained": "New stall",
    "lost": "Stall removed",
    "allowed": "New stall, allowed",
    "unclear": "Stall that may be new",
}
_TIMES = ("wall", "busy")


def uses_factors(comparison: Comparison) -> bool:
    """Chooses between percentages and factors once, for a comparison's headline and all its tables."""
    return any(
        ratios.needs_a_factor(metric.ratio)
        for name, metric in comparison.metrics.items()
        if METRICS[name].threshold and METRICS[name].unit != "count"
    )


def difference(name: str, metric: MetricChange, as_factor: bool | None = None) -> str:
    """Writes a count's change as a number, and any other as a ratio."""
    if (unit := METRICS[name].unit) == "count":
        return ratios.difference(metric.baseline, metric.candidate, unit)
    if not metric.ratio:
        return "from zero" if metric.ratio is None else "to zero"
    return ratios.change(metric.ratio, unit, as_factor)


def interval(name: str, metric: MetricChange, as_factor: bool | None = None) -> str:
    """Returns an empty string for a figure that has no uncertainty."""
    unit = METRICS[name].unit
    if unit == "count" or metric.low is None or metric.high is None or metric.low == metric.high:
        return ""
    as_factor = ratios.needs_a_factor(metric.ratio) if as_factor is None else as_factor
    return ratios.interval(metric.low, metric.high, unit, as_factor)


def values(name: str, metric: MetricChange) -> tuple[str, str]:
    return figure(name, metric.baseline), figure(name, metric.candidate)


def verdict_label(name: str, verdict: Verdict) -> str:
    """Memory and stalls get worse, and not slower."""
    if METRICS[name].unit in ("bytes", "count"):
        return {"slower": "worse", "faster": "better"}.get(verdict, verdict)
    return verdict


def threshold(metric: MetricChange) -> str:
    return f"{metric.threshold * 100:g}%" if metric.threshold else ""


def headline(compared: Comparison) -> str:
    """States the verdict and its reasons. If some metrics improved and others got worse, it says both."""
    if compared.error:
        outcome = "Not decided." if compared.metrics else "Not compared."
        return " ".join(filter(None, [_mismatch(compared), outcome, compared.error]))
    reasons, verdict = _reasons(compared), compared.verdict
    outcome = verdict.capitalize()
    if mismatch := _mismatch(compared):
        outcome = f"{mismatch} The timing is {'the same' if verdict == 'same' else verdict}"
    return " ".join(filter(None, [f"{outcome}: {reasons}.", _caveats(compared)]))


def _mismatch(compared: Comparison) -> str:
    if not (compared.outputs and compared.outputs.agree is False):
        return ""
    return "The outputs differ" + (
        ", and now contain NaN or infinity." if compared.outputs.non_finite else "."
    )


def _reasons(compared: Comparison) -> str:
    deciding = {
        name: metric for name, metric in compared.metrics.items() if metric.verdict == compared.verdict
    }
    if compared.verdict != "same":
        parts = (_reason(name, metric, compared) for name, metric in deciding.items())
        return "; ".join(parts) or "no metric is gated, or one could not be measured"
    limits = [f"{threshold(metric)} in {name}" for name, metric in deciding.items() if metric.threshold]
    if not limits:
        return "no gated metric is worse"
    stalls = ", and there is no new stall" if "stalls" in deciding else ""
    return f"a change above {joined(limits, 'or')} is ruled out{stalls}"


def _reason(name: str, metric: MetricChange, compared: Comparison) -> str:
    if name == "stalls":
        kind = {"slower": "gained", "faster": "lost"}.get(metric.verdict or "", "unclear")
        changed = [stall.finding.where for stall in compared.stalls if stall.change == kind]
        if not changed:
            return f"stalls went from {' to '.join(values(name, metric))} per call"
        noun = plural(len(changed), "new stall" if kind == "gained" else "stall")
        ending = {"gained": "", "lost": " removed", "unclear": " that may be new"}[kind]
        return noun + ending + (f" ({changed[0]})" if len(changed) == 1 and changed[0] else "")
    as_factor = uses_factors(compared)
    span = interval(name, metric, as_factor)
    text = f"{name} {difference(name, metric, as_factor)}" + (span and f" ({span})")
    if metric.verdict == "unsure":
        return f"{text} against a threshold of {threshold(metric)}"
    line = memory_change.main_line(compared.memory) if name == "memory" and compared.memory else None
    return f"{text}, mostly at {memory_change.place(line)}" if line else text


def _caveats(compared: Comparison) -> str:
    """Mentions the metrics that disagree with the verdict, which a reader would otherwise not expect."""
    metrics, verdict = compared.metrics, compared.verdict
    parts = [_kernels_and_host(compared)]
    gains = [name for name, metric in metrics.items() if metric.verdict == "faster" != verdict]
    gains = [name for name in gains if not (parts[0] and name in _TIMES)]
    if gains:
        parts.append(f"Better: {'; '.join(_reason(name, metrics[name], compared) for name in gains)}.")
    wall = metrics.get("wall")
    if verdict in ("slower", "faster") and wall and wall.verdict in ("same", "unsure"):
        old, new = values("wall", wall)
        how = "takes about as long as before" if wall.verdict == "same" else "is not clearly slower or faster"
        parts.append(f"A call {how} (wall: {old} → {new}).")
    return " ".join(filter(None, parts))


def _kernels_and_host(compared: Comparison) -> str:
    """Explains a comparison in which `busy` moved one way and `wall` the other."""
    wall, busy, launches, stalls = (compared.metrics.get(name) for name in (*_TIMES, "launches", "stalls"))
    if not (wall and busy and busy.ratio and {wall.verdict, busy.verdict} == {"slower", "faster"}):
        return ""
    rest = (wall.candidate - busy.candidate) - (wall.baseline - busy.baseline)
    is_one = bool(launches and launches.candidate == 1)
    # A call that waits for the GPU spends the rest on more than launching.
    waits = bool(stalls and (stalls.baseline or stalls.candidate))
    doing = "the rest of the call" if waits else "launching it" if is_one else "launching them"
    kernels = "The kernel is" if is_one else "The kernels are"
    how = ratios.in_words(busy.ratio, uses_factors(compared))
    added = f"{seconds(abs(rest))} {'more' if rest > 0 else 'less'}"
    return f"{kernels} {how} (busy), but {doing} takes {added} (wall minus busy)."


def method(comparison: Comparison) -> str:
    wall, busy = comparison.metrics.get("wall"), comparison.metrics.get("busy")
    if comparison.method == "stored":
        return "Each result is from one process, so the intervals include the usual noise between processes."
    if comparison.method == "in_process":
        return "Both ran in one process, so the intervals include the usual noise between processes."
    if not wall:
        return ""
    how = "with interleaved runs" if comparison.method == "turns" else "run one after the other"
    text = f"wall was measured in {plural(wall.processes, 'pair')} of processes, {how}."
    if busy:
        processes = plural(busy.processes, "process", "processes")
        text += f" busy was measured in {processes} per side, each alone on the GPU."
    return text


def stall_title(stall: StallChange) -> str:
    cause = stall.finding.cause
    return _STALL_CHANGES[stall.change] + (f": {causes.NAMES[cause]}" if cause else "")


def stall_code(stall: StallChange) -> str:
    """Returns the source text of the line that stalls."""
    own = [frame for frame in stall.finding.stack if frame.is_users and frame.line == stall.finding.line]
    return own[-1].code if own else ""


def stall_sentence(stall: StallChange) -> str:
    finding = stall.finding
    where = f" at {finding.where}" if finding.where else ""
    where += " of the baseline" if where and stall.change == "lost" else ""
    counts = [how_often(count) for count in (stall.candidate_count, stall.baseline_count) if count]
    operator = f", in {finding.operator}" if finding.operator else ""
    return f"{stall_title(stall)}{where}{operator}, {' instead of '.join(counts)}."


def kernel_sentence(kernel: KernelChange) -> str:
    name = f"Kernel {kernel.name}" + (f" ({kernel.operator})" if kernel.operator else "")
    old, new = seconds(kernel.baseline), seconds(kernel.candidate)
    if kernel.change in ("appeared", "went"):
        launches = plural(kernel.baseline_count or kernel.candidate_count, "launch", "launches")
        verb, time = ("was removed", old) if kernel.change == "went" else ("appeared", new)
        return f"{name} {verb}: {launches}, {time}."
    if kernel.change in ("more", "fewer"):
        launches = f"{kernel.baseline_count:,} to {kernel.candidate_count:,} launches"
        return f"{name} went from {launches}, and from {old} to {new}."
    return f"{name} is {kernel.change}: from {old} to {new}."


def labels(cases: Sequence[Result | SuiteCase]) -> list[str]:
    """Labels each case, and adds the file, or a script's command, where two labels would be the same."""
    plain = [
        case_label(case.benchmark if isinstance(case, Result) else case.name, case.params) for case in cases
    ]
    uses = Counter(plain)
    return [
        _told_apart(label, case) if uses[label] > 1 else label
        for label, case in zip(plain, cases, strict=True)
    ]


def _told_apart(label: str, case: Result | SuiteCase) -> str:
    if command := (case.script and case.script.command) if isinstance(case, Result) else case.command:
        return command if command.split()[0].endswith(label) else f"{label}: {command}"
    return f"{label} in {case.file}" if case.file else label


def outcome_of(job: Job, position: int) -> Outcome:
    outcome = outcome_alone(job.results[position])
    return "new" if outcome == "measured" and job.found and job.found[position] in job.new else outcome


def outcome_alone(result: Result) -> Outcome:
    """Without its job, which alone knows whether the benchmark is new."""
    if result.failures:
        return "error"
    if result.is_skipped:
        return "skipped"
    if result.too_large and not (result.ranking and result.ranking.winners):
        return "too large"
    if result.comparison:
        return result.comparison.verdict
    return "measured"


def job_failure(job: Job) -> str | None:
    """Says why a job did not pass, unless one of its results already says so."""
    if job.status == "cancelled":
        return "The job was cancelled."
    is_explained = any(outcome_of(job, position) == "error" for position in range(len(job.results)))
    return None if is_explained else job.error
