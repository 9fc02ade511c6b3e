"""Describes an import, and what undoing or replacing it removes, for the page, the API and the terminal."""

from collections.abc import Sequence

from syncpoint.contract.corrections import UNDO_PERIOD
from syncpoint.contract.imports import Import, Replaceable, UndoneImport
from syncpoint.report.units import joined, plural

_MOST_LISTED = 5
_SOURCES = {
    "file": "a file",
    "points": "points sent to the API",
    "unrecorded": "figures of an unrecorded import",
}


def source(one: Import) -> str:
    return one.name or (f"a {one.format} file" if one.format else _SOURCES[one.source])


def label(one: Import) -> str:
    return f"import {one.id} ({source(one)})"


def reading(one: Import) -> str:
    """Says how the file was read, as in "time in ms, day-first dates"."""
    units = [name if f"({unit})" in name else f"{name} in {unit}" for name, unit in one.units.items()]
    shown = [*units[:_MOST_LISTED], *([f"{len(units) - _MOST_LISTED} more"] if units[_MOST_LISTED:] else [])]
    return ", ".join([*shown, *([f"{one.date_order} dates"] if one.date_order else [])])


def contents(one: Import) -> str:
    return f"{plural(one.added, 'figure')} in {plural(one.series, 'series', 'series')}"


def consequences(one: UndoneImport) -> list[str]:
    lines = [f"This removes what it added: {contents(one)}."]
    if one.emptied_series:
        has = "has no other figures, and leaves" if one.emptied_series == 1 else "have no others, and leave"
        lines.append(f"{plural(one.emptied_series, 'series', 'series')} {has} the dashboard.")
    if one.alerts:
        alerts = plural(one.alerts, "unresolved alert is", "unresolved alerts are")
        lines.append(f"{alerts} checked again, and withdrawn if the step has gone.")
    if one.already_there:
        lines.append(f"{plural(one.already_there, 'figure')} that the project already had will stay.")
    return [*lines, f"It can be restored for {UNDO_PERIOD.days} days."]


def _subject(offer: Replaceable) -> str:
    return label(offer.earlier) if offer.earlier else "an earlier import that was not recorded"


def question(offers: Sequence[Replaceable]) -> str:
    corrections = joined(sorted({one for offer in offers for one in offer.corrections}, reverse=True))
    return (
        f"the file has figures of {_subjects(offers)} with another {corrections}, and storing both would "
        f"blend them; replace the earlier, which removes {_figures(offers)} "
        f"and can be undone for {UNDO_PERIOD.days} days, or keep both if they are separate measurements"
    )


def replaced(offers: Sequence[Replaceable]) -> str:
    days = UNDO_PERIOD.days
    return f"Replaced {_subjects(offers)}. The {_figures(offers)} removed can be restored for {days} days."


def _figures(offers: Sequence[Replaceable]) -> str:
    return plural(sum(one.figures for one in offers), "figure")


def _subjects(offers: Sequence[Replaceable]) -> str:
    further = [plural(len(offers) - _MOST_LISTED, "other import")] if offers[_MOST_LISTED:] else []
    return joined([*map(_subject, offers[:_MOST_LISTED]), *further])
