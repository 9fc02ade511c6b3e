"""Resolves each figure's metric, unit and direction, and enters them in the mapping."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence

from syncpoint.contract.mapping import Mapped
from syncpoint.contract.metrics import IMPORT_UNITS, Direction
from syncpoint.contract.points import MAX_TRENDS
from syncpoint.imports.context import TOO_MANY_TRENDS, ImportContext, direction_in
from syncpoint.imports.errors import UnreadableError, quoted, shortened
from syncpoint.imports.records import Figure, Record
from syncpoint.imports.units import Kind, conversion, usual_direction

_NAMES_BY_KIND: dict[Kind, str] = {"time": "wall", "rate": "throughput", "size": "size"}
_NEVER_A_TIME = re.compile(
    r"(?i)throughput|bandwidth|speedup|memory|accuracy|(^|_)(loss|size|rate|count|ratio|mem|params|g?macs)$"
)
# A metric's name, unit and direction.
ResolvedMetric = tuple[str, str | None, Direction | None]


class MetricResolver:
    def __init__(self, records: Sequence[Record], context: ImportContext) -> None:
        self._context = context
        self._known: dict[Hashable, ResolvedMetric] = {}
        # The distinct values of each field of each mapping entry, in the file's order.
        self._mapped = defaultdict[Hashable, dict[str | None, None]](dict)
        self._metrics_with_units = {each.metric for record in records for each in record.kinds if each.unit}

    def of(self, figure: Figure, record: Record) -> ResolvedMetric:
        key = (figure.metric, figure.names, figure.unit, figure.direction, record.benchmark)
        if key not in self._known:
            # One history may be written in several units, so the exact count is left until they are known.
            if len(self._known) > 2 * MAX_TRENDS:
                raise UnreadableError(TOO_MANY_TRENDS)
            metric = _metric_name(figure, unit := self._unit(figure, record))
            self._known[key] = metric, unit, self._direction(figure, record, metric, unit)
            self._add_to_mapping(figure, record, self._known[key])
        return self._known[key]

    def _unit(self, figure: Figure, record: Record) -> str | None:
        units, names = self._context.units, (*record.names_for(figure), _metric_name(figure, figure.unit))
        named, stated = units.find(*names), conversion(figure.unit or "")
        # An answer replaces only an unknown unit. A known one is data, and may differ by row.
        may_replace = not figure.unit or (stated.kind == "other" and units.find(names[0]))
        if named and (may_replace or stated == conversion(named)):
            return units.use(*names)
        # An "ms" for the whole file is meant for its times.
        is_unfit = conversion(units.general or "").kind == "time" and _NEVER_A_TIME.search(figure.metric)
        general = None if is_unfit or IMPORT_UNITS.get(figure.metric) == "count" else units.general
        if figure.has_ambiguous_unit and not named and general not in (None, figure.unit):
            # Either may be meant, so it is asked for.
            return None
        if figure.unit and (given := named or units.general) and stated != conversion(given):
            self._context.note(f"Kept the file's own unit, {figure.unit}, for", quoted(names[0]))
            clash = (
                f"{record.location} states {quoted(figure.unit)} for {quoted(names[0])}, not {quoted(given)}"
            )
            units.contradict(names, f"{clash}; leave the answer out, or give it for a column's whole heading")
        if general and not figure.unit:
            self._context.note_use(units, _shown_name(figure, record))
        if unit := figure.unit or general:
            return unit
        own_unit = IMPORT_UNITS.get(figure.metric)
        # Other tools count `memory` in MB as often as in bytes, and one bare `wall` among many is a mistake.
        is_timing = own_unit == "seconds" and figure.metric not in self._metrics_with_units
        return own_unit if record.exported or own_unit == "count" or is_timing else None

    def _direction(self, figure: Figure, record: Record, metric: str, unit: str | None) -> Direction | None:
        if named := self._context.directions.use(*record.names_for(figure), metric):
            return direction_in(named)
        general = direction_in(self._context.directions.general)
        if (usual := figure.direction or usual_direction(metric, unit)) and general not in (None, usual):
            self._context.note(f"{usual.title()} is still better for", quoted((*figure.names, metric)[0]))
        if usual or not (general and (unit or record.exported)):
            return usual
        self._context.note_use(self._context.directions, _shown_name(figure, record))
        return general

    def _add_to_mapping(self, figure: Figure, record: Record, resolved: ResolvedMetric) -> None:
        metric, unit, direction = resolved
        name = (*figure.names, metric)[0]
        if figure.metric == "value" and not figure.is_column:
            # These share an entry if the file says all about them. Otherwise each may need its own answer.
            is_stated = figure.unit and (figure.direction or usual_direction("value", figure.unit))
            name = metric if is_stated else record.benchmark
        sample = shortened(figure.written or f"{figure.value:g}")
        new = Mapped(name=shortened(name, 500), sample=sample, is_column=False, role="figure")
        entry = self._context.mapping.setdefault((figure.is_column, name), new)
        for field, text in {"stored_as": metric, "unit": unit, "direction": direction}.items():
            parts = self._mapped[figure.is_column, name, field]
            parts[text] = None
            setattr(entry, field, shortened(", ".join(filter(None, parts))) or None)
        if not (record.exported or (unit and direction) or entry.needs):
            entry.needs = ["direction" if unit else "unit"]


def _shown_name(figure: Figure, record: Record) -> str:
    """Returns the name under which the mapping lists a figure that lacks a unit or a direction."""
    return figure.names[0] if figure.is_column else record.names_for(figure)[0]


def _metric_name(figure: Figure, unit: str | None) -> str:
    kind = conversion(unit or "").kind
    is_named_by_unit = figure.named_by_unit and (kind == "time" or figure.metric == "value")
    return _NAMES_BY_KIND.get(kind, "value") if is_named_by_unit else figure.metric
