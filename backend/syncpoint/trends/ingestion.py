"""Stores points that were measured elsewhere: all of a batch, or none."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from sqlalchemy.orm import Session

from syncpoint.contract.fields import canonical_json
from syncpoint.contract.parsing import invalid
from syncpoint.contract.points import ImportChoices, NewPoint, Stored
from syncpoint.imports.errors import UnreadableError
from syncpoint.imports.reading import read_file
from syncpoint.imports.units import normalized
from syncpoint.report.units import case_label
from syncpoint.store import points, projects, series
from syncpoint.store.database import Database
from syncpoint.store.tables import ProjectRow, now

UNSTATED_DEVICE = "unstated"


def add_file(database: Database, project: str, data: bytes, choices: ImportChoices, submitter: str) -> Stored:
    try:
        imported = read_file(data, choices)
    except UnreadableError as error:
        raise invalid(error.field, str(error)) from None
    stored = _store(database, project, imported.points, submitter)
    return stored.model_copy(update={"format": imported.format, "notes": imported.notes})


def add_points(database: Database, project: str, given: Sequence[NewPoint], submitter: str) -> Stored:
    converted = []
    for index, point in enumerate(given):
        try:
            converted.append(normalized(point))
        except ValueError as error:
            raise invalid(f"points[{index}].metrics", str(error)) from None
        if not (point.commit or point.time):
            raise invalid(f"points[{index}].commit", "is required, unless the point has a time")
    return _store(database, project, converted, submitter)


def _store(database: Database, project_name: str, given: Sequence[NewPoint], submitter: str) -> Stored:
    keys, arrived = _keys(given), now()
    with database.transaction() as session:
        project = projects.find_or_create(session, project_name, given[0].branch if given else None)
        projects.lock(session, project.id)
        identities = _identities(project, given)
        distinct = {identity.id: identity for identity in identities}.values()
        trends = series.ensure(session, distinct, _scales(given, identities), submitter)
        environments = _environments(session, given)
        runs = [
            points.NewRun(
                trends[identity.id, metric],
                points.place_of(point.commit, "" if point.commit else (point.time or arrived).isoformat()),
                key,
                point.commit,
                point.time or arrived,
                reading.value,
                reading.low,
                reading.high,
                environment_id=environment_id,
            )
            for point, identity, key, environment_id in zip(
                given, identities, keys, environments, strict=True
            )
            for metric, reading in point.metrics.items()
        ]
        added = points.add(session, runs)
    return Stored(added=added, already_there=len(runs) - added, series=len(distinct))


def _keys(given: Sequence[NewPoint]) -> list[str]:
    """The same for the same point in a later batch. Equal points within one are separate runs."""
    seen = Counter[str]()
    keys = []
    for point in given:
        values = sorted((metric, float(reading.value)) for metric, reading in point.metrics.items())
        content = repr((point.time and point.time.timestamp(), values))
        subject = repr((point.benchmark, point.params, point.branch, point.device, point.commit, content))
        seen[subject] += 1
        keys.append(hashlib.blake2s(f"{content} {seen[subject]}".encode(), digest_size=6).hexdigest())
    return keys


def _identities(project: ProjectRow, given: Sequence[NewPoint]) -> list[series.Identity]:
    known: dict[tuple[str, ...], series.Identity] = {}
    identities = []
    for point in given:
        branch, device = point.branch or project.main_branch, point.device or UNSTATED_DEVICE
        key = (point.benchmark, canonical_json(point.params) if point.params else "", branch, device)
        if key not in known:
            known[key] = series.Identity(
                project.id, point.benchmark, point.params, branch, device, "imported"
            )
        identities.append(known[key])
    return identities


def _scales(
    given: Sequence[NewPoint], identities: Sequence[series.Identity]
) -> dict[tuple[str, str], series.Scale]:
    scales: dict[tuple[str, str], series.Scale] = {}
    for point, identity in zip(given, identities, strict=True):
        for metric, reading in point.metrics.items():
            stated = series.Scale(reading.unit, reading.direction)
            if (earlier := scales.setdefault((identity.id, metric), stated)) != stated:
                subject = f"{metric} of {case_label(point.benchmark, point.params)}"
                scales[identity.id, metric] = earlier.joined(stated, subject)
    return scales


def _environments(session: Session, given: Sequence[NewPoint]) -> list[str | None]:
    each = [tuple(point.environment.items()) for point in given]
    ids = {facts: points.environment_id(session, dict(facts)) for facts in sorted(set(each))}
    return [ids[facts] for facts in each]
