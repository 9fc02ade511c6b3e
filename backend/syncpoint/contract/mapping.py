"""Describes how an imported file is read: each column's role, and each figure's unit and direction."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field

from syncpoint.contract.imports import Replaceable
from syncpoint.contract.parsing import FieldError, InvalidInputError
from syncpoint.contract.points import Stored

Role = Literal[
    "figure",
    "parameter",
    "ignore",
    "benchmark",
    "commit",
    "commit_time",
    "date",
    "clock",
    "branch",
    "device",
    "environment",
    "params",
    "metric",
    "value",
    "unit",
    "direction",
    "low",
    "high",
    "excluded",
]
# The fields of ImportChoices that take `NAME=VALUE`.
Question = Literal["column", "unit", "direction"]


class Mapped(BaseModel):
    """A CSV's column, or a metric or benchmark whose figures have a unit and direction of their own."""

    name: str = Field(description="As the file spells it. This is the NAME to use in an answer")
    sample: str = Field(description="An example of its values")
    is_column: bool = Field(description="Whether it is a CSV's column")
    role: Role | None = Field(description="What the column is taken for")
    stored_as: str | None = Field(
        default=None,
        description="The name of the metric, parameter or environment entry. Here and below, several are "
        "joined by commas",
    )
    unit: str | None = Field(default=None, description="The unit of its figures")
    direction: str | None = Field(default=None, description="Whether `lower` or `higher` is better")
    needs: list[Question] = Field(
        default=[], description="What must be answered before the file can be stored"
    )


class StoredFile(Stored):
    """After a dry run, nothing is `added` or `already_there`."""

    id: int | None = Field(default=None, description="The import's id, for undoing it. None after a dry run")
    replaces: list[Replaceable] = Field(
        default=[], description="What it replaced, or after a dry run what it could"
    )
    figures: int = Field(default=0, description="The number of figures in the file")
    mapping: list[Mapped] = Field(default=[], description="How each column, metric or benchmark was read")


class RefusedFileError(InvalidInputError):
    """Nothing was stored. The mapping covers as much of the file as could be read."""

    def __init__(
        self, fields: list[FieldError], mapping: list[Mapped], replaces: Sequence[Replaceable] = ()
    ) -> None:
        super().__init__(fields)
        self.mapping, self.replaces = mapping, list(replaces)
