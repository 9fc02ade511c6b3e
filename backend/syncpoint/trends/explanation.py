"""Explains why a step happened, from the results on either side of it."""

from collections.abc import Sequence

from syncpoint.contract.alerts import Explanation, Suspect
from syncpoint.contract.benchmark import SuiteBenchmark
from syncpoint.contract.comparison import Comparison
from syncpoint.contract.metrics import METRICS, SCRIPT_HEADLINE
from syncpoint.contract.result import Result
from syncpoint.jobs import code_changes, stored_comparisons
from syncpoint.jobs.stored_comparisons import StoredResult
from syncpoint.report import comparison as words
from syncpoint.report import memory_change, script_change
from syncpoint.report.units import joined
from syncpoint.store.database import Database
from syncpoint.trends import environment_changes
from syncpoint.trends.points import Facts, Point

# These can change a time, but not what is launched or allocated.
_HARDWARE = ("host", "cpu", "gpu_uuid", "clock", "memory clock", "shared_gpu")
_CLOCK_RATIO = 1.03
_MOST_KERNELS = 3
_UNSTORED = "The script's files are not stored, so they may have changed. No recorded version did."
_CONDITIONS = {
    "shared_gpu": "another process has had the GPU open",
    "throttled": "the GPU has been throttled",
}


def sides(
    database: Database, series_id: str, old_job: str | None, new_job: str | None
) -> tuple[StoredResult, StoredResult] | None:
    """Returns the results before and after a step, or None for imported points."""
    if not (old_job and new_job):
        return None
    old, new = (stored_comparisons.of_series(database, job_id, series_id) for job_id in (old_job, new_job))
    return (old, new) if old and new else None


def explain(
    database: Database, series_id: str, metric: str, track: Sequence[Point], index: int, facts: Facts
) -> Explanation:
    before, after = (
        track[max(index - environment_changes.BEFORE, 0) : index],
        track[index : index + environment_changes.AFTER],
    )
    known = [[facts[point.environment_id] for point in side] for side in (before, after)]
    changes = environment_changes.across(*known) | environment_changes.between(known[0][-1], known[1][0])
    conditions = {
        flag: f"Since then {text}."
        for flag, text in _CONDITIONS.items()
        if all(flag in point.flags for point in after) and not any(flag in point.flags for point in before)
    }
    evidence, is_same_code = list(conditions.values()), False
    memory, is_unstored = None, False
    if "shared_gpu" in conditions:
        changes["shared_gpu"] = "another process on the GPU"
    if both := sides(database, series_id, before[-1].job_id, after[0].job_id):
        old, new = both
        changes |= _clock_changes(old.result, new.result, is_throttled="throttled" in after[0].flags)
        compared = stored_comparisons.compare(old, new)
        work, parts = _evidence(compared, metric), script_change.parts(old.result, new.result)
        work = [*parts, *work] if metric == SCRIPT_HEADLINE else [*work, *parts]
        evidence = script_change.unlike(old.result, new.result) + work + evidence
        memory = compared.memory if metric == "memory" else None
        is_unstored = not code_changes.are_stored(old, new)
        is_same_code = not is_unstored and _code(old) == _code(new)
    is_exact = metric in METRICS and METRICS[metric].is_exact
    suspects = [text for name, text in changes.items() if not (is_exact and name in _HARDWARE)]
    is_known = all(map(any, known)) and bool(both or after[0].commit)
    cause, summary = _likely_cause(suspects, is_same_code, is_known)
    if is_unstored and cause == "code" and not after[0].commit:
        cause, summary = "unknown", _UNSTORED
    elif evidence and cause == "code":
        summary = f"{evidence[0]} No recorded version changed."
    elif memory and memory_change.named(memory):
        summary = f"{summary} {memory_change.lead(memory)}"
    return Explanation(cause=cause, summary=summary, environment=list(changes.values()), evidence=evidence)


def _likely_cause(changes: list[str], is_same_code: bool, is_known: bool) -> tuple[Suspect, str]:
    if is_same_code:
        changed = f"What changed: {joined(changes)}." if changes else "No recorded version changed."
        return "environment", f"The same code ran on both sides. {changed}"
    if changes:
        return "either", f"The environment changed there too: {joined(changes)}."
    if is_known:
        return "code", "The code changed there, and no recorded version did."
    return "unknown", "These points do not say where they were measured."


def _code(side: StoredResult) -> object:
    benchmark, suite = side.case.benchmark, side.job.spec.get("suite")
    if isinstance(benchmark, SuiteBenchmark) and isinstance(suite, dict):
        return suite["source"], suite.get("data"), suite.get("import_roots"), suite.get("working_directory")
    return benchmark.setup, benchmark.stmt, benchmark.script


def _clock_changes(old: Result, new: Result, is_throttled: bool) -> dict[str, str]:
    """Describes changed GPU clocks. Throttling does not count, since new code can hit the power cap."""
    before, after = (one.environment.get("clocks") for one in (old, new))
    changes = {}
    if isinstance(before, dict) and isinstance(after, dict):
        for name, key in (("clock", "sm_mhz_high"), ("memory clock", "memory_mhz")):
            was, now = before.get(key), after.get(key)
            if not (isinstance(was, int) and isinstance(now, int)) or (is_throttled and name == "clock"):
                continue
            if max(was, now) > min(was, now) * _CLOCK_RATIO:
                changes[name] = f"GPU {name} {was:,} → {now:,} MHz"
    return changes


def _evidence(compared: Comparison, alerted: str) -> list[str]:
    """The first sentence becomes the summary, so it must bear on the metric that has the alert."""
    text = [words.stall_sentence(stall) for stall in compared.stalls if stall.change != "unclear"]
    text += [words.kernel_sentence(kernel) for kernel in compared.kernels[:_MOST_KERNELS]]
    counts = {
        name: f"{'FLOPs' if name == 'flops' else name.capitalize()} went from {values[0]} to {values[1]}."
        for name, metric in compared.metrics.items()
        if METRICS[name].is_exact and len(set(values := words.values(name, metric))) > 1
    }
    memory = [counts.pop("memory")] if "memory" in counts else []
    if alerted != "memory":
        return [*text, *counts.values(), *memory]
    if change := compared.memory:
        lines = [memory_change.line_sentence(line) for line in memory_change.named(change)]
        memory = [*lines, *memory] if lines else [*memory, memory_change.lead(change)]
        memory += [" ".join(said)] if (said := memory_change.context(change)) else []
    return [*memory, *text, *counts.values()]
