"""Recognises stored figures that a file has again, read with another unit, direction or date order.

It compares the figures themselves. So it also finds those of a file that has since grown or been edited,
and those that were stored before imports were recorded.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice

from sqlalchemy import select
from sqlalchemy.orm import Session

from syncpoint.contract.imports import Correction, Replaceable
from syncpoint.imports.dates import are_swapped, swapped
from syncpoint.imports.units import conversion, unit_factor
from syncpoint.store import deleted_rows, point_keys, points
from syncpoint.store.points import NewRun, PointRef
from syncpoint.store.tables import ImportRow
from syncpoint.trends import imports
from syncpoint.trends.import_layout import Layout, PointRuns

# Two real runs may be exactly 1.024 or 8 times apart, as 125 MB and 128 MB are.
_LEAST_TELLING_FACTOR = 50
# Of a point's runs. Those beyond are tried only with the factors that were already found.
_MOST_COMPARED = 50


class Rereading:
    def __init__(self, layout: Layout, date_order: str | None) -> None:
        self._layout, self._date_order = layout, date_order
        self._units = {trend_id: layout.scales[name].unit for name, trend_id in layout.trend_ids.items()}
        self._clashes: dict[int, Correction] = {}
        for name, stored in layout.stored_scales.items():
            stated = layout.scales[name]
            if stored.unit and stated.unit and stored.unit != stated.unit:
                self._clashes[layout.trend_ids[name]] = "unit"
            elif stored.direction and stated.direction and stored.direction != stated.direction:
                self._clashes[layout.trend_ids[name]] = "direction"
        self._factors: set[float] = set()
        self._orders: dict[int | None, str | None] = {None: None}
        # By import: how many more of its runs at the file's points are reread than are other measurements.
        self._balance = Counter[int | None]()
        self._certain: set[int | None] = set()

    def offers(self, session: Session, new: ImportRow) -> list[Replaceable]:
        # The project may be deleted meanwhile, which the caller finds once it has the lock.
        deleted_rows.show(session)
        found = defaultdict[int | None, set[Correction]](set)
        counts = Counter[int | None]()
        for step in self._layout.runs_in_steps() if self._layout.trend_ids else ():
            for old, corrections in self.find(session, step).items():
                found[old.import_id] |= corrections
                counts[old.import_id] += 1
        found_in = {one: its for one, its in found.items() if one in self._certain or self._balance[one] > 0}
        # Another kind of unit may give a figure another metric, where no stored run meets it.
        same_file = select(ImportRow).filter_by(project_id=new.project_id, digest=new.digest, state="stored")
        for row in session.scalars(same_file.where(ImportRow.added > 0)):
            if any(
                conversion(new.units.get(name, unit)) != conversion(unit) for name, unit in row.units.items()
            ):
                found_in.setdefault(row.id, set()).add("unit")
            if row.date_order != new.date_order and row.id in found:
                found_in.setdefault(row.id, set()).add("date order")
        offers = []
        for import_id in sorted(found_in, key=lambda one: one or 0):
            earlier = imports.describe(session.get_one(ImportRow, import_id)) if import_id else None
            figures = earlier.added if earlier else counts[None]
            offers.append(
                Replaceable(earlier=earlier, corrections=sorted(found_in[import_id]), figures=figures)
            )
        return offers

    def find(self, session: Session, step: Sequence[PointRuns]) -> dict[NewRun, set[Correction]]:
        """Returns the stored runs that these rows have again, each with what differs."""
        given = defaultdict[PointRef, list[NewRun]](list)
        for row in step:
            for run in row.runs:
                if run.trend_id in self._units:
                    given[run.point].append(run)
        found = {}
        for point, stored in points.counted_runs(session, set(given)).items():
            times = defaultdict[float, set[datetime]](set)
            for run in given[point]:
                times[run.value].add(run.time)
            for old in stored:
                if corrections := self._at_own_point(old, times):
                    found[old] = corrections
        return found | dict(self._at_swapped_dates(session, step))

    def _at_own_point(self, old: NewRun, times: Mapping[float, set[datetime]]) -> set[Correction]:
        """`times` has the file's runs of that point, by their values."""
        corrections: set[Correction] = set()
        if clash := self._clashes.get(old.trend_id):
            corrections.add(clash)
        elif old.excluded:
            return corrections
        value = old.value if old.value in times else self._in_another_unit(old, times)
        if value is None and not clash:
            self._balance[old.import_id] -= 1
        other_times = () if value is None or old.time in times[value] else times[value]
        if any(are_swapped(old.time, time) for time in islice(other_times, _MOST_COMPARED)):
            corrections.add("date order")
        if corrections:
            self._certain.add(old.import_id)
        if value not in (None, old.value):
            corrections.add("unit")
            self._balance[old.import_id] += 1
        return corrections

    def _in_another_unit(self, old: NewRun, values: Mapping[float, object]) -> float | None:
        likely = (float(f"{old.value * factor:.15g}") for factor in self._factors)
        known = [value for value in likely if value in values] if len(values) > _MOST_COMPARED else []
        for value in (*known, *islice(values, _MOST_COMPARED)):
            if factor := unit_factor(old.value, value, self._units[old.trend_id]):
                self._factors.add(float(f"{value / old.value:.13g}"))
                if factor >= _LEAST_TELLING_FACTOR:
                    self._certain.add(old.import_id)
                return value
        return None

    def _at_swapped_dates(
        self, session: Session, step: Sequence[PointRuns]
    ) -> Iterator[tuple[NewRun, set[Correction]]]:
        """Without a commit, a row's date names its point, so a misread one is at another point."""
        twins: list[list[tuple[NewRun, PointRef]]] = []
        for series_id, point, runs in step:
            if point.time and not point.commit and (time := swapped(point.time)):
                key = point_keys.of_run(time.isoformat())
                # A figure that never changes, such as a count, is the same on 2 January and 1 February.
                if all(other.values != point.values for other in self._layout.rows.get((series_id, key), ())):
                    twins.append([(run, (run.trend_id, key)) for run in runs if run.trend_id in self._units])
        stored = points.counted_runs(session, {place for row in twins for _, place in row})
        for row in twins:
            alike = [
                [(old, run) for old in stored[place] if self._was_misdated(session, old, run)]
                for run, place in row
                if place in stored
            ]
            for old, run in (pair for pairs in alike for pair in pairs) if all(alike) else ():
                self._certain.add(old.import_id)
                yield old, {"date order"} if old.value == run.value else {"date order", "unit"}

    def _was_misdated(self, session: Session, old: NewRun, run: NewRun) -> bool:
        if old.import_id not in self._orders:
            self._orders[old.import_id] = session.get_one(ImportRow, old.import_id).date_order
        is_alike = old.value == run.value or unit_factor(old.value, run.value, self._units[run.trend_id])
        return bool(is_alike) and self._orders[old.import_id] != self._date_order
