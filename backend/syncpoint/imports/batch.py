"""Keeps the points of one import compactly: 8 bytes a figure, where a `Reading` takes 500."""

from array import array
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import repeat
from typing import Any, NamedTuple, TypeVar, cast

from syncpoint.contract.metrics import Direction
from syncpoint.contract.points import NewPoint, Reading
from syncpoint.imports.units import Converted

_Shared = TypeVar("_Shared")
_Bounds = tuple[float | None, float | None]


class Metric(NamedTuple):
    name: str
    unit: str | None
    direction: Direction | None


@dataclass(slots=True)
class PackedPoint:
    """A valid point, with its figures in the units in which they are stored."""

    benchmark: str
    commit: str | None
    branch: str | None
    time: datetime | None
    params: dict[str, Any]
    device: str | None
    environment: dict[str, str]
    columns: tuple[Metric, ...]
    values: "array[float]"
    # The low and the high of each value, if any has one.
    bounds: tuple[_Bounds, ...] | None

    @property
    def metrics(self) -> dict[str, Reading]:
        return {
            name: Reading.model_construct(value=value, low=low, high=high, unit=unit, direction=direction)
            for (name, unit, direction), value, (low, high) in self.figures()
        }

    def figures(self) -> Iterator[tuple[Metric, float, _Bounds]]:
        return zip(self.columns, self.values, self.bounds or repeat((None, None)), strict=False)


class Packer:
    """Packs points, and gives those that agree in a field one object for it."""

    def __init__(self) -> None:
        self._known: dict[Hashable, object] = {}

    def pack(self, point: NewPoint, figures: Mapping[str, Converted]) -> PackedPoint:
        """`figures` takes the place of the point's own metrics."""
        columns = tuple((name, each["unit"], each["direction"]) for name, each in figures.items())
        if ("columns", columns) not in self._known:
            shared = tuple(self._shared(("metric", each), Metric(*each)) for each in columns)
            self._known["columns", shared] = shared
        bounds = tuple((each["low"], each["high"]) for each in figures.values())
        return PackedPoint(
            self._shared(point.benchmark, point.benchmark),
            self._shared(point.commit, point.commit),
            self._shared(point.branch, point.branch),
            point.time,
            self._shared(("params", repr(point.params)), point.params),
            self._shared(point.device, point.device),
            self._shared(("environment", *point.environment.items()), point.environment),
            cast(tuple[Metric, ...], self._known["columns", columns]),
            array("d", [each["value"] for each in figures.values()]),
            None if set(bounds) == {(None, None)} else bounds,
        )

    def _shared(self, key: Hashable, value: _Shared) -> _Shared:
        return cast(_Shared, self._known.setdefault(key, value))
