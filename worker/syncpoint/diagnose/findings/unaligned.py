"""Reports matmuls and convolutions that cannot use the fast tensor-core kernels, because of an odd size."""

from collections import defaultdict

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose import operator_findings as about
from syncpoint.diagnose.findings import Context
from syncpoint.diagnose.roofline import models
from syncpoint.diagnose.roofline.runs import OperatorRun, seconds_of
from syncpoint.report.kernels import short_name

# Those kernels load each row in pieces of this size.
_ALIGNMENT_BYTES = 16
_ON_TENSOR_CORES = ("tf32", "float16", "bfloat16")
# A smaller size is usually the task's own, such as an image's colours or the number of classes.
_SMALLEST_SIZE = 33
# From here on, a multiple of the tiles' width costs little more than one of 8.
_LARGE_SIZE, _TILE = 1024, 64


def detect(context: Context) -> list[Finding]:
    if not (analysis := context.analysis):
        return []
    by_size = defaultdict[int, list[OperatorRun]](list)
    for run in about.unexplained(analysis, context.earlier):
        if run.precision in _ON_TENSOR_CORES and (size := _odd_size(run)):
            by_size[size].append(run)
    found = []
    for size, runs in by_size.items():
        worst, multiple = about.costliest(runs), _TILE if size >= _LARGE_SIZE else 8
        found += about.finding(
            "unaligned",
            analysis,
            runs,
            analysis.saving_of(sum(about.excess(analysis, run, run.precision) for run in runs)),
            f"The size {size} is not a multiple of {_multiple(worst)}, so the {worst.family}s "
            f"{about.where(runs)} run unaligned kernels, such as {short_name(worst.kernel)}. They reach "
            f"{about.share_of_peak(runs)} of the peak, and take "
            f"{about.time_taken(analysis, seconds_of(runs))}.",
            f"Pad that size to {size + -size % multiple}: a vocabulary, a layer's width or a sequence's "
            "length.",
            "The weights change shape, so a checkpoint needs padding too. Mask or slice off the extra "
            "outputs, or a softmax counts them.",
        )
    return found


def _multiple(run: OperatorRun) -> int:
    return _ALIGNMENT_BYTES // run.tensors[0].element_bytes


def _odd_size(run: OperatorRun) -> int | None:
    assert run.operator
    if run.family == "matmul":
        a, b = models.factors(run.operator)
        if len(b.sizes) < 2 or min(*a.sizes[-2:], *b.sizes[-2:]) == 1:
            return None
        # The length of each factor's rows as they lie in memory, and of the product's.
        sizes = [one.sizes[-1 if one.strides[-1] == 1 else -2] for one in (a, b)] + [b.sizes[-1]]
    elif run.family == "convolution":
        image, weight = run.tensors[1:3] if run.name.endswith("_backward") else run.tensors[:2]
        # Grouped convolutions have kernels of their own.
        sizes = list(weight.sizes[:2]) if image.sizes[1] in weight.sizes[:2] and weight.sizes[1] > 1 else []
    else:
        return None
    return max((size for size in sizes if size % _multiple(run) and size >= _SMALLEST_SIZE), default=None)
