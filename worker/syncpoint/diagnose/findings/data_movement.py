"""Reports a large share of the GPU's time in operators that only copy, cast or concatenate."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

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

# A cat that mostly copies one input again is appending to it.
_APPENDED_SHARE = 0.2
# A compiler can fuse a copy into elementwise work beside it, but not into a matmul or a convolution.
_FUSED_SHARE = 0.5
_COMPILING = "Compiling takes time, and its kernels may round differently."


class _Advice(NamedTuple):
    verb: str
    fix: str
    risk: str
    # Of the operators' time.
    saved_share: float = 1


_APPENDING = _Advice(
    "concatenate",
    "Allocate the whole tensor once and write each new part into its slice, as with a KV cache. To join "
    "many parts, keep them in a list and call torch.cat once.",
    "The largest size must be known, and writing in place can break autograd.",
)
_JOINING = _Advice(
    "concatenate",
    "Apply the next operator to each part, so that they need no joining. Or use torch.compile, which has "
    "elementwise work write straight into the result.",
    _COMPILING,
    _FUSED_SHARE,
)
_CASTING_WEIGHTS = _Advice(
    "cast",
    "Autocast casts the weights anew in each of its blocks, so for inference convert the model once, with "
    "model.to(dtype).",
    "Whatever was computed or stored in the wider dtype loses precision.",
)
_CASTING = _Advice(
    "cast",
    "Keep the tensor in the dtype that it is used in. Where it is widened for precision, as in a norm, use "
    "a fused operator such as F.rms_norm, or torch.compile: both cast as they read.",
    "A narrower dtype loses precision, and a fused kernel may round differently.",
    _FUSED_SHARE,
)
_REPEATING = _Advice(
    "repeat",
    "Let broadcasting do it, or use .expand(), which copies nothing.",
    "An expanded tensor cannot be written in place, and a reshape of it copies after all.",
)
_CLONING = _Advice(
    "copy",
    "Drop a .clone() or .contiguous() that is not needed. Keep the tensor in the layout that it is used "
    "in, since a reshape or a matmul of a permuted tensor copies it.",
    "Without a clone, a later write in place changes both tensors.",
)
_REARRANGING = _Advice(
    "copy",
    "Use torch.compile, which folds a pad, a roll or a write to a slice into the elementwise work beside "
    "it. Or have that work use slices itself, with out= for its result.",
    _COMPILING,
    _FUSED_SHARE,
)


def detect(context: Context) -> list[Finding]:
    if not (analysis := context.analysis):
        return []
    copies = [run for run in about.unexplained(analysis, context.earlier) if run.family == "copy"]
    is_the_benchmark = len(copies) == len(analysis.runs) <= _MOST_MEASURED_COPIES
    if not copies or is_the_benchmark or seconds_of(copies) < _LARGE_SHARE * seconds_of(analysis.runs):
        return []
    # In training, the weights must stay in the wider dtype.
    held = None if any(run.in_backward for run in analysis.runs) else analysis.profile.detailed[0].held
    weights = {block.address for block in (held.blocks if held else ()) if block.role == "parameters"}
    by_advice = defaultdict[_Advice, list[OperatorRun]](list)
    for run in copies:
        by_advice[_advice_for(run, weights)].append(run)
    found = []
    for (verb, fix, risk, saved_share), runs in by_advice.items():
        worst = about.costliest(runs)
        moved = quantity(sum(run.work.bytes for run in runs if run.work), "bytes")
        called = next((name for name in worst.chain if name.startswith("aten::")), label(worst))
        largest = describe(max(worst.tensors[::-1], key=lambda tensor: tensor.elements))
        found += about.finding(
            "data_movement",
            analysis,
            runs,
            analysis.saving_of(seconds_of(runs) * saved_share, launches=int(len(runs) * saved_share)),
            f"Operators {about.where(runs)} that only {verb} tensors take "
            f"{about.time_taken(analysis, seconds_of(runs))}, and move {moved}. The largest is "
            f"{largest}, in {called}.",
            fix,
            risk,
        )
    return found


def _advice_for(run: OperatorRun, weights: Collection[int]) -> _Advice:
    if "cat" in run.name:
        sizes = [tensor.elements for tensor in run.tensors]
        return _APPENDING if sum(sizes) - max(sizes) < sum(sizes) * _APPENDED_SHARE else _JOINING
    if len({tensor.dtype for tensor in run.tensors}) > 1:
        return _CASTING_WEIGHTS if run.tensors[-1].address in weights else _CASTING
    if any("repeat" in name or "tile" in name for name in run.chain):
        return _REPEATING
    return _CLONING if "aten::clone" in run.chain else _REARRANGING
