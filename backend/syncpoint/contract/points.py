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
    value: Figure = Field(description="The figure")
    low: Figure | None = Field(default=None, description="The lower end of its interval")
    high: Figure | None = Field(default=None, description="The upper end")
    unit: Name | None = Field(default=None, description="Such as `ms` or `tokens/s`")
    direction: Direction | None = Field(default=None, description="Whether `lower` or `higher` is better")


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
    points: list[NewPoint] = Field(max_length=MAX_POINTS, description="They are stored all or none")
    submitter: Name | None = Field(
        default=None, description="Whom they are for. By default, the user who sends them"
    )


def file_name(path: str) -> str:
    """Makes a valid `name` of any file's path."""
    return "".join(filter(str.isprintable, path.replace("\\", "/").rpartition("/")[2]))[-200:].strip()


class ImportChoices(Spec):
    """The user's options for importing a file."""

    format: FileFormat | None = Field(
        default=None, description="The file's format, if it should not be detected"
    )
    commit: Name | None = Field(default=None, description="Overrides the file's own")
    time: Moment | None = Field(default=None, description="The commit's time. Overrides the file's own")
    branch: Name | None = Field(default=None, description="Overrides the file's own")
    device: Name | None = Field(default=None, description="Overrides the file's own")
    benchmark: LongName | None = Field(
        default=None, description="For a CSV in which no column names the benchmarks"
    )
    column: list[LongName] = Field(
        default=[], description="A column's role, as `NAME=ROLE`. A role alone is for all that are open"
    )
    unit: list[LongName] = Field(
        default=[], description="A unit, as `NAME=UNIT`. A unit alone is for all that are open"
    )
    direction: list[LongName] = Field(default=[], description="`lower` or `higher`, in the same two forms")
    date_order: Literal["day-first", "month-first"] | None = Field(
        default=None, description="For dates that could be read either way"
    )
    decimal: Literal["point", "comma"] | None = Field(
        default=None, description="The decimal mark, for numbers that could be read either way"
    )
    name: LongName | None = Field(None, description="The file's name, for the list of imports")
    replace: bool | None = Field(
        None,
        description="For a file that has an earlier import's figures with another unit, direction or date "
        "order: true replaces that import, and false keeps both. Without it, such a file is refused",
    )
    dry_run: bool = Field(default=False, description="Reads the file, and stores nothing")


class Stored(BaseModel):
    """Counts are of figures: a point with two metrics is two."""

    added: int = Field(description="How many were new")
    already_there: int = Field(description="How many had been stored before")
    series: int = Field(description="How many series they are in")
    format: FileFormat | None = Field(default=None, description="The format that a file was read as")
    notes: list[str] = Field(default=[], description="What was skipped or assumed")
