"""Describes alerts in plain text, for pages and notifications."""

from collections.abc import Iterable, Sequence

from syncpoint.contract.alerts import Alert
from syncpoint.contract.metrics import HEADLINES, METRICS
from syncpoint.report import ratios
from syncpoint.report.units import case_label, plural, quantity, short_commit

UNMEASURED_COMMITS = (
    "The commits in between were not measured. To find the one to blame, run this in the repository:"
)
_SUSPECTS = {
    "code": "Likely the code",
    "environment": "The environment",
    "either": "Code or environment",
    "unknown": "Cause unknown",
}
_CONFIRMED = {
    "code": "The code, confirmed",
    "environment": "The environment, confirmed",
    "both": "Code and environment, confirmed",
}


def label(alert: Alert) -> str:
    return case_label(alert.benchmark, alert.params)


def size(alert: Alert) -> str:
    return ratios.difference(alert.before, alert.after, alert.unit)


def levels(alert: Alert) -> str:
    return f"{quantity(alert.before, alert.unit)} → {quantity(alert.after, alert.unit)}"


def where(alert: Alert) -> str:
    if "schedule" in alert.settings:
        return f"in the run of {alert.time:%d %b %Y %H:%M} UTC"
    return f"at {short_commit(alert.commit)}" if alert.commit else f"on {alert.time:%d %b %Y %H:%M} UTC"


def verb(alert: Alert) -> str:
    if alert.direction is None:
        return "changed"
    is_worse = ratios.is_worse(alert.before, alert.after, alert.direction)
    if alert.unit == "seconds" or (alert.unit or "").endswith("/s"):
        return "got slower" if is_worse else "got faster"
    return "got worse" if is_worse else "got better"


def headline(alert: Alert) -> str:
    return f"{label(alert)} {verb(alert)} {where(alert)}: {alert.metric} {size(alert)}."


def cause(alert: Alert) -> str:
    verdict = alert.confirmation.verdict if alert.confirmation else ""
    return _CONFIRMED.get(verdict) or _SUSPECTS[alert.explanation.cause]


def reason(alert: Alert) -> str:
    """Returns the likely cause, or the confirming run's message if that contradicts it."""
    confirmed = alert.confirmation
    if confirmed and confirmed.verdict in _CONFIRMED and confirmed.verdict != alert.explanation.cause:
        return confirmed.message
    return alert.explanation.summary


def by_weight(alerts: Sequence[Alert]) -> list[Alert]:
    """Puts confirmed alerts first, then timings, then the least noisy metric, then the largest change."""

    def weight(alert: Alert) -> tuple[bool, bool, bool, float]:
        is_confirmed = bool(alert.confirmation and alert.confirmation.verdict in _CONFIRMED)
        share = max(alert.ratio, 1 / alert.ratio) if alert.ratio else float("inf")
        is_timed = alert.metric in METRICS and not METRICS[alert.metric].is_exact
        return not is_confirmed, not is_timed, alert.metric != HEADLINES[0], -share

    return sorted(alerts, key=weight)


def grouped_by(field: str, alerts: Iterable[Alert]) -> list[list[Alert]]:
    each: dict[str, list[Alert]] = {}
    for alert in alerts:
        each.setdefault(getattr(alert, field), []).append(alert)
    return list(each.values())


def group_title(alerts: Sequence[Alert], series: int = 0) -> str:
    """Titles one commit's alerts. `series` is the number of affected series, if some are not given."""
    leading = [its[0] for its in grouped_by("series", by_weight(alerts))]
    verbs = set(map(verb, leading))
    if len(verbs) > 1:
        verbs = {"got worse"} if verbs == {"got slower", "got worse"} else {"changed"}
    count = max(series, len(leading))
    return f"{label(leading[0]) if count == 1 else plural(count, 'benchmark')} {verbs.pop()}"
