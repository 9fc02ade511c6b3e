"""Turns a job's results into the headline, rows and remarks that every format of CI report shares."""

from collections import Counter
from dataclasses import dataclass

from syncpoint.contract.comparison import Comparison, MetricChange, Mismatch, OutputCheck
from syncpoint.contract.job import Job
from syncpoint.contract.metrics import METRICS, SCRIPT_HEADLINE, gated
from syncpoint.contract.result import Result
from syncpoint.report import comparison, environment, findings, memory_change, ranking, script_change
from syncpoint.report.units import figure, first_few, plural, uncertainty

_WORST_FIRST = (
    "error",
    "slower",
    "unsure",
    "faster",
    "new",
    "removed",
    "skipped",
    "same",
    "too large",
    "measured",
)
_MOST_KERNELS = 5
_MOST_STALLS = 20
_MOST_FILES = 10
_GATES = {"passed": "Passed", "regression": "Regression", "error": "Could not measure"}


@dataclass(frozen=True)
class Row:
    label: str
    outcome: comparison.Outcome
    # None for a benchmark that was removed.
    position: int | None
    file: str | None
    # By column: the figure, and its interval.
    cells: dict[str, tuple[str, str]]
    remarks: list[str]
    traceback: str | None = None
    outputs: OutputCheck | None = None
    mismatch: Mismatch | None = None
    is_script: bool = False

    @property
    def marked_outcome(self) -> str:
        return marked(self.outcome, self.mismatch)

    @property
    def is_a_regression(self) -> bool:
        return self.outcome == "slower" or self.mismatch == "failed"


def marked(outcome: comparison.Outcome, mismatch: Mismatch | None) -> str:
    if mismatch:
        return f"{comparison.SYMBOLS['mismatch']} outputs differ, {outcome}"
    return f"{comparison.SYMBOLS.get(outcome, '')} {outcome}".strip()


def headline(job: Job) -> str:
    """Sums up a finished job, and says what it did not cover. It contains none of the users' text."""
    counts = Counter[str](comparison.outcome_of(job, position) for position in range(len(job.results)))
    counts["removed"] = len(job.removed)
    order = (
        "error",
        "slower",
        "faster",
        "unsure",
        "same",
        "new",
        "measured",
        "too large",
        "skipped",
        "removed",
    )
    tally = ", ".join(
        f"{counts[word]:,} {'failed' if word == 'error' else word}" for word in order if counts[word]
    )
    checks = _output_checks(job)
    outcome = _GATES[job.gate or "error"]
    if differing := sum(check.agree is False for check in checks):
        how = ", but" if job.gate == "passed" else ":"
        lines = [f"{outcome}{how} the outputs differ in {plural(differing, 'benchmark')}. Timings: {tally}."]
    elif compared_nothing(job):
        lines = [f"Nothing was compared, since the base has none of these benchmarks: {tally}."]
    else:
        outcome += " in part" if is_a_partial_pass(job) else ""
        lines = [f"{outcome}: {tally}." if tally else f"{outcome}."]
    if suspected := _suspected(job):
        lines.append(f"{plural(suspected, 'benchmark')} may be slower: the noise was too high to tell.")
    if files := job.unmeasured_changes:
        lines.append(
            f"The change to dependencies or native sources ({plural(len(files), 'file')}) was not measured."
        )
    if unchecked := sum(check.incomplete for check in checks):
        lines.append(f"The outputs of {plural(unchecked, 'benchmark')} could not be compared in full.")
    if uncompared := sum("base_skipped" in one.kinds for one in job.results):
        lines.append(
            f"{plural(uncompared, 'benchmark')} could not be compared, since the base skips the test."
        )
    for count, sentence in _script_caveats(job):
        lines.append(sentence.format(plural(count, "script")))
    return " ".join(lines)


def _script_caveats(job: Job) -> list[tuple[int, str]]:
    """Returns each reason why a pass says less than it seems to, with its number of scripts."""
    pairs = [(one.baseline, one) for one in job.results if one.baseline and one.script]
    counted = (
        (
            sum(bool(case.replaces) for case in job.found),
            "The change to the arguments of {} was not measured.",
        ),
        (sum(bool(script_change.unlike(*pair)) for pair in pairs), "What a step is has changed in {}."),
        (
            sum(map(script_change.has_slower_mean, job.results)),
            "The mean step, which is not gated, is slower in {}.",
        ),
    )
    return [(count, sentence) for count, sentence in counted if count]


def compared_nothing(job: Job) -> bool:
    return job.gate == "passed" and bool(job.new) and len(job.new) == len(job.found)


def is_a_partial_pass(job: Job) -> bool:
    """Says whether a job passed with something unchecked, so that it must not look like a success."""
    is_unchecked = any(check.incomplete for check in _output_checks(job))
    is_unchecked |= any(one.is_skipped or "base_skipped" in one.kinds for one in job.results)
    is_partial = job.outputs or job.unmeasured_changes or is_unchecked or compared_nothing(job)
    return job.gate == "passed" and bool(is_partial or _script_caveats(job) or _suspected(job))


def _suspected(job: Job) -> int:
    """Counts the unsure benchmarks whose best estimate is worse than the threshold allows."""

    def is_beyond(name: str, metric: MetricChange) -> bool:
        if not (metric.verdict == "unsure" and metric.ratio and metric.threshold):
            return False
        worsening = metric.ratio if METRICS[name].direction == "lower" else 1 / metric.ratio
        return worsening > 1 + metric.threshold

    unsure = (one.comparison for one in job.results if one.comparison and one.comparison.verdict == "unsure")
    return sum(any(is_beyond(*item) for item in compared.metrics.items()) for compared in unsure)


def _output_checks(job: Job) -> list[OutputCheck]:
    return [one.outputs for one in job.results if one.outputs]


def unmeasured(job: Job) -> str | None:
    """Describes what a job was asked to compare and could not."""
    changed = [case for case in job.found if case.replaces][:_MOST_FILES]
    said = [script_change.replacement(case, was_compared=case not in job.new) for case in changed]
    if compared_nothing(job):
        said.insert(
            0, "The base has none of these benchmarks, so this run could not have found a regression."
        )
    elif job.unmeasured_changes:
        said.insert(0, _unmeasured_files(job.unmeasured_changes))
    return " ".join(said) or None


def _unmeasured_files(files: list[str]) -> str:
    named = first_few(files, _MOST_FILES)
    return (
        f"Not measured: the change to {named}. It reached nothing that was installed or built, so a "
        "slowdown from it would not show. See `requirements` and `build` in [tool.syncpoint]."
    )


def environment_differences(job: Job) -> list[str]:
    """Says once how the sides' packages and builds differ, unless a slower benchmark's remarks do."""
    compared = [one.comparison for one in job.results if one.comparison]
    if any(one.verdict == "slower" for one in compared):
        return []
    return list(dict.fromkeys(line for one in compared for line in environment.differences(one)))


def rows(job: Job) -> list[Row]:
    """Returns a row for each benchmark, the worst first."""
    labels = comparison.labels([*job.results, *job.removed])
    found = [
        Row(
            label,
            comparison.outcome_of(job, position),
            position,
            result.file,
            _cells(result),
            remarks(result),
            result.traceback or (result.comparison.traceback if result.comparison else None),
            result.outputs,
            result.mismatch,
            is_script=bool(result.script),
        )
        for position, (label, result) in enumerate(zip(labels, job.results, strict=False))
    ]
    removed = zip(labels[len(job.results) :], job.removed, strict=True)
    found += [Row(label, "removed", None, case.file, {}, []) for label, case in removed]
    return sorted(found, key=_rank)


def _rank(row: Row) -> float:
    """Ranks differing outputs right after errors if they fail the gate, and otherwise after slowdowns."""
    position = _WORST_FIRST.index(row.outcome)
    return min(position, {"failed": 0.5, "differ": 1.5, None: position}[row.mismatch])


def columns(listed: list[Row]) -> list[str]:
    of_scripts = [SCRIPT_HEADLINE] if any(row.is_script for row in listed) else []
    names = dict.fromkeys((*gated(), *of_scripts, "stalls", "outputs"))
    return [name for name in names if any(name in row.cells for row in listed)]


def remarks(result: Result) -> list[str]:
    """Explains an error or a change. An unchanged result gets no remarks."""
    compared = result.comparison
    if result.ranking:
        return [ranking.headline([result]), *(text for text, warns in ranking.remarks(result) if warns)]
    if result.error or not compared:
        return (
            [result.error]
            if result.error
            else [one.message for one in result.notes if one.kind == "base_skipped"]
        )
    # The table has a column for outputs that agree.
    outputs = compared.outputs
    details = [outputs.message] if outputs and (compared.mismatch or outputs.incomplete) else []
    # Memory that is not gated, or stays within its threshold, is not worth a remark.
    memory = compared.metrics.get("memory")
    with_memory = bool(memory and memory.verdict not in (None, "same"))
    details += environment.differences(compared) if compared.verdict == "slower" else []
    details += changes(compared, with_memory) + findings.new_since_baseline(result)
    if compared.verdict == "slower" and result.baseline:
        details += script_change.parts(result.baseline, result)
    details += script_change.slower_mean(result)
    if compared.error and not result.baseline and result.file:
        details.append("If this change fixes the base, leave the benchmark out of this one run with -k.")
    return [comparison.headline(compared), *details] if details or compared.verdict != "same" else []


def changes(compared: Comparison, with_memory: bool = True) -> list[str]:
    """Lists the stalls, the memory and the kernels that changed, and the warnings."""
    lines = []
    for stall in compared.stalls[:_MOST_STALLS]:
        lines.append(comparison.stall_sentence(stall))
        if stall.change == "gained":
            lines += [f"    {code}"] if (code := comparison.stall_code(stall)) else []
            lines += [f"    Fix: {stall.finding.fix}"] if stall.finding.fix else []
    lines += memory_change.details(compared) if with_memory else []
    lines += [comparison.kernel_sentence(kernel) for kernel in compared.kernels[:_MOST_KERNELS]]
    for noun, omitted in (
        ("stall", compared.stalls[_MOST_STALLS:]),
        ("kernel", compared.kernels[_MOST_KERNELS:]),
    ):
        lines += [f"{plural(len(omitted), f'more {noun}')} changed."] if omitted else []
    return lines + compared.warnings


def _cells(result: Result) -> dict[str, tuple[str, str]]:
    if not (result.comparison and result.comparison.metrics):
        return {
            name: (figure(name, metric.median), uncertainty(name, metric))
            for name, metric in result.metrics.items()
        }
    cells, as_factor = {}, comparison.uses_factors(result.comparison)
    for name, metric in result.comparison.metrics.items():
        old, new = comparison.values(name, metric)
        mark = "" if metric.verdict in (None, "same") else f"{comparison.SYMBOLS[metric.verdict]} "
        if METRICS[name].direction == "higher":
            # Beside a figure, the arrow reads as the way that the figure moved.
            mark = mark.translate(str.maketrans("▲▼", "▼▲"))
        if METRICS[name].unit == "count" or result.comparison.error:
            cells[name] = (mark + (new if old == new else f"{old} → {new}"), "")
        else:
            span = comparison.interval(name, metric, as_factor)
            cells[name] = (f"{mark}{new}, {comparison.difference(name, metric, as_factor)}", span)
    if outputs := result.comparison.outputs:
        unknown = "in part" if outputs.checked else "not compared"
        words = {True: "agree", False: f"{comparison.SYMBOLS['mismatch']} differ", None: unknown}
        cells["outputs"] = (words[outputs.agree], "")
    return cells
