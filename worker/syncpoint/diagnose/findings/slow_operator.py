"""Reports an operator that takes much of the call and runs far below its floor, whatever the reason."""

import re
from collections import defaultdict

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose import operator_findings as about
from syncpoint.diagnose.findings import Context
from syncpoint.diagnose.roofline import models
from syncpoint.diagnose.roofline.runs import OperatorRun, seconds_of
from syncpoint.diagnose.roofline.totals import describe_inputs, label
from syncpoint.protocol.observations import Environment
from syncpoint.report.kernels import short_name
from syncpoint.report.units import joined, quantity, seconds

# Ordinary kernels reach a fifth of their floor's speed or more, and random access about a tenth.
_SLOW_SHARE = 0.055
# The saving is that of reaching this share.
_MODEST_SHARE = 0.1
_LARGE_SHARE = 0.15
# A shorter kernel may be too small to fill the GPU, which no rewrite of it would change.
_SHORTEST_SECONDS = 40e-6

_SAME_VALUES = (
    "Check that the new form gives the same values, and time it: this is a likely cause, not a proven one."
)
# What is often behind an operator's slowness. Each pattern is searched for in its name and its kernel's.
_HINTS = (
    (
        r"indexing_backward",
        "This kernel adds up repeated indices one after the other. For x[ids], use x.index_select(0, ids) or "
        "F.embedding, and for index_put_ with accumulate, index_add_. These add in no fixed order, so "
        "torch.use_deterministic_algorithms(True) makes them slow too.",
    ),
    (
        r"adaptive_\w+_pool",
        "It gives each output one thread, so a few outputs leave most of the GPU idle. Reshape, and use mean "
        "or amax over the windows' dimensions.",
    ),
    (
        r"^(scatter_(add|reduce)|index_add|index_reduce|histc|bincount|embedding_dense_backward)",
        "Many elements probably go to few places, and atomic additions there take turns, above all in 16 "
        "bits. Accumulate in float32, or sort the indices and use torch.segment_reduce.",
    ),
    (
        r"upsample\w+_backward",
        "All the outputs add to their few inputs atomically, one after the other. Use channels_last, whose "
        "kernel spreads those additions over the channels. To enlarge a 1 × 1 map, use .expand().",
    ),
    (
        r"^\w*mm ",
        "Its matrices are too small or too thin for a matmul's tiles. Fold the batch into one large matmul, "
        "or, for tiny matrices, multiply elementwise and sum.",
    ),
)
# The same, for an operator along one dimension that has no more rows than this.
_FEW_ROWS = 64
_FEW_ROWS_HINTS = (
    (
        r"scan_outer_dim|scan_innermost_dim",
        "A scan runs in parallel only across its other dimensions, and here those are small. Scan each long "
        "row or column alone, as a 1D tensor, which has a kernel that uses the whole GPU.",
    ),
    (
        r"^(kthvalue|(nan)?median|mode) ",
        "It gives each row one block of threads, so a few long rows leave most of the GPU idle. Use sort or "
        "topk, which spread a row over the GPU.",
    ),
)
_STRIDED = "Its input is strided, so each read fetches mostly unused bytes. Keep that tensor contiguous."
_GENERAL = (
    "No cause is known for this one. Try the work along the last dimension of a contiguous tensor, another "
    "operator that gives the same result, or torch.compile, which writes its own kernel."
)


def detect(context: Context) -> list[Finding]:
    if not (analysis := context.analysis):
        return []
    groups = defaultdict[object, list[OperatorRun]](list)
    for run in about.unexplained(analysis, context.earlier):
        is_slow = run.seconds > _SHORTEST_SECONDS and 0 < run.floor_seconds < run.seconds * _SLOW_SHARE
        if is_slow and run.family != "transfer":
            groups[run.name.removesuffix("_backward")].append(run)
    found = []
    for runs in groups.values():
        time, least = seconds_of(runs), sum(run.floor_seconds for run in runs)
        if time < _LARGE_SHARE * seconds_of(analysis.runs):
            continue
        worst = max(runs, key=lambda run: run.seconds)
        assert worst.work and worst.floor
        needs = quantity(
            *((worst.work.flops, "FLOP") if worst.floor.bound == "compute" else (worst.work.bytes, "bytes"))
        )
        found += about.finding(
            "slow_operator",
            analysis,
            runs,
            analysis.saving_of(time - least / _MODEST_SHARE),
            f"{label(worst)} {about.where(runs)} takes {about.time_taken(analysis, time)}, and reaches "
            f"{about.share_of_peak(runs)} of the peak. With {describe_inputs(worst)}, it takes "
            f"{seconds(worst.seconds)} in the kernel {short_name(worst.kernel)}, where its {needs} need "
            f"{seconds(worst.floor_seconds)}.",
            _hint(worst, context.observed.environment or {}),
            _SAME_VALUES,
            at=worst,
        )
    return found


def _hint(run: OperatorRun, environment: Environment) -> str:
    if run.family == "convolution":
        return _convolution_hint(run, environment)
    hints = (*_HINTS, *(_FEW_ROWS_HINTS if _has_few_rows(run) else ()))
    known = (hint for pattern, hint in hints if re.search(pattern, f"{run.name} {run.kernel}"))
    # Each read fetches 32 bytes, of which such a tensor uses one element.
    is_strided = any(
        one.elements > 1
        and all(stride > 1 for size, stride in zip(one.sizes, one.strides, strict=True) if size > 1)
        for one in run.tensors
    )
    return next(known, _STRIDED if is_strided else _GENERAL)


def _has_few_rows(run: OperatorRun) -> bool:
    if not (run.operator and run.tensors and (sizes := run.tensors[0].sizes)):
        return False
    # kthvalue's k comes before its dim.
    dimension = models.dimension_of(run.operator, after=int(run.name == "kthvalue"))
    length = sizes[-1 if dimension is None else dimension]
    return run.tensors[0].elements <= _FEW_ROWS * length


def _convolution_hint(run: OperatorRun, environment: Environment) -> str:
    image = run.tensors[0]
    is_untried = {
        "torch.backends.cudnn.benchmark = True": not environment.get("cudnn_benchmark"),
        "channels_last": len(image.sizes) > 3 and image.strides[1] != 1,
        "cudnn.deterministic = False": environment.get("cudnn_deterministic"),
    }
    tries = [setting for setting in is_untried if is_untried[setting]] or ["a smaller window or fewer groups"]
    return (
        "cuDNN chose a poor kernel, or has no good one, as for many grouped and 3D convolutions. "
        f"Try {joined(tries)}."
    )
