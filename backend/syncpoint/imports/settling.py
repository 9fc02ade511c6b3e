"""Turns drafts into points: applies the importer's choices, and asks for what is still open."""

import re
from collections.abc import Sequence
from datetime import timedelta

from syncpoint.contract.points import ImportChoices, NewPoint
from syncpoint.contract.result import UNITS
from syncpoint.imports.answers import direction_in
from syncpoint.imports.building import Builder
from syncpoint.imports.drafts import Draft, Figure, listing
from syncpoint.imports.errors import UnreadableError, quoted
from syncpoint.imports.request import Request
from syncpoint.imports.unit_names import Kind, conversion
from syncpoint.imports.units import Converted, converted

_NAMES_BY_KIND: dict[Kind, str] = {"time": "wall", "rate": "throughput", "size": "size"}
_NEVER_A_TIME = re.compile(r"(?i)throughput|bandwidth|speedup|memory|accuracy|(^|_)(loss|size|rate|count)$")
# Rows that are dated further apart than this are a history, and not one commit's runs.
_LONGEST_RUN = timedelta(days=1)


def settled(drafts: list[Draft], request: Request) -> list[NewPoint]:
    """Empties `drafts` as it goes, so that a large file is not in memory twice."""
    _check_history_is_kept(drafts, request.choices)
    _check_names_match(drafts, request)
    if request.choices.device and len({draft.device for draft in drafts} - {None}) > 1:
        request.notes.add("The file names several devices, which stay apart by the parameter 'device'")
        for draft in drafts:
            draft.params = {"device": draft.device, **draft.params}
    firsts: dict[tuple[str, str], tuple[Converted, Draft]] = {}
    request.metrics_with_units = {each.metric for draft in drafts for each in draft.figures if each.unit}
    builder = Builder(request.choices)
    points = []
    drafts.reverse()
    while drafts:
        draft = drafts.pop()
        metrics: dict[str, Converted] = {}
        for figure in draft.figures:
            metric, reading = _reading(figure, draft, request)
            if metrics.setdefault(metric, reading) is not reading:
                raise UnreadableError(
                    f"{draft.place} has two figures for {metric}; give them different names"
                )
            first, first_draft = firsts.setdefault((draft.benchmark, metric), (reading, draft))
            if first["unit"] != reading["unit"] or first["direction"] != reading["direction"]:
                _check_alike(metric, first, first_draft, reading, draft)
        points.append(builder.point(draft, metrics))
    if len({point.commit for point in points if point.time is None}) > 1:
        request.notes.add("Some commits have no date, so nothing in the file puts them in order")
    return points


def _check_history_is_kept(drafts: Sequence[Draft], choices: ImportChoices) -> None:
    commits = {draft.commit for draft in drafts if draft.commit}
    times = {time for draft in drafts if (time := draft.commit_time or draft.run_time)}
    branches = {draft.branch for draft in drafts if draft.branch}
    history = None
    if len(commits) > 1:
        history = f"{len(commits):,} commits"
    elif not commits and times and max(times) - min(times) >= _LONGEST_RUN:
        history = f"results from {min(times):%Y-%m-%d} to {max(times):%Y-%m-%d}"
    for field, given, held in (
        ("commit", choices.commit, history),
        ("time", choices.time, history),
        ("branch", choices.branch, len(branches) > 1 and f"{len(branches):,} branches"),
    ):
        if given and held:
            raise UnreadableError(
                f"the file holds {held}, which one {field} would merge; leave the {field} out", field
            )


def _check_names_match(drafts: Sequence[Draft], request: Request) -> None:
    """First, or a misspelt name would only bring the same question again."""
    if not (request.choices.unit or request.choices.direction):
        return
    names = {figure.metric: None for draft in drafts for figure in draft.figures}
    names |= {
        _metric_name(figure, figure.unit or request.units.named(figure.metric) or request.units.general): None
        for draft in drafts
        for figure in draft.figures
    }
    names |= {draft.benchmark: None for draft in drafts}
    for answers in (request.units, request.directions):
        answers.named(*names)
        answers.check_all_matched(listing([quoted(name) for name in names]))


def _metric_name(figure: Figure, unit: str | None) -> str:
    if not (figure.named_by_unit and unit):
        return figure.metric
    kind = conversion(unit).kind
    return _NAMES_BY_KIND.get(kind, "value") if kind == "time" or figure.metric == "value" else figure.metric


def _reading(figure: Figure, draft: Draft, request: Request) -> tuple[str, Converted]:
    unit = figure.unit if figure.unit and not request.choices.unit else _unit(figure, draft, request)
    metric = _metric_name(figure, unit)
    named = request.directions.named(*_names(figure, draft), metric) if request.choices.direction else None
    direction = direction_in(named) if named else figure.direction
    try:
        reading = converted(metric, figure.value, figure.low, figure.high, unit, direction)
    except ValueError as error:
        raise UnreadableError(f"{draft.place}: {error}") from None
    if general := request.directions.general:
        reading["direction"] = reading["direction"] or direction_in(general)
        if not named and reading["direction"] != direction_in(general):
            request.notes.add(f"{str(reading['direction']).capitalize()} is still better for", quoted(metric))
    if reading["direction"] is None and not draft.exported:
        raise _question("direction", figure, draft, f"in {unit} may be better lower or higher", "lower")
    if reading["low"] is None and reading["high"] is None and (figure.low, figure.high) != (None, None):
        request.notes.add("Dropped bounds that do not enclose their value", draft.place)
    return metric, reading


def _names(figure: Figure, draft: Draft) -> tuple[str, str]:
    """By which the importer may mean this figure, the more particular first."""
    return (draft.benchmark, figure.metric) if figure.metric == "value" else (figure.metric, draft.benchmark)


def _unit(figure: Figure, draft: Draft, request: Request) -> str | None:
    named = request.units.named(*_names(figure, draft))
    if figure.unit:
        if named and conversion(named) != conversion(figure.unit):
            request.notes.add(
                f"Kept the file's own unit, {figure.unit}, for", quoted(_names(figure, draft)[0])
            )
        return figure.unit
    given, own_unit = named or request.units.general, UNITS.get(figure.metric)
    if given and given.lower() in ("parameter", "ignore"):
        raise UnreadableError(f"{quoted(given)} is no unit, and goes only with a CSV column's name", "unit")
    # An "ms" for the whole file is meant for its times.
    if given and not named and conversion(given).kind == "time" and _NEVER_A_TIME.search(figure.metric):
        given = None
    if given and (named or own_unit != "count"):
        return given
    if draft.exported or own_unit == "count":
        return own_unit
    # Other tools count `memory` in megabytes as often as in bytes, and one bare `wall` among many is a slip.
    if own_unit == "seconds" and figure.metric not in request.metrics_with_units:
        request.notes.add("Took to be in seconds, as Syncpoint's own clocks are", figure.metric)
        return own_unit
    raise _question("unit", figure, draft, "has no unit", "UNIT")


def _question(field: str, figure: Figure, draft: Draft, problem: str, example: str) -> UnreadableError:
    name = _names(figure, draft)[0]
    wanted = "lower or higher" if field == "direction" else "such as ms, MiB, tokens/s or count"
    message = (
        f"{draft.place}: {figure.metric} {figure.value:g} {problem}; give the {field}: {wanted}, "
        f"or {quoted(f'{name}={example}')} for this one alone"
    )
    if figure.is_column:
        message += f". If the column is no measurement, give the unit '{name}=parameter' or '{name}=ignore'"
    return UnreadableError(message, field)


def _check_alike(metric: str, first: Converted, first_draft: Draft, reading: Converted, draft: Draft) -> None:
    if (draft.params, draft.device, draft.branch) != (
        first_draft.params,
        first_draft.device,
        first_draft.branch,
    ):
        return
    here, there = (f"in {each['unit']} and better {each['direction']}" for each in (reading, first))
    raise UnreadableError(
        f"{draft.place}: {metric} of {quoted(draft.benchmark)} is {here}, but in {first_draft.place} it is "
        f"{there}; give unlike figures different names"
    )
