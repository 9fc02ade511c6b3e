"""Defines the documents for a benchmark's results over time."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field, JsonValue

from syncpoint.contract.fields import Comment, Moment, Name, Spec
from syncpoint.contract.metrics import Direction
from syncpoint.contract.points import LongName

SeriesKind = Literal["gpu", "cpu", "imported"]
Period = Literal["7d", "30d", "90d", "1y", "all"]
PERIOD_DAYS: dict[Period, int | None] = {"7d": 7, "30d": 30, "90d": 90, "1y": 365, "all": None}
Health = Literal["reporting", "stopped", "failing"]
# Among the options of an uploaded job's series. It labels them, and keeps them apart from the workers'.
ELSEWHERE: dict[str, JsonValue] = {"measured": "elsewhere"}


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
    kind: SeriesKind
    schedule: str | None


class OfMetric(BaseModel):
    """Identifies one metric of one series."""

    series: str
    benchmark: str
    params: dict[str, JsonValue]
    device: str
    branch: str
    metric: str
    # Its measuring options, its variables and its schedule.
    settings: dict[str, JsonValue]


class HistoryItem(OfMetric):
    commit: str | None
    time: datetime
    value: float
    low: float | None
    high: float | None
    unit: str | None
    direction: Direction | None
    runs: int
    job: str | None
    flags: list[str]
    excluded: bool
    id: int


class Run(BaseModel):
    run: str = Field(description="Its id, for excluding it")
    value: float = Field(description="What it measured, in the point's unit")
    low: float | None = Field(description="The lower end of its interval")
    high: float | None = Field(description="The upper end")
    job: str | None = Field(description="The id of its job. Null if it was imported")
    flags: list[str] = Field(description="Conditions that may have affected it")
    excluded: bool = Field(description="Whether it is left out of the point")


class PointDetail(HistoryItem):
    each_run: list[Run]
    environment: dict[str, str]


class Standing(OfMetric):
    """A trend's latest value, and its change over a period."""

    project: str
    unit: str | None
    direction: Direction | None
    value: float | None
    commit: str | None
    time: datetime | None
    points: int
    # The levels at the period's two ends. None without two points to compare.
    before: float | None
    after: float | None
    ratio: float | None
    # Whether that change stands out from the noise.
    clear: bool
    health: Health
    failures: int
    failure: str | None
    failed_job: str | None
    muted: bool
    archived: bool = Field(default=False, description="Whether the benchmark or its project is archived")
    # Dated more than a day ahead, and so left out of all the figures above.
    future_points: int = 0


class NewNote(Spec):
    text: Comment = Field(description="What it says")
    commit: Name | None = Field(default=None, description="The commit to mark")
    time: Moment | None = Field(default=None, description="The time to mark")
    benchmark: LongName | None = Field(
        default=None, description="Without one, it shows on every chart of the project"
    )


class HistoryNote(BaseModel):
    id: int = Field(description="What to remove it by")
    text: str = Field(description="What it says")
    commit: str | None = Field(description="The commit that it marks, if any")
    time: datetime = Field(description="Where it is marked in time")
    benchmark: str | None = Field(description="Null if it is for every chart of the project")
    author: str = Field(description="Who wrote it")


class Exclusion(Spec):
    run: Name | None = Field(
        default=None, description="The id of one run. Without it, all of the point's runs"
    )


class Mute(Spec):
    benchmark: LongName = Field(description="The benchmark's name")
    muted: bool = Field(default=True, description="False undoes it")
