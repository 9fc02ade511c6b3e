"""Reports work that runs in float64 because one operand promoted the others."""

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose import operator_findings as about
from syncpoint.diagnose.analysis import Analysis
from syncpoint.diagnose.findings import Context
from syncpoint.diagnose.roofline.runs import OperatorRun, seconds_of
from syncpoint.diagnose.roofline.totals import describe, label
from syncpoint.protocol.operators import Tensor
from syncpoint.report.units import line_or_call

_NARROWER = ("float32", "float16", "bfloat16")
# float32 moves half the bytes, less what was float32 already.
_SAVED_SHARE = 0.4


def detect(context: Context) -> list[Finding]:
    if not (analysis := context.analysis):
        return []
    promotions = ((index, wide) for index, run in enumerate(analysis.runs) if (wide := _promoter(run)))
    if not (first := next(promotions, None)):
        return []
    index, wide = first
    runs = _downstream(analysis, index)
    name = about.variable_at(wide.address, context.observed.kept_at_last)
    culprit = f"`{name}` is" if name else "one operand is"
    return about.finding(
        "float64",
        analysis,
        runs,
        analysis.saving_of(sum(_saved(analysis, run) for run in runs)),
        f"{line_or_call(runs[0].line)} promotes {label(runs[0])} to float64, because {culprit} "
        f"{describe(wide)}. From there on, float64 work takes "
        f"{about.time_taken(analysis, seconds_of(runs))}.",
        f"Cast {f'`{name}`' if name else 'that operand'} to float32 once, where it is made, with .float(). "
        "NumPy's arrays are float64 unless told otherwise.",
        "The results have about 7 digits instead of 16, which can matter in a long sum.",
        at=runs[0],
    )


def _promoter(run: OperatorRun) -> Tensor | None:
    """A scalar promotes nothing, and a copy is a cast that someone asked for."""
    operands = [tensor for tensor in run.tensors if tensor.on_gpu and tensor.sizes]
    if run.name.endswith("_") or not any(tensor.dtype in _NARROWER for tensor in operands):
        return None
    return next((tensor for tensor in operands if tensor.dtype == "float64"), None)


def _downstream(analysis: Analysis, first: int) -> list[OperatorRun]:
    """Follows the promoted values, so that float64 which was chosen elsewhere is not counted."""
    found, promoted = [], set[int]()
    for run in analysis.runs[first:]:
        outputs = {output.address for output in run.outputs}
        wide = {tensor.address for tensor in run.tensors if tensor.dtype == "float64" and tensor.on_gpu}
        if _promoter(run) or wide & promoted or (wide and run.in_backward):
            found.append(run)
            promoted |= outputs | (wide if run.name.endswith("_") else set())
        else:
            promoted -= outputs
    return found


def _saved(analysis: Analysis, run: OperatorRun) -> float:
    # Some cards multiply float64 matrices as fast as float32 ones, and others 64 times as slowly.
    return about.excess(analysis, run, "float32") if run.precision else run.seconds * _SAVED_SHARE
