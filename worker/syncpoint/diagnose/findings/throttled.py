"""Reports a GPU that lowered its frequency while it was being timed."""

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose.conditions import METRIC_OF_PHASE, THROTTLE_REASONS, while_timing
from syncpoint.diagnose.findings import Context

# The power cap's flag can be set before the frequency has dropped at all.
_SLOWED_SHARE = 0.98


def detect(context: Context) -> list[Finding]:
    # Use the highest frequency seen, since many cards never reach the maximum that the driver states.
    full_mhz = max((reading.sm_mhz or 0 for reading in context.readings), default=0)
    timed = while_timing(context.readings)
    slowed = [
        (reading.sm_mhz, METRIC_OF_PHASE[reading.phase], reason)
        for reading in timed
        for flag, reason in THROTTLE_REASONS.items()
        if (reading.reasons or 0) & flag and reading.sm_mhz and reading.sm_mhz < full_mhz * _SLOWED_SHARE
    ]
    if not slowed:
        return []
    speeds, metrics, reasons = zip(*slowed, strict=True)
    message = (
        f"The GPU was slowed by {' and '.join(dict.fromkeys(reasons))}, from {full_mhz:,} MHz to as "
        f"low as {min(speeds):,}, while timing {', '.join(dict.fromkeys(metrics))}."
    )
    if {"gpu", "busy"} <= {METRIC_OF_PHASE[reading.phase] for reading in timed} - set(metrics):
        message += " gpu and busy were not slowed: they are timed with a cool-down between calls."
    return [Finding(kind="throttled", message=message)]
