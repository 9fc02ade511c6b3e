"""Whether the GPU was throttled or shared while it was being timed."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from syncpoint.contract.diagnosis import Finding
from syncpoint.contract.result import Note

_METRICS_OF_PHASE = {"wall": "wall", "loop": "loop", "gpu": "gpu", "trace": "busy"}
# NVML's other reasons, such as idleness or an operator's own clock setting, are not throttling.
_THROTTLE_REASONS = {
    0x04: "its power cap",
    0x08: "a hardware slowdown",
    0x20: "its temperature",
    0x40: "its temperature",
    0x80: "the power supply's brake",
}
# The power cap's flag can rise before the clock has moved at all.
_SLOWED_SHARE = 0.98

BEFORE_START = "before"


@dataclass(frozen=True)
class GpuReading:
    """None stands for what the driver would not tell."""

    phase: str
    sm_mhz: int | None
    memory_mhz: int | None
    reasons: int | None
    temperature: int | None
    processes: int | None


def findings(readings: Sequence[GpuReading]) -> list[Finding]:
    return [found for found in (_throttled(readings), _shared(readings)) if found]


def blind_spots(readings: Sequence[GpuReading]) -> list[Note]:
    timed, notes = _timed(readings), []
    if all(reading.reasons is None or reading.sm_mhz is None for reading in timed):
        notes.append(Note(kind="unobserved", message="The driver did not say whether the GPU was throttled."))
    # A list without the measuring process itself, as in some containers, proves nothing.
    if not any(reading.processes for reading in timed):
        notes.append(Note(kind="unobserved", message="The driver did not say whether the GPU was shared."))
    return notes


def clocks(readings: Sequence[GpuReading], max_sm_mhz: int | None) -> dict[str, JsonValue]:
    timed = _timed(readings)
    sm = [reading.sm_mhz for reading in timed if reading.sm_mhz]
    return {
        "sm_mhz_low": min(sm, default=None),
        "sm_mhz_high": max(sm, default=None),
        "sm_mhz_max": max_sm_mhz,
        "memory_mhz": min((reading.memory_mhz for reading in timed if reading.memory_mhz), default=None),
        "temperature_c": max((reading.temperature for reading in timed if reading.temperature), default=None),
    }


def _timed(readings: Sequence[GpuReading]) -> list[GpuReading]:
    return [reading for reading in readings if reading.phase in _METRICS_OF_PHASE]


def _throttled(readings: Sequence[GpuReading]) -> Finding | None:
    # The highest seen, since many cards never reach the maximum that the driver states.
    full_mhz = max((reading.sm_mhz or 0 for reading in readings), default=0)
    slowed = [
        (reading.sm_mhz, _METRICS_OF_PHASE[reading.phase], reason)
        for reading in _timed(readings)
        for flag, reason in _THROTTLE_REASONS.items()
        if (reading.reasons or 0) & flag and reading.sm_mhz and reading.sm_mhz < full_mhz * _SLOWED_SHARE
    ]
    if not slowed:
        return None
    speeds, metrics, reasons = zip(*slowed, strict=True)
    unslowed = {_METRICS_OF_PHASE[reading.phase] for reading in _timed(readings)} - set(metrics)
    rested = " gpu and busy were taken rested, and were not slowed." if {"gpu", "busy"} <= unslowed else ""
    return Finding(
        kind="throttled",
        message=f"The GPU was slowed by {' and '.join(dict.fromkeys(reasons))}, from {full_mhz:,} MHz to as "
        f"low as {min(speeds):,}, while timing {', '.join(dict.fromkeys(metrics))}.{rested}",
    )


def _shared(readings: Sequence[GpuReading]) -> Finding | None:
    # Counted, not matched by id: in a container the driver gives the host's process ids.
    timed = _timed(readings)
    others = max(((reading.processes or 0) - 1 for reading in timed), default=0)
    if not any(reading.processes for reading in timed):
        return None
    before = max((reading.processes or 0 for reading in readings if reading.phase == BEFORE_START), default=0)
    if others < 1 and before < 1:
        return None
    when = "during the measurement" if others >= 1 else "as the measurement began"
    return Finding(
        kind="shared_gpu",
        message=f"Another process had this GPU open {when}. "
        "If it ran any work that is not the benchmark's own, these times are too high.",
    )
