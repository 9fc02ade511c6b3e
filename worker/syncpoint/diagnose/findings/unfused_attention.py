"""Reports attention that builds its whole score matrix: on SDPA's math path, or written out by hand."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose import frames
from syncpoint.diagnose import operator_findings as about
from syncpoint.diagnose.analysis import Analysis
from syncpoint.diagnose.findings import Context
from syncpoint.diagnose.roofline import floors, models
from syncpoint.diagnose.roofline.runs import OperatorRun, seconds_of
from syncpoint.protocol.operators import Operator
from syncpoint.protocol.peaks import Peaks

_MATH_PATH = "_scaled_dot_product_attention_math"
# The flash and cuDNN kernels take no larger head, and only they take grouped heads.
_LARGEST_FLASH_HEAD = 256
# The share of the peak that a fused kernel reaches at least, in 16 bits and in float32.
_FUSED_SHARE = {"float16": 0.15, "bfloat16": 0.15, "float32": 0.45}
_FUSED_STARTUP_SECONDS = 15e-6
# Between the two matmuls come at most a scale, a few masks, casts, the softmax and dropout.
_MOST_STEPS = 8
# What a scale, a mask or dropout runs. SDPA cannot do anything else to the scores, such as capping them.
_EXPRESSIBLE = re.compile(
    r"(mul|div|add|r?sub|masked_fill|where|copy|fill|native_dropout|eq|ne|(bitwise|logical)_\w+|tri[lu]|a?max)_?"
)
# The position of `need_weights` in the operator behind MultiheadAttention's fast path.
_FAST_PATH, _NEED_WEIGHTS = "aten::_native_multi_head_attention", 10
_ROUNDING = "A fused kernel rounds differently."


class _Attention(NamedTuple):
    runs: list[OperatorRun]
    # The sizes of its score matrix.
    scores: tuple[int, ...]
    flops: float
    dtype: str
    # What the message says of it, the fix and its risk.
    advice: tuple[str, str, str]


def detect(context: Context) -> list[Finding]:
    if not ((analysis := context.analysis) and analysis.peaks):
        return []
    groups = defaultdict[tuple[str, str, str], list[_Attention]](list)
    for one in (*_on_math_path(analysis.runs), *_written_out(analysis.runs)):
        groups[one.advice].append(one)
    found = []
    for (what, fix, risk), group in groups.items():
        backward = _backward_of(analysis, group)
        runs = [*(run for one in group for run in one.runs), *backward]
        # A fused backward takes about three times as long as its forward.
        fused = sum(_fused_seconds(one, analysis.peaks) for one in group) * (4 if backward else 1)
        largest = max((one.scores for one in group), key=math.prod)
        found += about.finding(
            "unfused_attention",
            analysis,
            runs,
            analysis.saving_of(seconds_of(runs) - fused),
            f"Attention {about.where(runs)} {what}. It builds the whole score matrix, {list(largest)}, and "
            f"takes {about.time_taken(analysis, seconds_of(runs))}.",
            fix,
            risk,
        )
    return found


def _fused_seconds(attention: _Attention, peaks: Peaks) -> float:
    dtype = attention.dtype if attention.dtype in _FUSED_SHARE else "float32"
    rate = floors.peak_of(peaks, dtype) or math.ulp(0)
    return attention.flops / (rate * _FUSED_SHARE[dtype]) + _FUSED_STARTUP_SECONDS


def _backward_of(analysis: Analysis, group: Sequence[_Attention]) -> list[OperatorRun]:
    origins = {run.origin for one in group for run in one.runs}
    sizes = {math.prod(one.scores) for one in group}
    return [
        run
        for run in analysis.runs
        if run.in_backward and run.origin in origins and (run.name == "bmm" or _touches(run, sizes))
    ]


def _touches(run: OperatorRun, sizes: set[int]) -> bool:
    return any(tensor.elements in sizes for tensor in run.tensors)


def _on_math_path(runs: Sequence[OperatorRun]) -> Iterator[_Attention]:
    for run in runs:
        if run.name == _MATH_PATH and run.operator and run.work:
            query, key = run.tensors[:2]
            reason, fix, risk = _why_not_fused(run.operator)
            advice = (f"fell back to SDPA's unfused math backend, because {reason}", fix, risk)
            yield _Attention([run], (*query.sizes[:-1], key.sizes[-2]), run.work.flops, query.dtype, advice)


def _why_not_fused(operator: Operator) -> tuple[str, str, str]:
    """Goes through what the memory-efficient kernel needs, since that one takes the most."""
    query, key, value, *mask = operator.tensors
    if query.dtype == "float64":
        return "no fused kernel takes float64", "Use float32 or bfloat16.", "The results have fewer digits."
    if any(len(one.sizes) != 4 for one in (query, key, value)):
        fix = "Reshape q, k and v to [batch, heads, length, head size], as with unsqueeze or flatten."
        return f"the fused kernels need 4 dimensions, and q is {list(query.sizes)}", fix, _ROUNDING
    if any(one.strides[-1] != 1 and one.sizes[-1] > 1 for one in (query, key, value, *mask)):
        fix = "Call .contiguous() on q, k, v and the mask."
        return "the last dimension of q, k, v or the mask is not contiguous", fix, _ROUNDING
    if query.sizes[0] != key.sizes[0]:
        fix = "Expand k and v to q's batch size, with .expand()."
        return "the fused kernels do not broadcast over the batch", fix, _ROUNDING
    head = query.sizes[-1]
    if (repeats := query.sizes[1] // key.sizes[1]) > 1:
        limit = "in float32" if query.dtype == "float32" else "with this mask" if mask else "here"
        limit = f"with a head size over {_LARGEST_FLASH_HEAD}" if head > _LARGEST_FLASH_HEAD else limit
        fix = f"Repeat K and V for each query head, as k.repeat_interleave({repeats}, 1). Drop enable_gqa."
        risk = f"The copies of K and V take {repeats} times their memory. {_ROUNDING}"
        return f"no fused kernel takes grouped heads {limit}", fix, risk
    if any(one.sizes[-1] % 8 for one in (query, value)):
        fix = f"Pad the head size to a multiple of 8 with zeros, and pass scale={head}**-0.5."
        return f"the head size of {head} is not a multiple of 8", fix, _ROUNDING
    return (
        "the fused ones are turned off, or refuse these arguments",
        "Remove any sdpa_kernel(SDPBackend.MATH) or enable_flash_sdp(False). To have torch say why it "
        "refuses, make the call under sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION).",
        _ROUNDING,
    )


def _written_out(runs: Sequence[OperatorRun]) -> Iterator[_Attention]:
    """Finds a softmax between a matmul that makes its input and one that takes its output."""
    for index, softmax in enumerate(runs):
        if (
            "softmax" not in softmax.name
            or "log" in softmax.name
            or softmax.in_backward
            or not softmax.tensors
        ):
            continue
        scores = softmax.tensors[0]
        if softmax.operator and models.dimension_of(softmax.operator) not in (None, len(scores.sizes) - 1):
            continue
        before = _up_to_matmul(runs[max(0, index - _MOST_STEPS) : index][::-1])
        after = _up_to_matmul(runs[index + 1 : index + 1 + _MOST_STEPS])
        if not (before and after and before[-1].operator and after[-1].operator):
            continue
        (query, key), (weights, value) = (
            models.factors(before[-1].operator),
            models.factors(after[-1].operator),
        )
        shape = (*query.sizes[:-1], key.sizes[-1])
        if (
            weights.sizes == shape
            and weights.elements == scores.elements
            and query.sizes[-1] <= _LARGEST_FLASH_HEAD
        ):
            between = [run for run in (*before[:-1], *after[:-1]) if _touches(run, {scores.elements})]
            flops = 2 * scores.elements * (query.sizes[-1] + value.sizes[-1])
            parts = [before[-1], softmax, after[-1], *between]
            if _FAST_PATH in softmax.chain or all(_EXPRESSIBLE.fullmatch(run.name) for run in between):
                yield _Attention(parts, scores.sizes, flops, query.dtype, _advice_for(softmax))


def _up_to_matmul(runs: Sequence[OperatorRun]) -> Sequence[OperatorRun]:
    end = next((index for index, run in enumerate(runs) if run.family == "matmul"), None)
    return runs[: end + 1] if end is not None and runs[end].name in ("bmm", "baddbmm") else ()


def _advice_for(softmax: OperatorRun) -> tuple[str, str, str]:
    library = [f"{one.file}:{one.function}" for one in frames.library_frames(softmax.origin)]
    fix = (
        "Call torch.nn.functional.scaled_dot_product_attention(q, k, v), with any mask or bias as attn_mask."
    )
    chain = softmax.operator.chain if softmax.operator else ()
    if fast_path := next((one for one in chain if one.name == _FAST_PATH), None):
        setting = "torch.backends.mha.set_fastpath_enabled(False), since that path cannot fuse a mask."
        fix = f"Call {setting}"
        if any(fast_path.arguments.values[_NEED_WEIGHTS : _NEED_WEIGHTS + 1]):
            fix = f"Pass need_weights=False to MultiheadAttention. If it has a mask, also call {setting}"
    elif any("MultiheadAttention" in one for one in library):
        fix = "Pass need_weights=False to MultiheadAttention, so that it calls a fused kernel."
    elif any(one.startswith("transformers/") for one in library):
        fix = 'Load the model with attn_implementation="sdpa", if its architecture has that.'
    risk = f"The weights are no longer returned, and the scores can only be scaled and added to. {_ROUNDING}"
    return "is written out as two matmuls and a softmax", fix, risk
