"""Reports declared work that the card cannot do in the time that was measured."""

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose.findings import Context
from syncpoint.diagnose.roofline import declared, floors
from syncpoint.report.units import quantity


def detect(context: Context) -> list[Finding]:
    observed, busy = context.observed, context.metrics.get("busy")
    if not ((analysis := context.analysis) and (peaks := analysis.peaks) and observed.work and busy):
        return []
    flops, moved = (observed.work.amounts.get(name, 0) for name in ("flops", "bytes"))
    # Several kernels can pass the same data through the cache again and again.
    is_one_kernel = context.metrics["launches"].median == 1
    bandwidth = (
        moved / floors.moving_seconds(peaks, moved)
        if moved and is_one_kernel
        else max(peaks.cache, peaks.memory)
    )
    limits = (
        ("flops", flops, declared.flop_rate(observed, peaks, on_zeros=True), "FLOP/s"),
        ("bytes", moved, bandwidth, "bytes/s"),
    )
    return [
        Finding(
            kind="impossible_rate",
            message=f"The declared {name} would make {quantity(amount / busy.median, unit)}, and this card "
            f"was measured to do at most {quantity(most, unit)}. Either the call skips work, or `{name}` is "
            "too high.",
            fix=f"Check `{name}`, and check the output. Work goes missing when a grid is too small, a result "
            "is cached, or the compiler drops what is not used.",
            risk="Sparse or masked work does beat a dense count. Then declare only the work that is done.",
        )
        for name, amount, most, unit in limits
        if amount / busy.median > most * declared.IMPOSSIBLE_RATIO
    ]
