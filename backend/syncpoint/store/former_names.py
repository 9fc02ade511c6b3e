"""Leads from a renamed benchmark's former name, and from its series' former ids, to the current ones."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Session

from syncpoint.store.series import SeriesKey
from syncpoint.store.tables import FormerBenchmarkNameRow, FormerSeriesRow, SeriesRow


class BenchmarkNames:
    """A project's former benchmark names. Lock the project first, or a rename may come in between."""

    def __init__(self, session: Session, project_id: int) -> None:
        own = select(FormerBenchmarkNameRow).where(FormerBenchmarkNameRow.project_id == project_id)
        self.former = {row.name: row for row in session.scalars(own)}

    def current(self, key: SeriesKey, measured_with: Collection[str] = ()) -> SeriesKey:
        """Returns the key to store a result under. A job that measures both names has two benchmarks."""
        former = self.former.get(key.benchmark)
        if former is None or former.benchmark in measured_with:
            return key
        return renamed(key, former.benchmark, former.files)


def renamed(key: SeriesKey, benchmark: str, files: Mapping[str, str]) -> SeriesKey:
    """`files` has the new path of each file that moved."""
    moved = {"file": files[key.options["file"]]} if key.options.get("file") in files else {}
    return replace(key, benchmark=benchmark, options=key.options | moved)


def redirect(session: Session, project_id: int, old: str, new: str, files: Mapping[str, str]) -> None:
    """Leads a benchmark's former names on to its new name."""
    own = select(FormerBenchmarkNameRow).filter_by(project_id=project_id, benchmark=old)
    for former in session.scalars(own).all():
        earlier = {first: files.get(then, then) for first, then in former.files.items()}
        former.benchmark, former.files = new, {**files, **earlier}


def current_series(series_id: str) -> ColumnElement[str]:
    """Evaluates to the given id, unless its series has moved and no new one has taken its place."""
    in_use = select(SeriesRow.id).where(SeriesRow.id == series_id).correlate(None)
    moved = select(FormerSeriesRow.series_id).where(FormerSeriesRow.id == series_id)
    return func.coalesce(in_use.scalar_subquery(), moved.scalar_subquery())
