"""Reports float32 matmuls and convolutions that could run on tensor cores, as TF32."""

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose import operator_findings as about
from syncpoint.diagnose.findings import Context
from syncpoint.diagnose.roofline.runs import seconds_of
from syncpoint.report.units import joined, quantity

# A card without TF32 measures the same peak for it as for float32.
_LEAST_SPEEDUP = 1.5
_SETTINGS = {
    "matmul": 'call torch.set_float32_matmul_precision("high")',
    "convolution": "leave torch.backends.cudnn.allow_tf32 on",
}


def detect(context: Context) -> list[Finding]:
    if not ((analysis := context.analysis) and analysis.peaks):
        return []
    plain, tf32 = (analysis.peaks.flops.get(name, 0) for name in ("float32", "tf32"))
    runs = [
        run
        for run in analysis.runs
        if run.precision == "float32" and run.family in _SETTINGS and about.excess(analysis, run, "tf32")
        # A kernel that is far from float32's own peak is held back by something else.
        if run.floor and run.floor.bound == "compute" and run.floor.seconds > run.seconds / 4
    ]
    if not runs or tf32 < plain * _LEAST_SPEEDUP:
        return []
    families = [family for family in _SETTINGS if any(run.family == family for run in runs)]
    return about.finding(
        "no_tensor_cores",
        analysis,
        runs,
        analysis.saving_of(sum(about.excess(analysis, run, "tf32") for run in runs)),
        f"The float32 {joined([f'{family}s' for family in families])} {about.where(runs)} do not use tensor "
        f"cores, and take {about.time_taken(analysis, seconds_of(runs))}. This card does "
        f"{quantity(plain, 'FLOP/s')} that way, and {quantity(tf32, 'FLOP/s')} with TF32.",
        f"To use TF32, {joined([_SETTINGS[family] for family in families])}. bfloat16, as under "
        "torch.autocast, is faster still.",
        "TF32 rounds the factors to about three decimal digits. That rarely matters to a network, but can in "
        "geometry or an ill-conditioned solve.",
    )
