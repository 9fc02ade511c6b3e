"""A comparison in words, alike on a page, in a terminal and in CI's reports. All of it is plain text."""

from collections import Counter
from collections.abc import Sequence

from syncpoint.contract.comparison import Comparison, KernelChange, MetricChange, StallChange
from syncpoint.contract.job import Job, SuiteCase
from syncpoint.contract.result import UNITS, Result
from syncpoint.report import causes
from syncpoint.report.units import case_label, how_often, joined, plural, quantity, seconds

# So that colour is never the only signal.
SYMBOLS = {"error": "✕", "slower": "▲", "faster": "▼", "unsure": "?", "same": "="}
_STALL_CHANGES = {
    "gained": "New stall",
    "lost": "Stall gone",
    "allowed": "New stall, allowed",
    "unclear": "Stall that may be new",
}
_GATES = {"passed": "Passed", "regression": "Regression", "error": "Could not measure"}
_LARGEST_PERCENTAGE_RATIO = 3


def change(ratio: float) -> str:
    if ratio >= _LARGEST_PERCENTAGE_RATIO:
        return f"×{ratio:,.1f}"
    if 0 < ratio <= 1 / _LARGEST_PERCENTAGE_RATIO:
        return f"÷{1 / ratio:,.1f}"
    size = abs(ratio - 1) * 100
    digits = f"{size:.0f}" if size >= 9.95 else f"{size:.1f}" if size >= 0.995 else f"{size:.2f}"
    return "0%" if not float(digits) else f"{'+' if ratio > 1 else '−'}{digits}%"


def difference(name: str, metric: MetricChange) -> str:
    """A count's in its own unit, and any other's as a share."""
    if UNITS[name] == "count":
        added = metric.candidate - metric.baseline
        return f"{'+' if added > 0 else '−'}{abs(added):,.0f}" if added else "0"
    return "from zero" if metric.ratio is None else change(metric.ratio)


def interval(name: str, metric: MetricChange) -> str:
    """Empty for what is exact."""
    if UNITS[name] == "count" or metric.low is None or metric.high is None or metric.low == metric.high:
        return ""
    return f"{change(metric.low)} to {change(metric.high)}"


def values(name: str, metric: MetricChange) -> tuple[str, str]:
    return quantity(metric.baseline, UNITS[name]), quantity(metric.candidate, UNITS[name])


def threshold(metric: MetricChange) -> str:
    return f"{metric.threshold * 100:g}%" if metric.threshold else ""


def headline(comparison: Comparison) -> str:
    if comparison.error:
        return f"Not compared. {comparison.error}"
    verdict = comparison.verdict
    deciding = {name: metric for name, metric in comparison.metrics.items() if metric.verdict == verdict}
    if verdict == "same":
        limits = [f"{threshold(metric)} in {name}" for name, metric in deciding.items() if metric.threshold]
        if not limits:
            return "Same: no new stall."
        stalls = ", and there is no new stall" if "stalls" in deciding else ""
        return f"Same: a change above {joined(limits, 'or')} is ruled out{stalls}."
    reasons = [_reason(name, metric, comparison.stalls) for name, metric in deciding.items()]
    return (
        f"{verdict.capitalize()}: {'; '.join(reasons) or 'no metric is gated, or one could not be measured'}."
    )


def _reason(name: str, metric: MetricChange, stalls: Sequence[StallChange]) -> str:
    if name == "stalls":
        kind = {"slower": "gained", "faster": "lost"}.get(metric.verdict or "", "unclear")
        changed = [stall.finding.where for stall in stalls if stall.change == kind]
        if not changed:
            return f"stalls went from {metric.baseline:,.0f} to {metric.candidate:,.0f} a call"
        noun = plural(len(changed), "new stall" if kind == "gained" else "stall")
        ending = {"gained": "", "lost": " gone", "unclear": " that may be new"}[kind]
        return noun + ending + (f" ({changed[0]})" if len(changed) == 1 and changed[0] else "")
    span = interval(name, metric)
    said = f"{name} {difference(name, metric)}" + (span and f" ({span})")
    return f"{said} against a threshold of {threshold(metric)}" if metric.verdict == "unsure" else said


def method(comparison: Comparison) -> str:
    wall, busy = (comparison.metrics.get(name) for name in ("wall", "busy"))
    if comparison.method == "stored":
        return "Each result is from one process, so the intervals allow for how far processes usually differ."
    if not wall:
        return ""
    how = "taking turns" if comparison.method == "turns" else "one after the other"
    said = f"wall is from {plural(wall.processes, 'pair')} of processes, {how}"
    if busy:
        said += (
            f", and busy from {plural(busy.processes, 'process', 'processes')} a side, each alone on the GPU"
        )
    return f"{said}."


def stall_title(stall: StallChange) -> str:
    cause = stall.finding.cause
    return _STALL_CHANGES[stall.change] + (f": {causes.NAMES[cause]}" if cause else "")


def stall_code(stall: StallChange) -> str:
    """The text of its line."""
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
    name = kernel.name + (f" ({kernel.operator})" if kernel.operator else "")
    if kernel.change == "appeared":
        launches = plural(kernel.candidate_count, "launch", "launches")
        return f"{name} appeared: {launches}, {seconds(kernel.candidate)}."
    if kernel.change == "went":
        return (
            f"{name} went: {plural(kernel.baseline_count, 'launch', 'launches')}, {seconds(kernel.baseline)}."
        )
    times = f"{seconds(kernel.baseline)} to {seconds(kernel.candidate)}"
    if kernel.change in ("more", "fewer"):
        return (
            f"{name} went from {kernel.baseline_count:,} to {kernel.candidate_count:,} launches, and {times}."
        )
    return f"{name} is {kernel.change}: from {times}."


def labels(cases: Sequence[Result | SuiteCase]) -> list[str]:
    """With the file, where two have the same name."""
    plain = [
        case_label(case.benchmark if isinstance(case, Result) else case.name, case.params) for case in cases
    ]
    uses = Counter(plain)
    return [
        f"{label} in {case.file}" if uses[label] > 1 and case.file else label
        for label, case in zip(plain, cases, strict=True)
    ]


def standing(job: Job, position: int) -> str:
    """A result in a word: its verdict, or `error`, `new` or `measured`."""
    result = job.results[position]
    if result.error or (result.comparison and result.comparison.error):
        return "error"
    if result.comparison:
        return result.comparison.verdict
    return "new" if job.found and job.found[position] in job.new else "measured"


def gate_headline(job: Job) -> str:
    """Of a finished job. It holds none of the users' text."""
    counts = Counter(standing(job, position) for position in range(len(job.results)))
    counts["removed"] = len(job.removed)
    order = ("error", "slower", "faster", "unsure", "same", "new", "measured", "removed")
    tally = [f"{counts[word]:,} {'failed' if word == 'error' else word}" for word in order if counts[word]]
    return _GATES[job.gate or "error"] + (f": {', '.join(tally)}." if tally else ".")


def job_failure(job: Job) -> str | None:
    """Why a job did not pass, where none of its results says so."""
    if job.status == "cancelled":
        return "The job was cancelled."
    is_explained = any(standing(job, position) == "error" for position in range(len(job.results)))
    return None if is_explained else job.error
