"""Defines the record of an import, and a change of an imported metric's direction."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from syncpoint.contract.fields import Name, Spec
from syncpoint.contract.metrics import Direction
from syncpoint.contract.points import FileFormat, LongName

MOST_BENCHMARKS_NAMED = 10

Correction = Literal["unit", "direction", "date order"]


class Import(BaseModel):
    """A file or a batch of points that was added to a project."""

    id: int = Field(description="For undoing and restoring it")
    source: Literal["file", "points", "unrecorded"] = Field(
        description="`unrecorded` is for replaced figures that were stored before imports were recorded"
    )
    name: str | None = Field(description="The file's name, if it was given")
    format: FileFormat | None = Field(description="The file's format")
    units: dict[str, str] = Field(description="The unit in which each column or metric was read")
    date_order: str | None = Field(description="How dates such as 01/02/2026 were read, if it had any")
    added: int = Field(description="The number of figures that it added, which go if it is undone")
    already_there: int = Field(description="The number that the project already had, which stay")
    series: int = Field(description="The number of series to which it added")
    benchmarks: list[str] = Field(description=f"Up to {MOST_BENCHMARKS_NAMED} of their benchmarks")
    created_by: str | None = Field(description="Who imported it")
    created_at: datetime = Field(description="When it was imported")
    status: Literal["stored", "undone", "replaced"] = Field(description="Only a stored one's figures count")
    undone_by: str | None = Field(description="Who undid or replaced it")
    undone_at: datetime | None = Field(description="When it was undone or replaced")
    replaced_by: int | None = Field(description="The id of the import that replaced it")
    undo_until: datetime | None = Field(description="Until when it can be restored, if it still can")


class UndoneImport(Import):
    """An import, with what undoing it takes along."""

    emptied_series: int = Field(description="The number of series that have no other figures")
    alerts: int = Field(description="The number of unresolved alerts in its series, which are checked again")


class Replaceable(BaseModel):
    """An earlier import that has figures of this file, read differently."""

    earlier: Import | None = Field(description="None for figures stored before imports were recorded")
    corrections: list[Correction] = Field(description="What this file has differently")
    figures: int = Field(description="The number of figures that replacing it removes")


class DirectionChange(Spec):
    metric: Name = Field(description="An imported metric")
    direction: Direction = Field(description="Whether `lower` or `higher` is better")
    benchmark: LongName | None = Field(None, description="By default, every benchmark that has the metric")


class ChangedDirection(DirectionChange):
    series: int = Field(description="The number of series whose direction was another")
