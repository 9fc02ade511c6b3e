"""Words and orders findings and the breakdown, in the same way for a page and for a terminal."""

from collections.abc import Sequence

from syncpoint.contract.diagnosis import Finding, Frame, LineCost, ModuleCost
from syncpoint.contract.findings import KINDS, Rank, title_of
from syncpoint.contract.memory import ModuleMemory
from syncpoint.contract.result import Result
from syncpoint.report import causes
from syncpoint.report.units import joined, plural, seconds
from syncpoint.snippets.pasted import SETUP_NAME, STMT_NAME

NO_FIX = "No fix is known for this one."

_FILES = {STMT_NAME: "Line", SETUP_NAME: "Set-up, line"}
_IDLE_CAUSES = {
    "input": "getting data",
    "cpu_tensors": "tensor work on the CPU",
    "python": "other Python",
    "launching": "launching kernels",
    "stalls": "catching up after stalls",
}
_LEADING_STALLS = 5
_FEW_FINDINGS = 3
_MOST_NAMED_LINES = 3
# A line whose work took a smaller share of a wait is not named.
_NAMED_SHARE = 0.02
_MOST_MODULE_ROWS = 20
_NOTABLE_RATIO = 1.1
_NOTABLE_GPU_RATIO = 1.05
_NOTABLE_IDLE_SHARE = 0.02
# The factor by which a saving may differ from the slowdown that it explains.
_MOST_MISMATCH = 4


def title(finding: Finding) -> str:
    return title_of(finding.kind) + (f": {causes.NAMES[finding.cause]}" if finding.cause else "")


def tags(findings: Sequence[Finding]) -> dict[str, bool]:
    """Returns each title once, with whether all the findings that have it are harmless."""
    found: dict[str, bool] = {}
    for finding in findings:
        found[title(finding)] = found.get(title(finding), True) and bool(finding.harmless)
    return found


def new_since_baseline(result: Result) -> list[str]:
    """Describes the findings that may explain a regression, and that its baseline lacks."""
    baseline, compared = result.baseline, result.comparison
    if not (baseline and compared and compared.verdict == "slower"):
        return []
    if baseline.undiagnosed and not result.undiagnosed:
        return []
    slower = [compared.metrics[name] for name in ("wall", "busy") if name in compared.metrics]
    added = max((one.candidate - one.baseline for one in slower if one.verdict == "slower"), default=0)
    known = {(one.kind, one.operator) for one in baseline.findings}
    return [
        f"New finding: {title(one)}. {one.message}"
        for one in result.findings
        if (one.kind, one.operator) not in known and _may_explain(one, added)
    ]


def _may_explain(finding: Finding, added_seconds: float) -> bool:
    """A finding also appears when its saving just crosses a threshold, so it must fit the time added."""
    if finding.kind == "stall":
        # Stalls are compared one by one.
        return False
    if finding.kind not in KINDS or KINDS[finding.kind].rank == Rank.INVALID_FIGURES:
        return True
    saving = finding.saving or 0
    return added_seconds / _MOST_MISMATCH < saving < added_seconds * _MOST_MISMATCH


def frame_label(frame: Frame) -> str:
    function = "" if frame.file == STMT_NAME else f", in {frame.function}"
    return (
        f"{_FILES[frame.file]} {frame.line}{function}"
        if frame.file in _FILES
        else f"{frame.file}:{frame.line}{function}"
    )


def key_frames(finding: Finding) -> list[Frame]:
    """Returns the user's innermost line in each file, and the library's frame."""
    users = {frame.file: frame for frame in finding.stack if frame.is_users}
    return [*users.values(), *([finding.frame] if finding.frame else [])]


def leading_and_minor(findings: Sequence[Finding]) -> tuple[list[Finding], list[Finding]]:
    """Sets apart the stalls that another finding explains, and the smaller ones: a real model has dozens."""
    stalls = [finding for finding in findings if finding.kind == "stall"]
    shown = [finding for finding in stalls if not _explanation(finding, findings)]
    if len(findings) > _FEW_FINDINGS:
        shown = [finding for finding in shown if not finding.harmless][:_LEADING_STALLS]
    minor = [finding for finding in stalls if finding not in shown]
    return [finding for finding in findings if finding.kind != "stall" or finding in shown], minor


def _explanation(stall: Finding, findings: Sequence[Finding]) -> Finding | None:
    """A stall that is only a symptom has the fix of the finding that names its cause."""
    return next((one for one in findings if one.kind != "stall" and one.fix and one.fix == stall.fix), None)


def minor_label(minor: Sequence[Finding], findings: Sequence[Finding] = (), unit: str = "call") -> str:
    if all(explanations := [_explanation(stall, findings) for stall in minor]):
        titles = dict.fromkeys(f'"{title(one)}"' for one in explanations if one)
        return f"{plural(len(minor), 'stall')}, explained by {joined([*titles])}"
    kind = "harmless stall" if all(finding.harmless for finding in minor) else "smaller stall"
    cost = seconds(sum(finding.saving or 0 for finding in minor))
    return f"{plural(len(minor), kind)}, costing {cost} a {unit} in all"


def is_of_repository(lines: Sequence[LineCost]) -> bool:
    return bool(lines) and lines[0].file != STMT_NAME


def costliest(lines: Sequence[LineCost], most: int) -> list[LineCost]:
    """Returns the most expensive lines, in their original order."""
    kept = sorted(range(len(lines)), key=lambda index: -lines[index].host - lines[index].gpu)[:most]
    return [lines[index] for index in sorted(kept)]


def waiting(line: LineCost) -> str:
    if sum(one.seconds for one in line.waited_for) < line.wait / 2:
        return "stalls, with little or no work queued"
    notable = [one for one in line.waited_for if one.seconds > line.wait * _NAMED_SHARE]
    own = line.where
    parts = [
        f"{'its own work' if one.where == own else one.where} ({seconds(one.seconds)})"
        for one in notable[:_MOST_NAMED_LINES]
    ]
    others = f" and {plural(len(notable) - len(parts), 'more line')}" if len(notable) > len(parts) else ""
    return f"waits for {', '.join(parts)}{others}" if parts else "waits for many lines"


def observer_effect(result: Result) -> str:
    if not result.diagnosis:
        return ""
    total, host, busy = result.diagnosis.total, result.metrics["host"].median, result.metrics.get("busy")
    said = f"The figures are of one typical {result.unit}, and profiling it slows the host"
    is_notable = total.host > host * _NOTABLE_RATIO
    said += (
        f": it spent {seconds(total.host)} on this {result.unit}, and {seconds(host)} on a timed one."
        if is_notable
        else "."
    )
    if busy and total.gpu and max(total.gpu, busy.median) > min(total.gpu, busy.median) * _NOTABLE_GPU_RATIO:
        said += (
            f" Its GPU work adds up to {seconds(total.gpu)}, and busy is {seconds(busy.median)}: "
            "streams overlap, or calls vary."
        )
    return said


def idle_causes(result: Result) -> list[tuple[str, float]]:
    """Returns what the host does while the GPU is idle, the longest first, unless that is negligible."""
    if not (result.diagnosis and result.diagnosis.idle and result.diagnosis.total.launches):
        return []
    times = [(name, getattr(result.diagnosis.idle, field)) for field, name in _IDLE_CAUSES.items()]
    least = _NOTABLE_IDLE_SHARE * result.metrics["wall"].median
    if sum(time for _, time in times) < least:
        return []
    return sorted((one for one in times if one[1]), key=lambda one: -one[1])


def module_depth(modules: Sequence[ModuleCost | ModuleMemory]) -> int:
    """Returns the greatest depth at which the table of modules is still short."""
    depths = sorted(module.depth for module in modules)
    return (
        depths[-1]
        if len(depths) <= _MOST_MODULE_ROWS
        else max(depths[_MOST_MODULE_ROWS] - 1, min(1, depths[-1]))
    )
