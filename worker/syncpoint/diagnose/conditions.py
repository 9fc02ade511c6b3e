"""Summarizes the GPU's frequency, temperature and users, as NVML reported them during a measurement."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from syncpoint.contract.result import Note

METRIC_OF_PHASE = {"wall": "wall", "loop": "loop", "gpu": "gpu", "trace": "busy"}
BEFORE_START = "before"
POWER_CAP = 0x04
# NVML's other reasons, such as idleness or an operator's own clock setting, are not throttling.
THROTTLE_REASONS = {
    POWER_CAP: "its power cap",
    0x08: "a hardware slowdown",
    0x20: "its temperature",
    0x40: "its temperature",
    0x80: "the power supply's brake",
}


@dataclass(frozen=True)
class GpuReading:
    """A field is None if the driver did not report it."""

    phase: str
    sm_mhz: int | None
    memory_mhz: int | None
    reasons: int | None
    temperature: int | None
    processes: int | None


def blind_spots(readings: Sequence[GpuReading]) -> list[Note]:
    timed, notes = while_timing(readings), []
    if all(reading.reasons is None or reading.sm_mhz is None for reading in timed):
        notes.append(Note(kind="unobserved", message="The driver did not say whether the GPU was throttled."))
    # A list without the measuring process itself, as in some containers, proves nothing.
    if not any(reading.processes for reading in timed):
        notes.append(Note(kind="unobserved", message="The driver did not say whether the GPU was shared."))
    return notes


def clocks(readings: Sequence[GpuReading], max_sm_mhz: int | None) -> dict[str, JsonValue]:
    timed = while_timing(readings)
    sm = [reading.sm_mhz for reading in timed if reading.sm_mhz]
    return {
        "sm_mhz_low": min(sm, default=None),
        "sm_mhz_high": max(sm, default=None),
        "sm_mhz_max": max_sm_mhz,
        "memory_mhz": min((reading.memory_mhz for reading in timed if reading.memory_mhz), default=None),
        "temperature_c": max((reading.temperature for reading in timed if reading.temperature), default=None),
    }


def while_timing(readings: Sequence[GpuReading]) -> list[GpuReading]:
    return [reading for reading in readings if reading.phase in METRIC_OF_PHASE]
