"""Reports cuDNN converting feature maps to channels_last and back around each convolution."""

import re

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose import operator_findings as about
from syncpoint.diagnose.findings import Context
from syncpoint.diagnose.roofline.runs import OperatorRun
from syncpoint.diagnose.roofline.totals import is_channels_last

_CONVERSION = re.compile(r"nchwToNhwc|nhwcToNchw|ncdhwToNdhwc|ndhwcToNcdhw", re.IGNORECASE)


def detect(context: Context) -> list[Finding]:
    if not (analysis := context.analysis):
        return []
    runs = [
        run
        for run in analysis.runs
        if run.family == "convolution" and _converting(run) and _could_be_channels_last(run)
    ]
    if not runs:
        return []
    time = sum(map(_converting, runs))
    layout = "channels_last_3d" if len(about.costliest(runs).tensors[0].sizes) == 5 else "channels_last"
    return about.finding(
        "layout",
        analysis,
        runs,
        analysis.saving_of(time),
        f"cuDNN converts the tensors of the convolutions {about.where(runs)} from NCHW to NHWC and back, "
        f"since tensor cores need that layout. Its nchwToNhwc and nhwcToNchw kernels take "
        f"{about.time_taken(analysis, time)}.",
        f"Keep both the model and its input in that layout: model.to(memory_format=torch.{layout}) and "
        f"x.contiguous(memory_format=torch.{layout}).",
        "A .view() of a feature map may then fail, and needs .reshape(). A layer that lacks that layout, "
        "such as GroupNorm, converts back, which costs part of the gain.",
    )


def _converting(run: OperatorRun) -> float:
    return sum(seconds for name, seconds in run.kernels.items() if _CONVERSION.search(name))


def _could_be_channels_last(run: OperatorRun) -> bool:
    """A 1D convolution has no such layout."""
    image = run.tensors[1 if run.name.endswith("_backward") else 0]
    return len(image.sizes) > 3 and not is_channels_last(image)
