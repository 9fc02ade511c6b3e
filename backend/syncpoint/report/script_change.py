"""Words how two runs of a script differ, beyond what the gated metrics show."""

from syncpoint.contract.job import SuiteCase
from syncpoint.contract.result import Result
from syncpoint.contract.script import ScriptReport
from syncpoint.report import script
from syncpoint.report.units import seconds

# The same as wall's default threshold.
_NOTABLE_SHARE = 0.05


def unlike(baseline: Result, candidate: Result) -> list[str]:
    """Warns if one side's step is another unit of work than the other's."""
    old, new = _unit(baseline.script), _unit(candidate.script)
    return [f"The two sides time different things: {old}, then {new}."] if old != new else []


def _unit(report: ScriptReport | None) -> str:
    if not report:
        return "a call"
    if not (step := report.step):
        return "a script's whole run"
    ends = {"line": "a chosen line", "optimizer": "the optimizer", "loader": "a batch", "model": "the model"}
    counts = script.repeated_parts(step)
    return f"a step that ends with {ends[step.kind]}" + (counts and f" and has {counts}")


def has_slower_mean(result: Result) -> bool:
    """Says whether a script's `loop` is clearly slower in a comparison that found nothing else slower."""
    compared = result.comparison
    if not (result.script and compared and not compared.error and compared.verdict != "slower"):
        return False
    loop = compared.metrics.get("loop")
    return bool(loop and loop.low and loop.low > 1 + _NOTABLE_SHARE)


def slower_mean(result: Result) -> list[str]:
    if not (has_slower_mean(result) and result.comparison and result.baseline):
        return []
    loop = result.comparison.metrics["loop"]
    return [
        f"The mean step (loop) went from {seconds(loop.baseline)} to {seconds(loop.candidate)}. That is not "
        "gated, and the median step (wall) leaves out work that only some steps have.",
        *parts(result.baseline, result),
    ]


def parts(baseline: Result, candidate: Result) -> list[str]:
    """Describes the parts of the mean step that changed notably, the largest change first."""
    if not (baseline.script and baseline.script.step and candidate.script and candidate.script.step):
        return []
    old, new = _by_part(baseline), _by_part(candidate)
    added = {name: new.get(name, 0) - old.get(name, 0) for name in old | new}
    least = _NOTABLE_SHARE * min(side.metrics["loop"].median for side in (baseline, candidate))
    return [
        f"{name} went from {seconds(old[name]) if old.get(name) else 'nothing'} to "
        f"{seconds(new[name]) if new.get(name) else 'nothing'} of the mean step."
        for name in sorted(added, key=lambda name: -abs(added[name]))
        if abs(added[name]) > least
    ]


def _by_part(result: Result) -> dict[str, float]:
    assert result.script
    loop, wait = result.metrics["loop"].median, result.metrics.get("input_wait")
    found = {"The wait for data (input_wait)": float(wait.median)} if wait else {}
    # A loader's restart is part of the wait.
    for work in (one for one in result.script.periodic if one.kind != "restart"):
        name = f"Periodic {script.PERIODIC[work.kind].removeprefix('other ')}"
        found[name] = found.get(name, 0) + work.share * loop
    return found


def replacement(case: SuiteCase, was_compared: bool) -> str:
    """Says what became of a script whose command differs in the base."""
    outcome = (
        "Both sides ran with the new arguments, so a slowdown from the arguments themselves would not show."
        if was_compared
        else "The base cannot run with the new arguments, so nothing was compared."
    )
    return f"The command changed from `{case.replaces}` to `{case.command}`. {outcome}"
