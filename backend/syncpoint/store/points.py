"""Writes runs, and recomputes each point from its runs.

The caller must have locked the project, so that two runs of one commit cannot miss each other.
"""

import hashlib
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cache
from typing import NamedTuple, TypeVar

from sqlalchemy import ColumnElement, case, delete, literal, select, update
from sqlalchemy.orm import Session

from syncpoint.contract.fields import canonical_json
from syncpoint.store import bulk_insert, future_dates
from syncpoint.store.database import chunks, insert_if_new, upsert
from syncpoint.store.returning import returning
from syncpoint.store.tables import EnvironmentRow, PointRow, RunRow, TrendRow, UtcDateTime, now
from syncpoint.store.tables.points import HIDDEN_IMPORTS, is_counted

# A trend's id and a point key, which together identify a point.
PointRef = tuple[int, str]
# A run whose key a hidden run has gets this and its import's id added.
_SUFFIX = "."


class NewRun(NamedTuple):
    trend_id: int
    point_key: str
    key: str
    commit: str | None
    time: datetime
    value: float
    low: float | None
    high: float | None
    flags: str = ""
    environment_id: str | None = None
    job_id: str | None = None
    excluded: bool = False
    import_id: int | None = None
    superseded: bool = False

    @property
    def point(self) -> PointRef:
        return self.trend_id, self.point_key


_Run = TypeVar("_Run", NewRun, RunRow)


class PointValues(NamedTuple):
    """A point's columns, in the order of a run's."""

    trend_id: int
    point_key: str
    runs: int
    commit: str | None
    time: datetime
    value: float
    low: float | None
    high: float | None
    flags: str
    environment_id: str | None
    job_id: str | None
    excluded: bool
    import_id: int | None

    @property
    def point(self) -> PointRef:
        return self.trend_id, self.point_key


class StoredRuns(NamedTuple):
    counted: dict[PointRef, list[NewRun]]
    # Those of imports that are undone, or not yet stored completely.
    hidden: dict[PointRef, list[NewRun]]


def environment_id(session: Session, facts: Mapping[str, str]) -> str | None:
    if not facts:
        return None
    digest = hashlib.sha256(canonical_json(facts).encode()).hexdigest()[:16]
    insert_if_new(session, EnvironmentRow, id=digest, facts=dict(facts))
    return digest


class Plan(NamedTuple):
    new: list[NewRun]
    # Stored runs, with their corrected dates.
    redated: list[NewRun]
    # The rows of the points that have only new runs.
    new_points: list[PointValues]


def add(session: Session, results: Sequence[Sequence[NewRun]]) -> None:
    """Stores the runs that are not duplicates. A result has a run for each of its metrics."""
    planned = plan(session, results)
    insert_runs(session, planned.new)
    _upsert_points(session, planned.new_points)
    mark_changed(session, {point.trend_id for point in planned.new_points})
    _recompute(session, {run.point for run in planned.new} - {point.point for point in planned.new_points})


def plan(
    session: Session,
    results: Sequence[Sequence[NewRun]],
    undated: datetime | None = None,
    replaced: Collection[int] = (),
) -> Plan:
    """Finds the runs that are not duplicates, and writes nothing.

    `undated` is the time that was given to runs without one. The runs of the `replaced` imports are about
    to go, so nothing is a duplicate of them.
    """
    counted, hidden = runs_of(session, {run.point for result in results for run in result})
    taken = {(run.point, run.key) for runs in (*counted.values(), *hidden.values()) for run in runs}
    stored, excluded = _Unmatched(), set()
    for run in (run for runs in counted.values() for run in runs):
        if run.import_id not in replaced:
            stored.add(run)
        elif run.excluded:
            excluded.add((run.point, run.time, run.value))
    new, redated = list[NewRun](), list[NewRun]()
    for result in results:
        if not taken:
            new += result
            continue
        fresh: list[NewRun] = []
        for run, old in zip(result, stored.take(result, undated), strict=True):
            if old is None:
                fresh.append(
                    run._replace(excluded=True) if (run.point, run.time, run.value) in excluded else run
                )
            elif _original_key(old) != run.key and old.time != run.time and _is_misdated(old):
                # It keeps its key, so that sending the wrong date again changes nothing.
                redated.append(old._replace(time=run.time))
        if any((run.point, run.key) in taken for run in fresh):
            fresh = [run._replace(key=f"{run.key}{_SUFFIX}{run.import_id}") for run in fresh]
        new += fresh
    by_point = defaultdict[PointRef, list[NewRun]](list)
    for run in new:
        by_point[run.point].append(run)
    return Plan(new, redated, [_combine(runs) for point, runs in by_point.items() if point not in counted])


class _Unmatched:
    """Stored runs, each of which is the duplicate of at most one run of a batch."""

    def __init__(self) -> None:
        self._by_key: dict[tuple[PointRef, str], NewRun] = {}
        self._by_value = defaultdict[tuple[PointRef, float], list[NewRun]](list)
        self._matched: set[NewRun] = set()

    def add(self, run: NewRun) -> None:
        self._by_key[run.point, _original_key(run)] = run
        self._by_value[run.point, run.value].append(run)

    def take(self, result: Sequence[NewRun], undated: datetime | None) -> Iterator[NewRun | None]:
        """Yields the duplicate of each of the result's runs."""

        @cache
        def is_another_result(key: str) -> bool:
            """Two different results may agree in one metric, such as their memory."""
            return any(self._by_key.get((run.point, key), run).value != run.value for run in result)

        for run in result:
            old = self._by_key.get((run.point, run.key))
            if old is None or old in self._matched:
                alike = (
                    one for one in self._by_value.get((run.point, run.value), ()) if one not in self._matched
                )
                again = (one for one in alike if _is_sent_again(one, run, undated))
                old = next((one for one in again if not is_another_result(_original_key(one))), None)
            if old:
                self._matched.add(old)
            yield old


def _original_key(run: NewRun | RunRow) -> str:
    return run.key.partition(_SUFFIX)[0]


def insert_runs(session: Session, runs: Sequence[NewRun]) -> None:
    # Another import may have stored the same run since this one was planned.
    bulk_insert.insert(session, RunRow, NewRun._fields, runs, "ON CONFLICT DO NOTHING")


def insert_hidden_points(session: Session, rows: Sequence[PointValues]) -> None:
    """Adds the points of an import that is being stored. They take the place of no point that counts."""
    hidden = HIDDEN_IMPORTS.compile(session.get_bind(), compile_kwargs={"literal_binds": True})
    _upsert_points(session, rows, f"WHERE points.import_id IN ({hidden})")


def redate(session: Session, runs: Sequence[NewRun]) -> None:
    upsert(session, RunRow, ("point_key", "trend_id", "key"), (run._asdict() for run in runs))
    _recompute(session, {run.point for run in runs})


def remove_hidden(session: Session, import_id: int, points: set[PointRef]) -> None:
    """Removes an import's runs at these points. They count nowhere, so no other point changes."""
    for trend_id, keys in _by_trend(points):
        for table in (RunRow, PointRow):
            at_points = delete(table).where(table.trend_id == trend_id, table.point_key.in_(keys))
            session.connection().execute(at_points.where(table.import_id == import_id))


def remove(session: Session, *conditions: ColumnElement[bool]) -> None:
    removed = returning(session, delete(RunRow).where(*conditions), RunRow.trend_id, RunRow.point_key)
    _recompute(session, {(trend_id, point_key) for trend_id, point_key in removed})


def set_excluded(session: Session, excluded: bool, *conditions: ColumnElement[bool]) -> int:
    """Excludes or restores the matching runs, and returns their number."""
    statement = update(RunRow).where(*conditions, is_counted(RunRow)).values(excluded=excluded)
    changed = returning(session, statement, RunRow.trend_id, RunRow.point_key)
    _recompute(session, {(trend_id, point_key) for trend_id, point_key in changed})
    return len(changed)


def mark_changed(session: Session, trend_ids: Collection[int]) -> None:
    """Queues the trends for analysis. A trend that is already queued keeps its position."""
    time = literal(now(), UtcDateTime)
    changed_at = case((TrendRow.changed_at <= time, TrendRow.changed_at), else_=time)
    queue = update(TrendRow).values(revision=TrendRow.revision + 1, changed_at=changed_at, due_at=time)
    for chunk in chunks(sorted(trend_ids)):
        session.connection().execute(queue.where(TrendRow.id.in_(chunk)))


def _is_sent_again(stored: NewRun, run: NewRun, undated: datetime | None) -> bool:
    """Recognises an imported run whose key has changed.

    The key hashes the time and all metrics, so it changes when a date is corrected or a file gains a column.
    """
    has_same_value = not run.job_id and stored.value == run.value
    return has_same_value and (run.time in (stored.time, undated) or _is_misdated(stored))


def _is_misdated(run: NewRun) -> bool:
    """An excluded run is never redated, so that its corrected copy is stored as a new run and counts."""
    return not run.excluded and run.time > future_dates.cutoff()


def counted_runs(session: Session, points: set[PointRef]) -> dict[PointRef, list[NewRun]]:
    return runs_of(session, points).counted


def runs_of(session: Session, points: set[PointRef]) -> StoredRuns:
    """Returns the stored runs of those points that have any."""
    query = select(is_counted(RunRow), *(getattr(RunRow, name) for name in NewRun._fields))
    found = StoredRuns({}, {})
    for chunk in _in_grids(points):
        # Two lists, since neither database uses the index for a long list of pairs.
        trend_ids, point_keys = map(set, zip(*chunk, strict=True))
        in_grid = query.where(RunRow.trend_id.in_(trend_ids), RunRow.point_key.in_(point_keys))
        wanted = set(chunk)
        for row in session.connection().execute(in_grid).all():
            if (run := NewRun._make(row[1:])).point in wanted:
                (found.counted if row[0] else found.hidden).setdefault(run.point, []).append(run)
    return found


def _in_grids(points: set[PointRef]) -> Iterator[list[PointRef]]:
    """Splits the points by trend or by key, whichever gives their two lists fewer combinations."""

    def combinations(parts: list[list[PointRef]]) -> int:
        return sum(len({one for one, _ in part}) * len({key for _, key in part}) for part in parts)

    trend_ids, keys = {one for one, _ in points}, {key for _, key in points}
    # A step of a large import is one full grid.
    if 0 < len(trend_ids) * len(keys) <= 2 * len(points) and len(list(chunks([*trend_ids, *keys]))) <= 2:
        return iter([list(points)])
    orders = (sorted(points, key=lambda point: point[1]), sorted(points))
    return iter(min((list(chunks(order)) for order in orders), key=combinations))


def _by_trend(points: Collection[PointRef]) -> Iterator[tuple[int, list[str]]]:
    keys = defaultdict[int, list[str]](list)
    for trend_id, point_key in points:
        keys[trend_id].append(point_key)
    return ((trend_id, some) for trend_id, its in keys.items() for some in chunks(its))


def _recompute(session: Session, points: set[PointRef]) -> None:
    rewrite(session, points, runs_of(session, points))
    mark_changed(session, {trend_id for trend_id, _ in points})


def rewrite(session: Session, points: set[PointRef], runs: StoredRuns) -> None:
    """Writes the points from their stored runs, and deletes those that have no run left.

    A point with only hidden runs hides with their latest import, and so keeps its id and its order.
    """
    rows = [_combine(its) for its in runs.counted.values()]
    for point, its in runs.hidden.items():
        if point not in runs.counted:
            latest = max(run.import_id or 0 for run in its)
            rows.append(_combine([run for run in its if run.import_id == latest]))
    _upsert_points(session, rows)
    for trend_id, keys in _by_trend(points - runs.counted.keys() - runs.hidden.keys()):
        session.execute(delete(PointRow).where(PointRow.trend_id == trend_id, PointRow.point_key.in_(keys)))


def _upsert_points(session: Session, rows: Sequence[PointValues], condition: str = "") -> None:
    changes = ", ".join(f'"{name}" = excluded."{name}"' for name in PointValues._fields[2:])
    # The sort is stable, so ids keep the order of a trend's points that share a time.
    rows = sorted(rows, key=lambda row: row.trend_id)
    ending = f"ON CONFLICT (place, trend_id) DO UPDATE SET {changes} {condition}"
    bulk_insert.insert(session, PointRow, PointValues._fields, rows, ending)


def _point_of(run: NewRun, runs: int) -> PointValues:
    return PointValues._make((run.trend_id, run.point_key, runs, *run[3:-1]))


def distinct(runs: Sequence[_Run]) -> list[_Run]:
    """Returns one run for each figure. Joined histories, and imports that ran at once, may have it twice."""
    preferred_last = sorted(runs, key=lambda run: (not run.superseded, run.excluded, run.key))
    return list({(_original_key(run), run.value): run for run in preferred_last}.values())


def current(runs: Sequence[_Run]) -> Sequence[_Run]:
    """Leaves out a point's superseded runs, unless it has no others."""
    return [run for run in runs if not run.superseded] or runs


def _combine(runs: list[NewRun]) -> PointValues:
    """Returns a point's columns: the median of its included runs, with bounds that cover them all."""
    if len(runs) == 1:
        return _point_of(runs[0], 1)
    own = current(distinct(runs))
    counted = sorted([run for run in own if not run.excluded] or own, key=lambda run: (run.value, run.key))
    middle = counted[(len(counted) - 1) // 2]
    point = _point_of(middle, len(counted))._replace(
        # Some runs may name their commit by an abbreviation.
        commit=max((run.commit or "" for run in runs), key=len) or None,
        import_id=middle.import_id if all(run.import_id == middle.import_id for run in runs) else None,
    )
    if len(counted) == 1:
        return point
    return point._replace(
        # A run that does not know its commit's time gives its own, which is later.
        time=min(run.time for run in counted),
        value=statistics.median(run.value for run in counted),
        low=min(run.value if run.low is None else run.low for run in counted),
        high=max(run.value if run.high is None else run.high for run in counted),
        flags=" ".join(sorted({flag for run in counted for flag in run.flags.split()})),
    )
