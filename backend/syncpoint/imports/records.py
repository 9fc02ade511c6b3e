"""Defines what a format's reader returns: the file's own values, before options and unit conversion."""

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from operator import attrgetter
from types import MappingProxyType
from typing import Any, NamedTuple

from syncpoint.contract.metrics import Direction


@dataclass(slots=True)
class Figure:
    metric: str
    # NaN where the run gave no result.
    value: float
    unit: str | None = None
    low: float | None = None
    high: float | None = None
    direction: Direction | None = None
    # Its name says only "value" or "time", so its unit names it: an elapsed time becomes `wall`.
    named_by_unit: bool = False
    # What the file calls it, if not `metric`: its spelling, and then other names that an answer may use.
    names: tuple[str, ...] = ()
    # Whether the first of those is a CSV's heading.
    is_column: bool = False
    # The cell's text.
    written: str | None = None
    # Its unit is an unknown word from a heading's brackets.
    has_ambiguous_unit: bool = False


class FigureKind(NamedTuple):
    """The fields of a `Figure` that the figures of one column usually share."""

    metric: str
    unit: str | None
    direction: Direction | None
    named_by_unit: bool
    names: tuple[str, ...]
    is_column: bool
    has_ambiguous_unit: bool


_kind_of = attrgetter(*FigureKind._fields)
_shared_kind = lru_cache(maxsize=4_096)(FigureKind)
_NOTHING: Mapping[str, Any] = MappingProxyType({})
_NO_BOUNDS = (None, None)


class Record:
    """A row or an entry. Its figures are kept packed, since two million `Figure`s would take 400 MB."""

    __slots__ = (
        *("location", "benchmark", "params", "environment", "device", "branch", "commit"),
        *("commit_time", "run_time", "exported", "values", "kinds", "_bounds", "_written"),
    )

    def __init__(
        self,
        location: str,
        benchmark: str,
        figures: Sequence[Figure],
        params: Mapping[str, Any] = _NOTHING,
        environment: Mapping[str, str] = _NOTHING,
        device: str | None = None,
        branch: str | None = None,
        commit: str | None = None,
        commit_time: datetime | None = None,
        run_time: datetime | None = None,
        exported: bool = False,
    ) -> None:
        # The row or entry, for messages.
        self.location = location
        self.benchmark, self.params, self.environment = benchmark, params or _NOTHING, environment or _NOTHING
        self.device, self.branch, self.commit = device, branch, commit
        self.commit_time, self.run_time = commit_time, run_time
        # It comes from Syncpoint's own export, so a unit or direction that it lacks is not asked for.
        self.exported = exported
        self.keep(figures)

    def keep(self, figures: Sequence[Figure]) -> None:
        """Replaces the figures. The main one comes first."""
        self.values = array("d", [figure.value for figure in figures])
        self.kinds = tuple(_shared_kind(*_kind_of(figure)) for figure in figures)
        bounds = [(figure.low, figure.high) for figure in figures]
        self._bounds = {index: pair for index, pair in enumerate(bounds) if pair != _NO_BOUNDS} or None
        self._written = "\0".join([figure.written or "" for figure in figures])

    def figures(self) -> list[Figure]:
        """Returns copies."""
        texts = self._written.split("\0")
        figures = [
            Figure(
                metric, value, unit, None, None, direction, by_unit, names, is_column, text or None, is_open
            )
            for (metric, unit, direction, by_unit, names, is_column, is_open), value, text in zip(
                self.kinds, self.values, texts, strict=False
            )
        ]
        for index, (low, high) in (self._bounds or {}).items():
            figures[index].low, figures[index].high = low, high
        return figures

    def names_for(self, figure: Figure) -> tuple[str, ...]:
        """Returns the names by which an answer may refer to this figure, the most specific first."""
        own = (*figure.names, figure.metric)
        return (self.benchmark, *own) if figure.metric == "value" else (*own, self.benchmark)
