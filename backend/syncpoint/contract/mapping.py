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

    # As the file spells it. This is the NAME to use in an answer.
    name: str
    sample: str
    is_column: bool
    role: Role | None
    # The name of the metric, parameter or environment entry. Here and below, several are joined by commas.
    stored_as: str | None = None
    unit: str | None = None
    direction: str | None = None
    # What must be answered before the file can be stored.
    needs: list[Question] = []


class StoredFile(Stored):
    """After a dry run, nothing is `added` or `already_there`."""

    id: int | None = Field(default=None, description="The import's id, for undoing it. None after a dry run")
    replaces: list[Replaceable] = Field(
        default=[], description="What it replaced, or after a dry run what it could"
    )
    # The number of figures in the file.
    figures: int = 0
    mapping: list[Mapped] = []


class RefusedFileError(InvalidInputError):
    """Nothing was stored. The mapping covers as much of the file as could be read."""

    def __init__(
        self, fields: list[FieldError], mapping: list[Mapped], replaces: Sequence[Replaceable] = ()
    ) -> None:
        super().__init__(fields)
        self.mapping, self.replaces = mapping, list(replaces)
