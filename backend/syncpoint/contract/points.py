"""Defines the documents for sending points, and for importing files, that were measured elsewhere."""

import json
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    JsonValue,
    StringConstraints,
    field_validator,
)

from syncpoint.contract.fields import Moment, Name, Spec, not_a_boolean, one_line
from syncpoint.contract.metrics import Direction

MAX_POINTS = 100_000
# Of one import. Each metric of each series is a trend.
MAX_TRENDS = 100_000
UNSTATED_DEVICE = "unstated"
_PARAMS_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))

FileFormat = Literal[
    "pytest-benchmark", "google-benchmark", "nvbench", "bmf", "github-action-benchmark", "syncpoint", "csv"
]


def _in_range(number: float) -> float:
    """The bound keeps every ratio of two figures finite."""
    if abs(number) > 1e100:
        raise ValueError("should be at most 1e100 in size")
    return number


# Other tools' names include a path and the parameters too.
LongName = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=500), AfterValidator(one_line)
]
Figure = Annotated[float, BeforeValidator(not_a_boolean), AfterValidator(_in_range)]


def _wrap_bare_number(reading: Any) -> Any:
    return reading if isinstance(reading, dict | Reading) else {"value": reading}


class Reading(Spec):
    value: Figure
    low: Figure | None = None
    high: Figure | None = None
    unit: Name | None = None
    direction: Direction | None = None


class NewPoint(Spec):
    benchmark: LongName
    commit: Name | None = None
    branch: Name | None = None
    # The commit's time.
    time: Moment | None = None
    params: dict[Name, JsonValue] = {}
    device: Name | None = None
    metrics: dict[Name, Annotated[Reading, BeforeValidator(_wrap_bare_number)]] = Field(min_length=1)
    # Defaults for the metrics that state none.
    unit: Name | None = None
    direction: Direction | None = None
    # Such as `host`, `cpu`, `python`, `torch` and `driver`. A change in them is marked in the history.
    environment: dict[Name, Name] = {}

    @field_validator("params")
    @classmethod
    def _can_be_stored(cls, params: dict[str, Any]) -> dict[str, Any]:
        try:
            (text := _PARAMS_ENCODER.encode(params)).encode()
        except ValueError:
            raise ValueError("must contain finite numbers and valid text") from None
        if len(text) > 2_000:
            raise ValueError("must be at most 2,000 characters as JSON")
        return params


class NewPoints(Spec):
    points: list[NewPoint] = Field(max_length=MAX_POINTS)
    submitter: Name | None = None


def file_name(path: str) -> str:
    """Makes a valid `name` of any file's path."""
    return "".join(filter(str.isprintable, path.replace("\\", "/").rpartition("/")[2]))[-200:].strip()


class ImportChoices(Spec):
    """The user's options for importing a file."""

    format: FileFormat | None = None
    # These override the file's own values.
    commit: Name | None = None
    time: Moment | None = None
    branch: Name | None = None
    device: Name | None = None
    # For a CSV in which no column names the benchmarks.
    benchmark: LongName | None = None
    # These correct the mapping: as `NAME=VALUE` for a column, metric or benchmark, or for all that is open.
    column: list[LongName] = []
    unit: list[LongName] = []
    direction: list[LongName] = []
    date_order: Literal["day-first", "month-first"] | None = None
    decimal: Literal["point", "comma"] | None = None
    name: LongName | None = Field(None, description="The file's name, for the list of imports")
    replace: bool | None = Field(
        None,
        description="For a file that has an earlier import's figures with another unit, direction or date "
        "order: true replaces that import, and false keeps both. Without it, such a file is refused",
    )
    # Reads the file, and stores nothing.
    dry_run: bool = False


class Stored(BaseModel):
    """Counts are of figures: a point with two metrics is two."""

    added: int
    already_there: int
    series: int
    format: FileFormat | None = None
    # What was skipped or assumed.
    notes: list[str] = []
