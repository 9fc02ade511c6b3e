"""Builds a finding about some of a call's operators, with their line, their stack and the saving."""

from collections import defaultdict
from collections.abc import Sequence

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose import frames
from syncpoint.diagnose.analysis import Analysis
from syncpoint.diagnose.roofline import floors
from syncpoint.diagnose.roofline.runs import OperatorRun, seconds_of
from syncpoint.diagnose.roofline.totals import label
from syncpoint.protocol.memory import KeptTensors
from syncpoint.protocol.trace import Line
from syncpoint.report.units import lines_label, seconds, share

# A smaller share of a call is not worth a change, and is within the error of these estimates.
SMALLEST_SAVING = 0.04
# A good matmul or convolution of an ordinary shape takes this many times its floor, and this long to start.
_USUAL_RATIO = 1.7
_STARTUP_SECONDS = 8e-6


def finding(
    kind: str,
    analysis: Analysis,
    runs: Sequence[OperatorRun],
    saving: float,
    message: str,
    fix: str,
    risk: str,
    at: OperatorRun | None = None,
) -> list[Finding]:
    """Returns nothing if the saving is small. The line is that of `at`, or else of most of the time."""
    if saving < SMALLEST_SAVING * analysis.times.period or not analysis.roofline:
        return []
    at = at or costliest(runs)
    line = at.origin.statement if at.origin else None
    return [
        Finding(
            kind=kind,
            message=f"{message} {gain(analysis, saving)}",
            file=line and line.file,
            line=line and line.number,
            stack=frames.shown_stack(at.origin),
            frame=frames.shown_library_frame(at.origin),
            operator=label(at),
            count=len(runs),
            saving=saving,
            fix=fix,
            risk=risk,
            operators=analysis.roofline.rows_of(runs),
        )
    ]


def gain(analysis: Analysis, saving: float) -> str:
    return f"A fix could save about {analysis.times.per_call(saving)}."


def costliest(runs: Sequence[OperatorRun]) -> OperatorRun:
    """Returns the longest run of the line that accounts for most time, preferring the forward pass."""
    by_line = defaultdict[Line | None, list[OperatorRun]](list)
    for run in runs:
        by_line[run.origin.statement if run.origin else None].append(run)
    return max(max(by_line.values(), key=seconds_of), key=lambda run: (not run.in_backward, run.seconds))


def where(runs: Sequence[OperatorRun]) -> str:
    """As in "on lines 2 and 4"."""
    origins = [run.origin.statement for run in runs if run.origin]
    return f"on {lines_label([*origins, *(run.line for run in runs)])}"


def time_taken(analysis: Analysis, time: float) -> str:
    return f"{seconds(time)} ({share(min(1, time / seconds_of(analysis.runs)))} of the GPU's time)"


def share_of_peak(runs: Sequence[OperatorRun]) -> str:
    return share(sum(run.floor_seconds for run in runs) / seconds_of(runs))


def excess(analysis: Analysis, run: OperatorRun, precision: str | None) -> float:
    """Returns how much longer it takes than a good kernel in that precision would."""
    if not (analysis.peaks and run.work and precision):
        return 0
    rate = floors.peak_of(analysis.peaks, precision)
    least = floors.floor(analysis.peaks, run.work.flops, rate, run.work.bytes).seconds
    return max(0, run.seconds - least * _USUAL_RATIO - _STARTUP_SECONDS)


def unexplained(analysis: Analysis, earlier: Sequence[Finding]) -> list[OperatorRun]:
    """Returns the runs that no earlier finding is about."""
    rows = (row for finding in earlier for row in finding.operators)
    return analysis.roofline.runs_outside(rows) if analysis.roofline else []


def variable_at(address: int, kept: KeptTensors | None) -> str | None:
    """Returns the shortest path from the benchmark's variables to a tensor."""
    return (
        min((one.path for one in kept.tensors if one.address == address), key=len, default=None)
        if kept
        else None
    )
