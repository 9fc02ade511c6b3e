"""Builds points from records: skips failed runs, asks about what is missing, and applies the options."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from pydantic import ValidationError

from syncpoint.contract.parsing import field_error
from syncpoint.contract.points import ImportChoices, NewPoint
from syncpoint.imports.batch import PackedPoint, Packer
from syncpoint.imports.context import ImportContext, listing
from syncpoint.imports.errors import UnreadableError, quoted
from syncpoint.imports.failed_runs import skip_failures
from syncpoint.imports.metric_resolver import MetricResolver
from syncpoint.imports.records import Record
from syncpoint.imports.units import Converted, converted

# Rows that are dated further apart than this are a history, and not one commit's runs.
_LONGEST_RUN = timedelta(days=1)
# For each need in the mapping, the field that reports it. A unit makes a column a figure, so it answers both.
_QUESTIONS = {
    "column": ("unit", "{} may be measured or a parameter: give a unit, or the role parameter or ignore"),
    "unit": ("unit", "give the unit of {}, such as ms or MiB, and its direction unless a time or rate"),
    "direction": ("direction", "give the direction of {}: whether lower or higher is better"),
}


def build_points(records: list[Record], context: ImportContext) -> list[PackedPoint]:
    """Returns the points. It empties `records` as it goes, so that a large file is not in memory twice."""
    resolver = MetricResolver(records, context)
    skip_failures(records, resolver, context)
    _ask_open_questions(records, context)
    if context.questions:
        (field, question), *others = context.questions.items()
        raise UnreadableError(question, field, **dict(others))
    if not records:
        raise UnreadableError(" ".join(["the file has no usable result.", *context.notes()]))
    if context.choices.device and len({record.device for record in records} - {None}) > 1:
        context.note("The file names several devices, which stay apart by the parameter 'device'")
        for record in records:
            record.params = {"device": record.device, **record.params}
    firsts: dict[tuple[str, str], tuple[Converted, Record]] = {}
    points, packer, valid_names = [], Packer(), set[str]()
    records.reverse()
    while records:
        readings = _readings(record := records.pop(), resolver, context)
        for metric, reading in readings.items():
            first = firsts.setdefault((record.benchmark, metric), (reading, record))
            _check_same_unit(metric, *first, reading, record)
        point = _point(record, readings.keys() - valid_names, context.choices)
        valid_names.update(readings)
        points.append(packer.pack(point, readings))
    if len({point.commit for point in points if point.time is None}) > 1:
        context.note("Some commits have no date, so nothing in the file puts them in order")
    return points


def _ask_open_questions(records: Sequence[Record], context: ImportContext) -> None:
    # Report unused answers first, or a misspelt name would only repeat its question.
    for answers in (context.roles, context.units, context.directions):
        if answers.unused:
            context.ask(answers.field, "; ".join(dict.fromkeys(answers.unused.values())))
    questions: dict[str, list[str]] = defaultdict(list)
    for need, (field, question) in _QUESTIONS.items():
        if names := [quoted(each.name) for each in context.mapping.values() if need in each.needs]:
            questions[field].append(question.format(listing(names)))
    for field, parts in questions.items():
        context.ask(field, "; ".join(parts))
    undated = (record for record in records if not (record.commit or record.commit_time or record.run_time))
    if not (context.choices.commit or context.choices.time) and (record := next(undated, None)):
        context.ask("commit", f"{record.location} has neither a commit nor a date; give the commit")
    if "date_order" not in context.questions:
        _check_nothing_is_merged(records, context)


def _check_nothing_is_merged(records: Sequence[Record], context: ImportContext) -> None:
    commits = {record.commit for record in records if record.commit}
    times = {time for record in records if (time := record.commit_time or record.run_time)}
    branches = {record.branch for record in records if record.branch}
    history = None
    if len(commits) > 1:
        history = f"{len(commits):,} commits"
    elif not commits and times and max(times) - min(times) >= _LONGEST_RUN:
        history = f"results from {min(times):%Y-%m-%d} to {max(times):%Y-%m-%d}"
    of_branches = f"{len(branches):,} branches" if len(branches) > 1 else None
    for field, contents in {"commit": history, "time": history, "branch": of_branches}.items():
        if contents and getattr(context.choices, field):
            context.ask(
                field, f"the file has {contents}, which one {field} would merge; leave the {field} out"
            )


def _readings(record: Record, resolver: MetricResolver, context: ImportContext) -> dict[str, Converted]:
    readings: dict[str, Converted] = {}
    for figure in record.figures():
        metric, unit, direction = resolver.of(figure, record)
        if (metric := metric.strip()) in readings:
            raise UnreadableError(
                f"{record.location} has two figures for {metric}; give them different names"
            )
        try:
            reading = converted(metric, figure.value, figure.low, figure.high, unit, direction)
        except ValueError as error:
            raise UnreadableError(f"{record.location}: {error}") from None
        if reading["low"] is None and reading["high"] is None and (figure.low, figure.high) != (None, None):
            context.note("Dropped bounds that do not enclose their value", record.location)
        readings[metric] = reading
    return readings


def _check_same_unit(
    metric: str, first: Converted, earlier: Record, reading: Converted, record: Record
) -> None:
    if (first["unit"], first["direction"]) == (reading["unit"], reading["direction"]):
        return
    if (record.params, record.device, record.branch) == (earlier.params, earlier.device, earlier.branch):
        here, there = (f"in {each['unit']} and better {each['direction']}" for each in (reading, first))
        raise UnreadableError(
            f"{record.location}: {metric} of {quoted(record.benchmark)} is {here}, but in "
            f"{earlier.location} it is {there}; give unlike figures different names"
        )


def _point(record: Record, new_metrics: Collection[str], choices: ImportChoices) -> NewPoint:
    """Validates all but the figures, and each metric's name only the first time that it appears."""
    fields = {
        "benchmark": record.benchmark,
        "commit": choices.commit or record.commit,
        "branch": choices.branch or record.branch,
        "time": choices.time or _commit_time(record, choices.commit) or record.run_time,
        "params": record.params or None,
        "device": choices.device or record.device,
        "metrics": dict.fromkeys(sorted(new_metrics) or ["wall"], 0),
        "environment": record.environment or None,
    }
    try:
        return NewPoint.model_validate(fields)
    except ValidationError as error:
        detail = error.errors()[0]
        problem = field_error({**detail, "loc": detail["loc"][:1]}, NewPoint)
        invalid = f"{quoted(detail['input'])} cannot be the {problem.field}"
        raise UnreadableError(f"{record.location}: {invalid}: {problem.message}") from None


def _commit_time(record: Record, chosen: str | None) -> datetime | None:
    """Returns the file's commit time, unless the user names a different commit."""
    if not (chosen and record.commit):
        return record.commit_time
    short, long = sorted((chosen.lower(), record.commit.lower()), key=len)
    is_same = short == long or (len(short) >= 7 and long.startswith(short) and long.isalnum())
    return record.commit_time if is_same else None
