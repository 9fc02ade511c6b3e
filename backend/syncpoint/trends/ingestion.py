"""Stores points that were measured elsewhere. A batch is stored completely or not at all."""

import hashlib
import struct
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime

from syncpoint.contract.mapping import RefusedFileError, StoredFile
from syncpoint.contract.parsing import FieldError, InvalidInputError, invalid
from syncpoint.contract.points import UNSTATED_DEVICE, ImportChoices, NewPoint, Stored
from syncpoint.imports.errors import UnreadableError
from syncpoint.imports.reading import read_file
from syncpoint.imports.units import Converted, figures_of
from syncpoint.report.history import future_in_batch
from syncpoint.report.units import case_label
from syncpoint.store import former_names, future_dates, point_keys, points, projects, series
from syncpoint.store.database import Database
from syncpoint.store.tables import ProjectRow, now

# One point's converted figures, by metric.
_Figures = Mapping[str, Converted]


def add_file(
    database: Database, project: str, data: bytes, choices: ImportChoices, submitter: str
) -> StoredFile:
    """Reads the file and stores its points, unless this is a dry run. Raises RefusedFileError."""
    try:
        read = read_file(data, choices)
        given = read.points
        stored = _preview(given) if choices.dry_run else add_points(database, project, given, submitter)
    except UnreadableError as error:
        fields = [FieldError(field=field, message=message) for field, message in error.problems.items()]
        raise RefusedFileError(fields, error.mapping) from None
    except InvalidInputError as error:
        raise RefusedFileError(error.fields, read.mapping) from None
    return StoredFile(
        **stored.model_dump(exclude={"format", "notes"}),
        format=read.format,
        notes=read.notes + stored.notes,
        figures=sum(len(point.metrics) for point in read.points),
        mapping=read.mapping,
    )


def _preview(given: Sequence[NewPoint]) -> Stored:
    distinct = {(point.benchmark, repr(point.params), point.branch, point.device) for point in given}
    return Stored(added=0, already_there=0, series=len(distinct), notes=_future_date_notes(given))


def add_points(database: Database, project: str, given: Sequence[NewPoint], submitter: str) -> Stored:
    figures = []
    for index, point in enumerate(given):
        try:
            figures.append(figures_of(point))
        except ValueError as error:
            raise invalid(f"points[{index}].metrics", str(error)) from None
        if not (point.commit or point.time):
            raise invalid(f"points[{index}].commit", "is required, unless the point has a time")
    # Points that share a time, as those of one day may, keep the order in which they are stored.
    order = -1 if _is_newest_first(given) else 1
    stored = _store(database, project, given[::order], figures[::order], submitter)
    return stored.model_copy(update={"notes": _future_date_notes(given)})


def _future_date_notes(given: Sequence[NewPoint]) -> list[str]:
    future_cutoff = future_dates.cutoff()
    future = [(point.time, point.commit) for point in given if point.time and point.time > future_cutoff]
    return [future_in_batch(len(future), *future[0])] if future else []


def _is_newest_first(given: Sequence[NewPoint]) -> bool:
    last: dict[str, datetime] = {}
    rises = 0
    for point in given:
        if point.time:
            before, last[point.benchmark] = last.get(point.benchmark, point.time), point.time
            rises += (point.time > before) - (point.time < before)
    return rises < 0


def _store(
    database: Database,
    project_name: str,
    given: Sequence[NewPoint],
    figures: Sequence[_Figures],
    submitter: str,
) -> Stored:
    arrived, commits = now(), {point.commit for point in given if point.commit}
    with database.transaction() as session:
        project = projects.find_or_create(session, project_name, given[0].branch if given else None)
        projects.lock(session, project.id)
        keys = _series_keys(project, given, former_names.BenchmarkNames(session, project.id))
        distinct = {key.id: key for key in keys}.values()
        trends = series.ensure(session, distinct, _scales(keys, figures), submitter)
        of_commits = point_keys.of_commits(session, project.id, commits)
        # Sorted, so that concurrent imports insert them in one order and cannot deadlock.
        each_environment = sorted({tuple(point.environment.items()) for point in given})
        environments = {facts: points.environment_id(session, dict(facts)) for facts in each_environment}
        results, repeats = [], Counter[tuple[str, str, bytes]]()
        for point, key, readings in zip(given, keys, figures, strict=True):
            time = point.time or arrived
            point_key = of_commits[point.commit] if point.commit else point_keys.of_run(time.isoformat())
            # A point gets the same run key in a later batch. Equal points in one batch are separate runs.
            content = _content(point, readings)
            repeats[identical := (key.id, point_key, content)] += 1
            run_key = hashlib.sha256(content + struct.pack("<d", repeats[identical])).hexdigest()[:12]
            environment_id = environments[tuple(point.environment.items())]
            runs = []
            for metric, figure in readings.items():
                run = (trends[key.id, metric], point_key, run_key, point.commit, time)
                runs.append(
                    points.NewRun(*run, figure["value"], figure["low"], figure["high"], "", environment_id)
                )
            results.append(runs)
        added = points.add(session, results, arrived)
    return Stored(added=added, already_there=sum(map(len, results)) - added, series=len(distinct))


def _series_keys(
    project: ProjectRow, given: Sequence[NewPoint], names: former_names.BenchmarkNames
) -> list[series.SeriesKey]:
    """Returns each point's key. Points of one series share the object, so its id is hashed once."""
    known: dict[tuple[str, ...], series.SeriesKey] = {}
    keys = []
    for point in given:
        branch, device = point.branch or project.main_branch, point.device or UNSTATED_DEVICE
        if (case := (point.benchmark, repr(point.params), branch, device)) not in known:
            known[case] = names.current(
                series.SeriesKey(project.id, point.benchmark, point.params, branch, device, "imported")
            )
        keys.append(known[case])
    return keys


def _content(point: NewPoint, figures: _Figures) -> bytes:
    """Packs the point's time and values. Stored run keys depend on this exact form."""
    values = (metric.encode() + struct.pack("<d", figures[metric]["value"]) for metric in sorted(figures))
    return struct.pack("<d", point.time.timestamp() if point.time else 0) + b"".join(values)


def _scales(
    keys: Sequence[series.SeriesKey], figures: Sequence[_Figures]
) -> dict[tuple[str, str], series.Scale]:
    """Collects each trend's unit and direction, on which the points must agree."""
    scales: dict[tuple[str, str], series.Scale] = {}
    for key, readings in zip(keys, figures, strict=True):
        for metric, figure in readings.items():
            stated = series.Scale(figure["unit"], figure["direction"])
            if (earlier := scales.setdefault((key.id, metric), stated)) != stated:
                subject = f"{metric} of {case_label(key.benchmark, key.params)}"
                scales[key.id, metric] = earlier.joined(stated, subject)
    return scales
