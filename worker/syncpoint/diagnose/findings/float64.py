"""Reports work that runs in float64 because one operand promoted the others."""

from collections import defaultdict

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose import operator_findings as about
from syncpoint.diagnose.analysis import Analysis
from syncpoint.diagnose.findings import Context
from syncpoint.diagnose.roofline.runs import OperatorRun, seconds_of
from syncpoint.diagnose.roofline.totals import describe, label
from syncpoint.protocol.operators import Tensor
from syncpoint.protocol.trace import Line, StackFrame
from syncpoint.report.units import line_or_call

_NARROWER = ("float32", "float16", "bfloat16")
# float32 moves half the bytes, less what was float32 already.
_SAVED_SHARE = 0.4


def detect(context: Context) -> list[Finding]:
    if not (analysis := context.analysis):
        return []
    return [one for runs in _promoted(analysis).values() for one in _finding(context, analysis, runs)]


def _finding(context: Context, analysis: Analysis, runs: list[OperatorRun]) -> list[Finding]:
    # A later operator can mix dtypes too, but only because its operand was promoted before.
    made = {output.address for run in runs for output in run.outputs}
    promotions = [(run, wide) for run in runs if (wide := _promoter(run))]
    first, wide = max(promotions, key=lambda one: (one[1].address not in made, one[0].seconds))
    name = about.variable_at(wide.address, context.observed.kept_at_last)
    culprit = f"`{name}` is" if name else "one operand is"
    return about.finding(
        "float64",
        analysis,
        runs,
        analysis.saving_of(sum(_saved(analysis, run) for run in runs)),
        f"{line_or_call(first.line)} promotes {label(first)} to float64, because {culprit} "
        f"{describe(wide)}. From there on, float64 work takes "
        f"{about.time_taken(analysis, seconds_of(runs))}.",
        f"Cast {f'`{name}`' if name else 'that operand'} to float32 once, where it is made, with .float(). "
        "NumPy's arrays are float64 unless told otherwise.",
        "The results have about 7 digits instead of 16, which can matter in a long sum.",
        at=first,
    )


def _promoter(run: OperatorRun) -> Tensor | None:
    """A scalar promotes nothing, and a copy is a cast that someone asked for."""
    operands = [tensor for tensor in run.tensors if tensor.on_gpu and tensor.sizes]
    if run.is_in_place or not any(tensor.dtype in _NARROWER for tensor in operands):
        return None
    return next((tensor for tensor in operands if tensor.dtype == "float64"), None)


def _promoted(analysis: Analysis) -> dict[Line | None, list[OperatorRun]]:
    """Follows the values from each line that promotes, so that other float64 work is not counted for it."""
    found = defaultdict[Line | None, list[OperatorRun]](list)
    # The promoting line behind each address, and behind each frame of the forward pass.
    of_address, of_frame = dict[int, Line | None](), dict[StackFrame | None, Line | None]()
    for run in analysis.runs:
        wide = [tensor.address for tensor in run.tensors if tensor.dtype == "float64" and tensor.on_gpu]
        lines = [of_address[address] for address in wide if address in of_address]
        lines += [of_frame[run.origin]] if wide and run.in_backward and run.origin in of_frame else []
        lines += [run.line] if _promoter(run) else []
        for output in run.outputs:
            of_address.pop(output.address, None)
        if lines:
            found[lines[0]].append(run)
            of_frame[run.origin] = lines[0]
            written = [output.address for output in run.outputs] + (wide[:1] if run.is_in_place else [])
            of_address |= dict.fromkeys(written, lines[0])
    return found


def _saved(analysis: Analysis, run: OperatorRun) -> float:
    # Some cards multiply float64 matrices as fast as float32 ones, and others 64 times as slowly.
    return about.excess(analysis, run, "float32") if run.precision else run.seconds * _SAVED_SHARE
