"""How findings and the breakdown are worded and ordered, alike on a page and in a terminal."""

from collections.abc import Sequence

from syncpoint.contract.diagnosis import Finding, Frame, LineCost, ModuleCost
from syncpoint.contract.result import Result
from syncpoint.report import causes
from syncpoint.report.units import plural, seconds

NO_FIX = "No fix is known for this one."

_TITLES = {
    "launch_bound": "Launch-bound",
    "side_stream": "A stream is never joined",
    "unsynced_timer": "Unsynchronized timer",
    "recompile": "Recompilation",
    "autotune": "cuDNN autotuning",
    "throttled": "Throttled",
    "shared_gpu": "Shared GPU",
}
_FILES = {"<stmt>": "Line", "<setup>": "Set-up, line"}
_LEADING_STALLS = 5
_FEW_FINDINGS = 3
_MOST_NAMED_LINES = 3
# Of a wait.
_NAMED_SHARE = 0.02
_MOST_MODULE_ROWS = 20
_NOTABLE_SLOWDOWN = 1.1


def title(finding: Finding) -> str:
    return (
        f"Stall: {causes.NAMES[finding.cause]}" if finding.cause else _TITLES.get(finding.kind, finding.kind)
    )


def place(frame: Frame) -> str:
    function = "" if frame.file == "<stmt>" else f", in {frame.function}"
    return (
        f"{_FILES[frame.file]} {frame.line}{function}"
        if frame.file in _FILES
        else f"{frame.file}:{frame.line}{function}"
    )


def key_frames(finding: Finding) -> list[Frame]:
    """The user's innermost line in each file, and the library's frame."""
    users = {frame.file: frame for frame in finding.stack if frame.file in _FILES}
    return [*users.values(), *([finding.frame] if finding.frame else [])]


def leading_and_minor(findings: Sequence[Finding]) -> tuple[list[Finding], list[Finding]]:
    """A real model has dozens of stalls, of which few matter."""
    if len(findings) <= _FEW_FINDINGS:
        return list(findings), []
    stalls = [finding for finding in findings if finding.kind == "stall"]
    shown = [finding for finding in stalls if not finding.harmless][:_LEADING_STALLS]
    minor = [finding for finding in stalls if finding not in shown]
    return [finding for finding in findings if finding.kind != "stall" or finding in shown], minor


def minor_label(minor: Sequence[Finding]) -> str:
    kind = "harmless stall" if all(finding.harmless for finding in minor) else "smaller stall"
    cost = seconds(sum(finding.saving or 0 for finding in minor))
    return f"{plural(len(minor), kind)}, costing {cost} a call in all"


def waiting(line: LineCost) -> str:
    notable = [one for one in line.waited_for if one.seconds > line.wait * _NAMED_SHARE]
    parts = [
        f"{'its own work' if line.file == '<stmt>' and one.line == line.line else f'line {one.line}'} "
        f"({seconds(one.seconds)})"
        for one in notable[:_MOST_NAMED_LINES]
    ]
    others = f" and {plural(len(notable) - len(parts), 'more line')}" if len(notable) > len(parts) else ""
    return f"waits for {', '.join(parts)}{others}" if parts else "stalls, but found the GPU idle"


def observer_effect(result: Result) -> str:
    if not result.diagnosis:
        return ""
    observed, timed = result.diagnosis.total.host, result.metrics["host"].median
    if observed < timed * _NOTABLE_SLOWDOWN:
        return "The figures are of one typical call."
    return (
        f"The figures are of one typical call under observation, which slows the host: it took "
        f"{seconds(observed)}, against {seconds(timed)} when timed."
    )


def module_depth(modules: Sequence[ModuleCost]) -> int:
    """As deep as makes a table that can be taken in at a glance."""
    depths = sorted(module.depth for module in modules)
    return (
        depths[-1]
        if len(depths) <= _MOST_MODULE_ROWS
        else max(depths[_MOST_MODULE_ROWS] - 1, min(1, depths[-1]))
    )
