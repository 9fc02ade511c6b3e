"""Reports where torch.compile had to end one graph and start another, or gave up on a function."""

import itertools
from collections.abc import Sequence

from syncpoint.contract.diagnosis import Finding, Frame
from syncpoint.diagnose import operator_findings as about
from syncpoint.diagnose.analysis import Analysis
from syncpoint.diagnose.findings import Context, located
from syncpoint.diagnose.roofline.runs import OperatorRun
from syncpoint.protocol.observations import GraphBreak
from syncpoint.protocol.trace import Line, StackFrame
from syncpoint.report.units import joined, lines_label, plural, source_line
from syncpoint.snippets.pasted import SETUP_NAME

_REGION = "Torch-Compiled Region"
_COMPILED_ENTRY = "torch/_dynamo/eval_frame.py"
_MOST_NAMED = 5
# The host's time to leave one graph and enter the next.
_BREAK_SECONDS = 30e-6
# Elementwise work that runs uncompiled would mostly be fused.
_FUSED_SHARE = 0.5


def detect(context: Context) -> list[Finding]:
    if not ((analysis := context.analysis) and (compiler := context.observed.compiler)):
        return []
    # The set-up may have compiled functions that the timed call never runs.
    ran = {
        one.stack[-1][:2]: (one, frame) for one in compiler.graph_breaks if (frame := _running(one, analysis))
    }
    if not ran:
        return []
    breaks, entry = [one for one, _ in ran.values()], next(iter(ran.values()))[1]
    places = [source_line(*at) for at in ran]
    if len(ran) > 1 and {file for file, _ in ran} == {SETUP_NAME}:
        places = [f"{lines_label(Line(None, number) for _, number in ran)} of the set-up"]
    places[_MOST_NAMED:] = [f"{len(places) - _MOST_NAMED:,} more"] * (len(places) > _MOST_NAMED)
    reasons = list(dict.fromkeys(one.reason.rstrip(".") for one in breaks))[:_MOST_NAMED]
    message = (
        f"torch.compile has {plural(len(breaks), 'graph break')}, on {joined(places)}, and fuses nothing "
        f"across {'it' if len(breaks) == 1 else 'them'}. It says: {'; '.join(reasons)}."
    )
    if skipped := sorted({one.stack[0][2] for one in breaks if one.skips_function}):
        message += f" It gave up on {joined([f'{name}()' for name in skipped])}, which runs uncompiled."
    on_host = min(analysis.idle, _BREAK_SECONDS * len(breaks))
    saving = max(analysis.saving_of(_unfused_seconds(analysis.runs, breaks)), on_host)
    file, number, _ = breaks[0].stack[-1]
    is_in_repository = entry.statement and entry.statement.file and file in analysis.profile.sources
    return [
        Finding(
            kind="graph_break",
            message=f"{message} {about.gain(analysis, saving)}" if saving else message,
            **located(Line(file, number) if is_in_repository else entry.statement),
            stack=[_shown(analysis, *one.stack[-1]) for one in breaks[:_MOST_NAMED]],
            count=len(breaks),
            saving=saving or None,
            fix="Move those lines out of the compiled function, or put logging and prints under "
            "`if not torch.compiler.is_compiling():`. With fullgraph=True, any new break is an error.",
            risk="Whatever those lines logged or checked is then left out.",
        )
    ]


def _running(found: GraphBreak, analysis: Analysis) -> StackFrame | None:
    """Returns a frame of the function that was being compiled, or of the part of it that follows a break."""
    if not found.stack:
        return None
    file, _, function = found.stack[0]
    frames = (frame for frame in analysis.profile.frames if _is_in(frame, file, function))
    # The call may run the same function uncompiled, as the baseline of a comparison does.
    return next((frame for frame in frames if any(one.file == _COMPILED_ENTRY for one in frame.stack)), None)


def _is_in(frame: StackFrame, file: str, function: str) -> bool:
    name = frame.function.rpartition(".")[2]
    return frame.file == file and (name == function or f"resume_in_{function}_at" in name)


def _shown(analysis: Analysis, file: str, line: int, function: str) -> Frame:
    text = "".join(analysis.profile.source_lines.get(file, [])[line - 1 : line]).strip()
    return Frame(
        file=file, line=line, function=function, code=text, is_users=file in analysis.profile.sources
    )


def _unfused_seconds(runs: Sequence[OperatorRun], breaks: Sequence[GraphBreak]) -> float:
    """Where generated kernels meet across a break, fusing them would save about the shorter one."""

    def region(run: OperatorRun) -> str | None:
        regions = [name for name in run.chain if name.startswith(_REGION)]
        return regions[-1] if regions and run.kernel.startswith("triton_") else None

    across = sum(
        min(before.seconds, after.seconds)
        for before, after in itertools.pairwise(runs)
        if region(before) and region(after) not in (None, region(before))
    )
    skipped = [(one.stack[0][0], one.stack[0][2]) for one in breaks if one.skips_function]
    uncompiled = (
        run.seconds
        for run in runs
        if run.family in ("other", "copy") and run.origin and any(_is_in(run.origin, *at) for at in skipped)
    )
    return across + sum(uncompiled) * _FUSED_SHARE
