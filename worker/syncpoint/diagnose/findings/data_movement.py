"""Reports a large share of the GPU's time in operators that only copy, cast or concatenate."""

from collections import defaultdict

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose import operator_findings as about
from syncpoint.diagnose.findings import Context
from syncpoint.diagnose.roofline.runs import OperatorRun, seconds_of
from syncpoint.diagnose.roofline.totals import describe, label
from syncpoint.report.units import quantity

# Any model has some: autocast's casts, and attention's reshapes.
_LARGE_SHARE = 0.3
# With no more than this and nothing else, copying is what the benchmark is for.
_MOST_MEASURED_COPIES = 2

# Each has its verb, its fix and that fix's risk.
_ADVICE = {
    "cat": (
        "concatenate",
        "Allocate the whole tensor once and write each new part into its slice, as with a KV cache. To join "
        "many parts, keep them in a list and call torch.cat once.",
        "The largest size must be known, and writing in place can break autograd.",
    ),
    "cast": (
        "cast",
        "Keep the tensor in the dtype that it is used in. Autocast casts the weights anew in each of its "
        "blocks, so for inference convert the model once, with model.to(dtype).",
        "Whatever was computed or stored in the wider dtype loses precision.",
    ),
    "repeat": (
        "repeat",
        "Let broadcasting do it, or use .expand(), which copies nothing.",
        "An expanded tensor cannot be written in place, and a reshape of it copies after all.",
    ),
    "copy": (
        "copy",
        "Drop a .clone() or .contiguous() that is not needed. Keep the tensor in the layout that it is used "
        "in, since a reshape or a matmul of a permuted tensor copies it.",
        "Without a clone, a later write in place changes both tensors.",
    ),
}


def detect(context: Context) -> list[Finding]:
    if not (analysis := context.analysis):
        return []
    copies = [run for run in about.unexplained(analysis, context.earlier) if run.family == "copy"]
    is_the_benchmark = len(copies) == len(analysis.runs) <= _MOST_MEASURED_COPIES
    if not copies or is_the_benchmark or seconds_of(copies) < _LARGE_SHARE * seconds_of(analysis.runs):
        return []
    by_purpose = defaultdict[str, list[OperatorRun]](list)
    for run in copies:
        by_purpose[_purpose(run)].append(run)
    found = []
    for purpose, runs in by_purpose.items():
        (verb, fix, risk), worst = _ADVICE[purpose], about.costliest(runs)
        moved = quantity(sum(run.work.bytes for run in runs if run.work), "bytes")
        called = next((name for name in worst.chain if name.startswith("aten::")), label(worst))
        largest = describe(max(worst.tensors[::-1], key=lambda tensor: tensor.elements))
        found += about.finding(
            "data_movement",
            analysis,
            runs,
            analysis.saving_of(seconds_of(runs), launches=len(runs)),
            f"Operators {about.where(runs)} that only {verb} tensors take "
            f"{about.time_taken(analysis, seconds_of(runs))}, and move {moved}. The largest is "
            f"{largest}, in {called}.",
            fix,
            risk,
        )
    return found


def _purpose(run: OperatorRun) -> str:
    if "cat" in run.name:
        return "cat"
    if len({tensor.dtype for tensor in run.tensors}) > 1:
        return "cast"
    return "repeat" if any("repeat" in name or "tile" in name for name in run.chain) else "copy"
