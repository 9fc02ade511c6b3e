"""Writes runs, and keeps each point the combination of its runs.

The caller holds the project's lock, so that two runs of one commit cannot miss each other.
"""

import hashlib
import statistics
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, delete, select, update
from sqlalchemy.orm import Session

from syncpoint.contract.fields import canonical_json
from syncpoint.store.bulk import chunks, insert_many, upsert
from syncpoint.store.database import insert_if_new
from syncpoint.store.tables import EnvironmentRow, PointRow, RunRow, TrendRow, now

# A trend's id and a place.
Spot = tuple[int, str]


class NewRun(NamedTuple):
    trend_id: int
    place: str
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


# A run's, with the number of runs in place of the key.
_POINT_COLUMNS = ("trend_id", "place", "runs", *NewRun._fields[3:])


def place_of(commit: str | None, otherwise: str) -> str:
    return f"commit {commit}" if commit else f"run {otherwise}"


def environment_id(session: Session, facts: Mapping[str, str]) -> str | None:
    if not facts:
        return None
    digest = hashlib.sha256(canonical_json(facts).encode()).hexdigest()[:16]
    insert_if_new(session, EnvironmentRow, id=digest, facts=dict(facts))
    return digest


def add(session: Session, runs: Sequence[NewRun], undated: datetime | None = None) -> int:
    """Returns how many of them were new. `undated` is the time that was given to those which had none."""
    spots = _runs_at(session, {(run.trend_id, run.place) for run in runs})
    unmatched = {spot: list(stored) for spot, stored in spots.items() if stored}
    new = []
    for run in runs:
        stored = unmatched.get(run[:2], [])
        if twins := [one for one in stored if one.key == run.key] or [
            one for one in stored if _is_sent_again(one, run, undated)
        ]:
            stored.remove(twins[0])
        else:
            new.append(run)
    for run in new:
        spots[run.trend_id, run.place].append(run)
    if new:
        insert_many(session, RunRow, NewRun._fields, new)
        _combine(session, {(run.trend_id, run.place): spots[run.trend_id, run.place] for run in new})
    return len(new)


def remove(session: Session, *which: ColumnElement[bool]) -> None:
    gone = session.execute(delete(RunRow).where(*which).returning(RunRow.trend_id, RunRow.place))
    _combine(session, _runs_at(session, {(trend_id, place) for trend_id, place in gone}))


def set_excluded(session: Session, excluded: bool, *which: ColumnElement[bool]) -> int:
    """Returns how many runs that names."""
    changed = session.execute(
        update(RunRow).where(*which).values(excluded=excluded).returning(RunRow.trend_id, RunRow.place)
    ).all()
    _combine(session, _runs_at(session, {(trend_id, place) for trend_id, place in changed}))
    return len(changed)


def mark_changed(session: Session, trend_ids: Collection[int]) -> None:
    for some in chunks(sorted(trend_ids)):
        session.connection().execute(
            update(TrendRow)
            .where(TrendRow.id.in_(some))
            .values(revision=TrendRow.revision + 1, changed_at=now(), due_at=now())
        )


def _is_sent_again(stored: NewRun, run: NewRun, undated: datetime | None) -> bool:
    """An imported run's key covers all of its metrics, so it changes when a file gains a column."""
    return not run.job_id and stored.value == run.value and run.time in (stored.time, undated)


def _runs_at(session: Session, spots: Collection[Spot]) -> dict[Spot, list[NewRun]]:
    found: dict[Spot, list[NewRun]] = {spot: [] for spot in spots}
    columns = [getattr(RunRow, name) for name in NewRun._fields]
    fewer = min((0, 1), key=lambda part: len({spot[part] for spot in spots}))
    for some in chunks(sorted(spots, key=lambda spot: spot[fewer])):
        # Two lists, since neither database serves a long list of pairs from the index.
        trend_ids, places = map(set, zip(*some, strict=True))
        wanted = set(some)
        query = select(*columns).where(RunRow.trend_id.in_(trend_ids), RunRow.place.in_(places))
        for row in session.connection().execute(query):
            if row[:2] in wanted:
                found[row[:2]].append(NewRun(*row))
    return found


def _combine(session: Session, spots: Mapping[Spot, list[NewRun]]) -> None:
    emptied = defaultdict[int, list[str]](list)
    for (trend_id, place), runs in spots.items():
        if not runs:
            emptied[trend_id].append(place)
    for trend_id, places in emptied.items():
        session.execute(delete(PointRow).where(PointRow.trend_id == trend_id, PointRow.place.in_(places)))
    upsert(
        session,
        PointRow,
        ("place", "trend_id"),
        _POINT_COLUMNS,
        [_point(runs) for runs in spots.values() if runs],
    )
    mark_changed(session, {trend_id for trend_id, _ in spots})


def _point(runs: list[NewRun]) -> tuple[Any, ...]:
    """Its values for _POINT_COLUMNS."""
    point, counted = runs[0], runs
    if len(runs) > 1:
        counted = sorted(
            [run for run in runs if not run.excluded] or runs, key=lambda run: (run.value, run.key)
        )
        point = counted[(len(counted) - 1) // 2]
    if len(counted) > 1:
        point = point._replace(
            # A run that does not know its commit's time gives its own, which is later.
            time=min(run.time for run in counted),
            value=statistics.median(run.value for run in counted),
            low=min(run.value if run.low is None else run.low for run in counted),
            high=max(run.value if run.high is None else run.high for run in counted),
            flags=" ".join(sorted({flag for run in counted for flag in run.flags.split()})),
        )
    return (point.trend_id, point.place, len(counted), *point[3:])
