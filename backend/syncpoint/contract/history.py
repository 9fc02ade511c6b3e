"""A benchmark's results over time."""

from datetime import datetime

from pydantic import BaseModel, JsonValue

from syncpoint.contract.result import Unit


class Series(BaseModel):
    """Results that may be compared: everything here is the same for each of them."""

    id: str
    project: str
    benchmark: str
    params: dict[str, JsonValue]
    options: dict[str, JsonValue]
    env: dict[str, str]
    branch: str
    device: str


class HistoryItem(BaseModel):
    series: str
    benchmark: str
    params: dict[str, JsonValue]
    device: str
    branch: str
    metric: str
    commit: str | None
    time: datetime
    value: float
    low: float | None
    high: float | None
    unit: Unit
    job: str | None
    flags: list[str]
