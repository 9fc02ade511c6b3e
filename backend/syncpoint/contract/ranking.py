"""Defines how several implementations rank for one combination of a benchmark's parameters."""

from typing import Literal

from pydantic import BaseModel, Field

from syncpoint.contract.comparison import OutputCheck

RankedMetric = Literal["wall", "busy"]


class RankedTime(BaseModel):
    """Seconds per call. The 95% interval includes the noise between processes."""

    value: float = Field(description="The time")
    low: float = Field(description="The lower end of its interval")
    high: float = Field(description="The upper end")


class Place(BaseModel):
    """One implementation's place in a ranking."""

    name: str
    # One more than the number that are surely faster. None if it failed, or if its outputs fail the check.
    rank: int | None = None
    # The ranked ones whose intervals overlap its own.
    tied_with: list[str] = []
    time: RankedTime | None = None
    # Its time over that of the fastest ranked one.
    ratio: float | None = None
    # The implementation that its outputs were checked against. That one has its own name here, and no check.
    reference: str | None = None
    outputs: OutputCheck | None = None
    error: str | None = None
    traceback: str | None = None
    # Whether the error is that it does not fit in memory, which does not fail the job.
    too_large: bool = False

    @property
    def differs(self) -> bool:
        return bool(self.outputs and self.outputs.agree is False)


class Ranking(BaseModel):
    metric: RankedMetric
    # Whether the times are from interleaved runs, or from processes that each had the device to itself.
    method: Literal["turns", "apart"]
    # The number of processes that each time is from.
    processes: int
    # In the job's order: the benchmark, and then each entry of `against`.
    places: list[Place]
    warnings: list[str] = []

    @property
    def winners(self) -> list[Place]:
        return sorted((place for place in self.places if place.rank == 1), key=lambda one: one.ratio or 1)
