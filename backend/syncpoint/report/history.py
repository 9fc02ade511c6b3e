"""Describes a benchmark's history, and an import into it, in plain text."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import quote

from syncpoint.contract.alerts import UNRESOLVED, Alert
from syncpoint.contract.history import Period, Series, Standing
from syncpoint.contract.points import UNSTATED_DEVICE, Stored
from syncpoint.report import alerts, ratios
from syncpoint.report.units import assignments, plural, quantity, short_commit

PERIODS: dict[Period, str] = {
    "7d": "7 days",
    "30d": "30 days",
    "90d": "90 days",
    "1y": "1 year",
    "all": "All",
}


def variant(params: Mapping[str, Any], settings: Mapping[str, Any]) -> str:
    """Lists the parameters and settings that follow a benchmark's name. Its file is shown elsewhere."""
    shown = {name: value for name, value in settings.items() if name != "file"}
    return ", ".join(filter(None, map(assignments, (params, shown))))


def location(of: Alert | Standing, with_project: bool, with_branch: bool = True) -> str:
    parts = (
        with_project and of.project,
        with_branch and of.branch,
        of.device != UNSTATED_DEVICE and of.device,
    )
    return " · ".join(str(part) for part in (*parts, of.settings.get("file")) if part)


def headline(standing: Standing, steps: Sequence[Alert]) -> str:
    """States the latest value, and the most relevant detected change. Takes the newest step first."""
    if standing.value is None:
        return "This history has no usable point."
    latest = f"{standing.metric} is {quantity(standing.value, standing.unit)}"
    real = [step for step in steps if step.status != "false"]
    if step := next((step for step in real if step.status in UNRESOLVED), real[0] if real else None):
        ending = ", and has recovered" if step.status == "recovered" else ""
        return f"{latest}. It {alerts.verb(step)} {alerts.where(step)} ({alerts.size(step)}){ending}."
    return (
        f"{latest} in the latest of {plural(standing.points, 'point')}."
        if standing.points > 1
        else f"{latest}."
    )


def lapse(standing: Standing, main: Standing) -> str | None:
    """Warns that a metric's latest value is old, although its series goes on. `main` is its main metric."""
    if not (standing.time and main.time and standing.time < main.time):
        return None
    return f"The latest results have no {standing.metric}, so this is an earlier one's. Their jobs say why."


def change_size(standing: Standing) -> str:
    if standing.before is None or standing.after is None:
        return ""
    return ratios.difference(standing.before, standing.after, standing.unit)


def change_verdict(standing: Standing) -> str:
    """Returns `worse`, `better` or `changed`, or an empty string if the change may be noise."""
    if not standing.clear or standing.before is None or standing.after is None:
        return ""
    if standing.direction is None:
        return "changed"
    return "worse" if ratios.is_worse(standing.before, standing.after, standing.direction) else "better"


def distinguishing(several: Sequence[Series]) -> dict[str, str]:
    """Names each series, by its id, with only the parts in which the series differ."""
    parts = [
        (
            assignments(one.params | one.options | one.env),
            one.branch,
            one.device,
            "imported" if one.kind == "imported" else "",
            f"schedule {one.schedule}" if one.schedule else "",
        )
        for one in several
    ]
    differs = [len(set(column)) > 1 for column in zip(*parts, strict=True)]
    return {
        one.id: " · ".join(
            part for part, is_distinct in zip(own, differs, strict=True) if part and is_distinct
        )
        or one.branch
        for one, own in zip(several, parts, strict=True)
    }


def commit_address(repository: str | None, commit: str | None) -> str | None:
    """Returns a commit's URL. GitHub, GitLab, Gitea and Azure DevOps all serve it under /commit/."""
    if not (repository and commit):
        return None
    template = repository if "{commit}" in repository else f"{repository}/commit/{{commit}}"
    return template.replace("{commit}", quote(commit, safe=""))


def imported(stored: Stored) -> str:
    source = f" from {stored.format}" if stored.format else ""
    if not stored.added:
        return f"Nothing new{source}: all of its {plural(stored.already_there, 'figure')} are there already."
    known = f"; {stored.already_there:,} were there already" if stored.already_there else ""
    series = plural(stored.series, "series", "series")
    return f"Added {plural(stored.added, 'figure')} in {series}{source}{known}."


def future_warning(subject: str | int, example: str = "") -> str:
    """Warns about points with a future date. Takes their number, or a subject such as "This point"."""
    subject = plural(subject, "point is", "points are") if isinstance(subject, int) else f"{subject} is"
    return (
        f"{subject} dated more than a day in the future{example and f' ({example})'}. "
        "A point with such a date is kept, but left out of alerts, the latest value and the chart. "
        "Send its commit again with the right time, or exclude it."
    )


def future_in_batch(count: int, time: datetime, commit: str | None) -> str:
    """Warns the sender of several points, with the time and the commit of one of them."""
    example = f"{time:%d %b %Y}" + (f", commit {short_commit(commit)}" if commit else "")
    return future_warning(count, f"such as {example}" if count > 1 else example)
