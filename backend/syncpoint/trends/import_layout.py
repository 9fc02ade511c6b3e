"""Works out the series, trend and point of each figure of an import, and makes its runs a step at a time."""

import hashlib
import struct
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy.orm import Session

from syncpoint.contract.parsing import invalid
from syncpoint.contract.points import MAX_TRENDS, UNSTATED_DEVICE
from syncpoint.imports.batch import PackedPoint
from syncpoint.report.units import case_label
from syncpoint.store import audit_log, former_names, point_keys, series
from syncpoint.store.points import NewRun
from syncpoint.store.series import Scale, SeriesKey
from syncpoint.store.tables import ProjectRow, now
from syncpoint.store.write_steps import FIGURES_A_STEP
from syncpoint.trends import directions

# A series' id and a metric.
TrendName = tuple[str, str]
# The runs of one point are combined in memory.
_MOST_FIGURES_A_COMMIT = 100_000


class PointRuns(NamedTuple):
    """One row of an import: a run for each of its metrics that has a trend."""

    series_id: str
    point: PackedPoint
    runs: list[NewRun]


class Layout:
    def __init__(self, session: Session, project: ProjectRow, given: Sequence[PackedPoint]) -> None:
        """Writes nothing. Raises InvalidInputError if the points contradict each other, or are too many."""
        self.project_id, self.arrived = project.id, now()
        # It holds only until a rename or another correction in the project.
        self.latest_action = audit_log.latest_id(session, project.id)
        # Points that share a time, as those of one day may, keep the order in which they are stored.
        given = given[::-1] if _is_newest_first(given) else given
        keys = _series_keys(session, project, given)
        self.series = {key.id: key for key in keys}
        self.scales = _scales(keys, given)
        self._names = defaultdict[str, list[TrendName]](list)
        for name in self.scales:
            self._names[name[0]].append(name)
        self.kept_directions = self._keep_chosen_directions(session)
        # Each one's id, by its facts, once it is stored.
        self.environments = {tuple(point.environment.items()): "" for point in given}
        of_commits = point_keys.of_commits(session, project.id, {one.commit for one in given if one.commit})
        # By series id and point key.
        self.rows = defaultdict[tuple[str, str], list[PackedPoint]](list)
        for key, point in zip(keys, given, strict=True):
            time = point.time or self.arrived
            place = of_commits[point.commit] if point.commit else point_keys.of_run(time.isoformat())
            self.rows[key.id, place].append(point)
        self._check_runs_a_point()
        # Of the trends that exist.
        self.trend_ids: dict[TrendName, int] = {}
        self.stored_scales: dict[TrendName, Scale] = {}
        self.read_trends(session)

    def read_trends(self, session: Session) -> None:
        for name, trend in series.stored_trends(session, self.series).items():
            if name in self.scales:
                self.trend_ids[name], self.stored_scales[name] = trend

    def _keep_chosen_directions(self, session: Session) -> list[str]:
        """Returns the metrics for which a person's choice overrides what the points say."""
        chosen, kept = directions.chosen(session, self.project_id), {}
        for (series_id, metric), scale in self.scales.items() if chosen else ():
            if direction := chosen.get((self.series[series_id].benchmark, metric)):
                self.scales[series_id, metric] = scale._replace(direction=direction)
                if scale.direction not in (None, direction):
                    kept[metric] = direction
        return list(kept)

    def _check_runs_a_point(self) -> None:
        for (series_id, _), rows in self.rows.items():
            if sum(len(row.values) for row in rows) > _MOST_FIGURES_A_COMMIT:
                key = self.series[series_id]
                raise invalid(
                    "commit",
                    f"{case_label(key.benchmark, key.params)} has more figures at one commit or time than "
                    f"the limit of {_MOST_FIGURES_A_COMMIT:,}; give the rows their commits or dates",
                )

    def subject(self, name: TrendName) -> str:
        key = self.series[name[0]]
        return f"{name[1]} of {case_label(key.benchmark, key.params)}"

    def create_trends(self, session: Session, keys: Sequence[SeriesKey], submitter: str) -> None:
        """Leaves a stored trend's unit and direction as they are, since the import may yet be abandoned."""
        names = [name for key in keys for name in self._names[key.id]]
        scales = {name: self.stored_scales.get(name, self.scales[name]) for name in names}
        self.trend_ids |= series.ensure(session, keys, scales, submitter)

    def series_in_steps(self) -> Iterator[list[SeriesKey]]:
        step, size = [], 0
        for key in self.series.values():
            step.append(key)
            # A trend takes about as long to create as ten figures take to write.
            if (size := size + 10 * len(self._names[key.id])) >= FIGURES_A_STEP:
                yield step
                step, size = [], 0
        if step:
            yield step

    def runs_in_steps(self, import_id: int | None = None) -> Iterator[list[PointRuns]]:
        """All rows of one point are in the same step."""
        step: list[PointRuns] = []
        size = 0
        # A step with few series writes to few pages of the indexes that begin with the trend.
        positions = {series_id: position for position, series_id in enumerate(self.series)}
        for series_id, point_key in sorted(self.rows, key=lambda place: positions[place[0]]):
            rows = self.rows[series_id, point_key]
            repeats = Counter[bytes]()
            for point in rows:
                # A point gets the same run key in a later batch. Equal points in one batch are separate runs.
                repeats[content := _content(point)] += 1
                key = hashlib.sha256(content + struct.pack("<d", repeats[content])).hexdigest()[:12]
                place = point_key, key, point.commit, point.time or self.arrived
                rest = "", self.environments[tuple(point.environment.items())] or None, None, False, import_id
                runs = [
                    NewRun._make((trend_id, *place, value, low, high, *rest, False))
                    for metric, value, (low, high) in point.figures()
                    if (trend_id := self.trend_ids.get((series_id, metric.name)))
                ]
                step.append(PointRuns(series_id, point, runs))
                size += len(runs)
            if size >= FIGURES_A_STEP:
                yield step
                step, size = [], 0
        if step:
            yield step


def _is_newest_first(given: Sequence[PackedPoint]) -> bool:
    last: dict[str, datetime] = {}
    rises = 0
    for point in given:
        if point.time:
            before, last[point.benchmark] = last.get(point.benchmark, point.time), point.time
            rises += (point.time > before) - (point.time < before)
    return rises < 0


def _series_keys(session: Session, project: ProjectRow, given: Sequence[PackedPoint]) -> list[SeriesKey]:
    """Returns each point's key. Points of one series share the object, so its id is hashed once."""
    known: dict[tuple[str, ...], SeriesKey] = {}
    keys, names = [], former_names.BenchmarkNames(session, project.id)
    for point in given:
        branch, device = point.branch or project.main_branch, point.device or UNSTATED_DEVICE
        if (case := (point.benchmark, repr(point.params), branch, device)) not in known:
            known[case] = names.current(
                SeriesKey(project.id, point.benchmark, point.params, branch, device, "imported")
            )
        keys.append(known[case])
    return keys


def _content(point: PackedPoint) -> bytes:
    """Packs the point's time and values. Stored run keys depend on this exact form."""
    by_name = sorted(zip((metric.name for metric in point.columns), point.values, strict=True))
    values = (name.encode() + struct.pack("<d", value) for name, value in by_name)
    return struct.pack("<d", point.time.timestamp() if point.time else 0) + b"".join(values)


def _scales(keys: Sequence[SeriesKey], given: Sequence[PackedPoint]) -> dict[TrendName, Scale]:
    """Collects each trend's unit and direction, on which the points must agree."""
    scales: dict[TrendName, Scale] = {}
    # Points with the same metrics share one object for them.
    distinct = {(key.id, id(point.columns)): (key, point) for key, point in zip(keys, given, strict=True)}
    for key, point in distinct.values():
        for metric, unit, direction in point.columns:
            stated = Scale(unit, direction)
            if (earlier := scales.setdefault((key.id, metric), stated)) != stated:
                subject = f"{metric} of {case_label(key.benchmark, key.params)}"
                scales[key.id, metric] = earlier.joined(stated, subject)
        if len(scales) > MAX_TRENDS:
            raise invalid(
                "file",
                f"has more histories than the limit of {MAX_TRENDS:,}, counting each metric of each "
                "benchmark, parameter, branch and device; import it in parts",
            )
    return scales
