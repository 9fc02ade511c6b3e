"""Reports full garbage collections, which make a few calls far slower than the median."""

import statistics

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose.findings import Context
from syncpoint.report.units import how_often, seconds, share

_LARGE_SHARE = 0.05
# One may be the set-up's garbage.
_FEWEST_PAUSES = 2

_FREEZE = (
    "After the set-up, call gc.collect() and then gc.freeze(), so that its objects are not scanned again.",
    "Frozen objects that later become garbage in a cycle are never freed.",
)
_FEWER_OBJECTS = (
    "The set-up's objects are frozen already. Make fewer containers in each call, and avoid reference "
    "cycles. Or call gc.disable(), and gc.collect() where a pause does no harm.",
    "With the collector off, garbage in cycles piles up, along with any tensors that it holds.",
)


def detect(context: Context) -> list[Finding]:
    pauses = context.observed.gc
    if not pauses or len(pauses.full) < _FEWEST_PAUSES or sum(pauses.full) < _LARGE_SHARE * pauses.seconds:
        return []
    if not (wall := context.metrics.get("wall")):
        return []
    loop = context.metrics.get("loop")
    # Work that is queued keeps the GPU busy through a pause, so a loop may lose less than the pauses' time.
    saving = min(sum(pauses.full) / pauses.calls, loop.median - wall.median) if loop else 0
    fix, risk = _FEWER_OBJECTS if pauses.has_frozen else _FREEZE
    return [
        Finding(
            kind="gc_pauses",
            message="Python's garbage collector stops the host for "
            f"{seconds(statistics.median(pauses.full))} "
            f"{how_often(len(pauses.full) / pauses.calls, context.unit)}, to scan every long-lived object. "
            f"That was {share(sum(pauses.full) / pauses.seconds)} of the time, "
            f"which the median of {seconds(wall.median)} hides. The longest pause took "
            f"{seconds(max(pauses.full))}.",
            count=len(pauses.full) / pauses.calls,
            saving=saving if saving > 0 else None,
            fix=fix,
            risk=risk,
        )
    ]
