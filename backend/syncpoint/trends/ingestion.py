"""Stores points that were measured elsewhere. A batch is stored completely or not at all."""

import hashlib
from collections.abc import Iterable, Sequence

from sqlalchemy import delete

from syncpoint.contract.fields import canonical_json
from syncpoint.contract.imports import Replaceable
from syncpoint.contract.job import MAIN_BRANCH
from syncpoint.contract.mapping import RefusedFileError, StoredFile
from syncpoint.contract.parsing import FieldError, InvalidInputError, invalid
from syncpoint.contract.points import ImportChoices, NewPoint, Stored
from syncpoint.imports.batch import PackedPoint, Packer
from syncpoint.imports.errors import UnreadableError
from syncpoint.imports.reading import Imported, read_file
from syncpoint.imports.units import figures_of
from syncpoint.report import imports as words
from syncpoint.report.history import future_in_batch
from syncpoint.report.units import joined
from syncpoint.store import future_dates, projects, write_steps
from syncpoint.store.database import Database, NotFoundError
from syncpoint.store.tables import ImportRow, ProjectRow
from syncpoint.trends import import_writing
from syncpoint.trends.import_layout import Layout
from syncpoint.trends.rereading import Rereading

_MOST_UNITS_KEPT = 200


def add_file(
    database: Database, project: str, data: bytes, choices: ImportChoices, submitter: str
) -> StoredFile:
    """Reads the file and stores its points, unless this is a dry run. Raises RefusedFileError."""
    try:
        read = read_file(data, choices)
        return _add_read_file(database, project, read, _record_of(data, read, choices, submitter), choices)
    except UnreadableError as error:
        fields = [FieldError(field=field, message=message) for field, message in error.problems.items()]
        raise RefusedFileError(fields, error.mapping) from None
    except RefusedFileError:
        raise
    except InvalidInputError as error:
        raise RefusedFileError(error.fields, read.mapping) from None


def _record_of(data: bytes, read: Imported, choices: ImportChoices, submitter: str) -> ImportRow:
    digest = hashlib.sha256(data)
    digest.update(
        canonical_json([choices.commit, choices.branch, choices.device, choices.benchmark]).encode()
    )
    units = [(entry.name, entry.unit) for entry in read.mapping if entry.unit]
    return ImportRow(
        source="file",
        name=choices.name,
        format=read.format,
        digest=digest.hexdigest(),
        units=dict(units[:_MOST_UNITS_KEPT]),
        date_order=read.date_order,
        created_by=submitter,
    )


def _add_read_file(
    database: Database, project: str, read: Imported, row: ImportRow, choices: ImportChoices
) -> StoredFile:
    figures = sum(len(point.values) for point in read.points)
    answer = StoredFile(
        added=0, already_there=0, series=0, format=read.format, figures=figures, mapping=read.mapping
    )
    while True:
        layout = _layout(database, project, read.points)
        row.project_id, offers = layout.project_id, list[Replaceable]()
        if choices.replace is not False:
            with database.reading() as session:
                offers = Rereading(layout, read.date_order).offers(session, row)
        answer.series, answer.replaces = len(layout.series), offers
        answer.notes = read.notes + _notes(layout, read.points)
        if choices.dry_run:
            return answer
        if offers and not choices.replace:
            question = FieldError(field="replace", message=words.question(offers))
            raise RefusedFileError([question], read.mapping, offers)
        with write_steps.for_figures(database, figures + sum(one.figures for one in offers)) as steps:
            if begun := import_writing.begin(steps, project, read.points, row, layout):
                stored = import_writing.Writer(steps, begun, row, offers, row.created_by or "").store(figures)
                break
    answer.id, answer.added, answer.already_there = stored.id, stored.added, stored.already_there
    answer.notes += [words.replaced(offers)] if offers else []
    return answer


def add_points(
    database: Database, project: str, given: Iterable[NewPoint], submitter: str, author: str | None = None
) -> Stored:
    """`submitter` is a label that the batch may choose, and `author` is who sent it."""
    return add_packed(database, project, packed(given), submitter, author)


def packed(given: Iterable[NewPoint]) -> list[PackedPoint]:
    packer, points = Packer(), []
    for index, point in enumerate(given):
        try:
            figures = figures_of(point)
        except ValueError as error:
            raise invalid(f"points[{index}].metrics", str(error)) from None
        if not (point.commit or point.time):
            raise invalid(f"points[{index}].commit", "is required, unless the point has a time")
        points.append(packer.pack(point, figures))
    return points


def add_packed(
    database: Database, project: str, points: Sequence[PackedPoint], submitter: str, author: str | None = None
) -> Stored:
    figures, digest = sum(len(point.values) for point in points), hashlib.sha256()
    for point in points:
        digest.update(repr(point).encode())
    row = ImportRow(source="points", digest=digest.hexdigest(), created_by=author or submitter)
    while True:
        with write_steps.for_figures(database, figures) as steps:
            layout = None if steps.is_one_transaction else _layout(database, project, points)
            if layout := import_writing.begin(steps, project, points, row, layout):
                stored = import_writing.Writer(steps, layout, row, [], submitter).store(figures)
                if not stored.added:
                    with steps.writing(row.project_id) as session:
                        session.execute(delete(ImportRow).filter_by(id=row.id))
                break
    notes = _notes(layout, points)
    return Stored(
        added=stored.added, already_there=stored.already_there, series=len(layout.series), notes=notes
    )


def _layout(database: Database, name: str, points: Sequence[PackedPoint]) -> Layout:
    """Creates no project, so that points which are refused leave none behind."""
    with database.reading() as session:
        try:
            project = projects.find(session, name)
        except NotFoundError:
            project = ProjectRow(id=0, main_branch=MAIN_BRANCH)
        return Layout(session, project, points)


def _notes(layout: Layout, points: Sequence[PackedPoint]) -> list[str]:
    future_cutoff = future_dates.cutoff()
    future = [(point.time, point.commit) for point in points if point.time and point.time > future_cutoff]
    notes = [future_in_batch(len(future), *future[0])] if future else []
    if layout.kept_directions:
        notes.append(f"Kept the direction that was chosen for {joined(layout.kept_directions)}.")
    return notes
