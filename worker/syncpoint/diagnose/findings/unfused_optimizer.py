"""Reports an optimizer that makes many passes over its tensors, where its fused form makes one."""

import re
from collections import defaultdict
from collections.abc import Sequence

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose import operator_findings as about
from syncpoint.diagnose.analysis import Analysis
from syncpoint.diagnose.findings import Context
from syncpoint.diagnose.frames import is_compiled
from syncpoint.diagnose.roofline.runs import OperatorRun, seconds_of
from syncpoint.protocol.trace import NANOSECOND
from syncpoint.report.units import plural

# Only these have a fused kernel for the GPU.
_STEP = re.compile(r"Optimizer\.step#(Adam|AdamW|SGD)\.step")
# The share of the memory's peak that the fused kernels reach.
_FUSED_SHARE = 0.7
# The fused form still goes through its tensors in Python.
_SAVED_HOST_SHARE = 0.6


def detect(context: Context) -> list[Finding]:
    if not (
        (analysis := context.analysis) and analysis.peaks and (held := analysis.profile.detailed[0].held)
    ):
        return []
    by_optimizer = defaultdict[str, list[OperatorRun]](list)
    for run in analysis.runs:
        step = next(filter(None, map(_STEP.match, run.chain)), None)
        if step and not is_compiled(run.chain) and _is_torchs_own(run):
            by_optimizer[step[1]].append(run)
    found = []
    for name, runs in by_optimizer.items():
        if any(run.name.startswith("_fused_") for run in runs):
            continue
        # It reads the gradients, and reads and writes the parameters and their state.
        moved = sum(
            3 * one.parameter_bytes + 2 * one.state_bytes for one in held.optimizers if one.name == name
        )
        if not moved:
            continue
        on_gpu = analysis.saving_of(seconds_of(runs) - moved / (analysis.peaks.memory * _FUSED_SHARE))
        found += about.finding(
            "unfused_optimizer",
            analysis,
            runs,
            max(on_gpu, min(_host_seconds(analysis, runs) * _SAVED_HOST_SHARE, analysis.idle)),
            f"{name}'s step {about.where(runs)} is not fused. It makes a pass over the parameters or their "
            "state for each arithmetic step, in "
            f"{plural(sum(len(run.calls) for run in runs), 'launch', 'launches')} that take "
            f"{about.time_taken(analysis, seconds_of(runs))}.",
            f"Pass fused=True to torch.optim.{name}, in place of any foreach argument. It makes one pass.",
            "It rounds differently. The parameters must be dense floating-point tensors on the GPU.",
        )
    return found


def _is_torchs_own(run: OperatorRun) -> bool:
    """Leaves out a closure's work, and another library's optimizer of the same name."""
    return bool(run.origin and run.origin.file.startswith("torch/optim/") and not run.in_backward)


def _host_seconds(analysis: Analysis, runs: Sequence[OperatorRun]) -> float:
    """Returns the host's time from the step's first launch to its last, if the host is the limit."""
    calls = [call for run in runs for call in run.matches]
    if not calls or analysis.bottleneck.limit not in ("launching", "host"):
        return 0
    typical = analysis.typical
    lasted = max(call.end for call in calls) - min(call.start for call in calls)
    return lasted * min(NANOSECOND, analysis.times.host / (typical.end - typical.start))
