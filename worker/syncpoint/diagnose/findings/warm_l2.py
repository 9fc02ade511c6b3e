"""Reports a figure that is only so good because the call finds its data in the L2 cache."""

import statistics

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose.findings import Context, located
from syncpoint.report.units import seconds

_NOTABLE_RATIO = 1.3
# With a cold cache, any kernel takes up to about half as much longer than this, if only to load its code.
_NOTABLE_LAUNCH_SECONDS = 1.25e-6


def detect(context: Context) -> list[Finding]:
    if not ((analysis := context.analysis) and context.observed.cold_busy and "busy" in context.metrics):
        return []
    warm, cold = context.metrics["busy"].median, statistics.median(context.observed.cold_busy)
    if (
        cold < warm * _NOTABLE_RATIO
        or cold - warm < _NOTABLE_LAUNCH_SECONDS * context.metrics["launches"].median
    ):
        return []
    return [
        Finding(
            kind="warm_l2",
            message="The call's data stays in the L2 cache from one call to the next. busy is "
            f"{seconds(warm)} that way, and {seconds(cold)} with a cold cache: {cold / warm:.1f} times as "
            "long.",
            **located(max(analysis.lines, key=lambda line: analysis.lines[line].gpu)),
            fix='If real calls get new data, set l2 to "cold", or cycle through more inputs than the cache '
            "holds.",
            risk="The figure gets worse. If real inputs come straight from the kernel before, the warm one "
            "is right.",
        )
    ]
