"""What a format's reader hands on: the file's own words, before choices and conversion."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from syncpoint.contract.points import Direction
from syncpoint.report.units import joined, plural, printable

_MOST_LISTED = 4


@dataclass(slots=True)
class Figure:
    metric: str
    value: float
    unit: str | None = None
    low: float | None = None
    high: float | None = None
    direction: Direction | None = None
    # Its name says only "value" or "time", so its unit names it: an elapsed time becomes `wall`.
    named_by_unit: bool = False
    # A CSV column, which may turn out to be a parameter.
    is_column: bool = False


@dataclass(slots=True)
class Draft:
    # The row or entry, for messages.
    place: str
    benchmark: str
    # The main one first.
    figures: list[Figure]
    params: Mapping[str, Any] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    device: str | None = None
    branch: str | None = None
    commit: str | None = None
    commit_time: datetime | None = None
    run_time: datetime | None = None
    # Syncpoint stored it once already, so a unit or direction that it lacks is not asked for.
    exported: bool = False


class Notes:
    """Says each thing once, however many rows it is true of."""

    def __init__(self) -> None:
        self._subjects: dict[str, dict[str, None]] = {}

    def add(self, statement: str, subject: str | None = None) -> None:
        subjects = self._subjects.setdefault(statement, {})
        if subject is not None:
            subjects[subject] = None

    def sentences(self) -> list[str]:
        return [
            printable(f"{statement}: {listing(list(subjects))}." if subjects else f"{statement}.")
            for statement, subjects in self._subjects.items()
        ]


def listing(names: Sequence[str]) -> str:
    if len(names) > _MOST_LISTED:
        names = [*names[: _MOST_LISTED - 1], plural(len(names) - _MOST_LISTED + 1, "other")]
    return joined(names)
