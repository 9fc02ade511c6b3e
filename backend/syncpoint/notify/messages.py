"""Builds the bodies of notifications, as plain JSON or for Slack."""

import html
from collections.abc import Sequence
from typing import Any

from syncpoint.contract.alerts import Alert
from syncpoint.contract.bisection import BisectionUpdate
from syncpoint.report import alerts as words
from syncpoint.report import bisection as bisection_words
from syncpoint.report.units import plural
from syncpoint.store.tables import now

Body = dict[str, Any]

_MOST_LINES = 10
# Slack's limit for one text is 3,000.
_LONGEST_TEXT = 2_900


def of_alerts(
    form: str, event: str, alerts: Sequence[Alert], server_url: str, bisect_command: str | None = None
) -> Body:
    """Builds one message for the alerts of one commit."""
    first, *_ = ordered = words.by_weight(alerts)
    url = f"{server_url}/alerts/{first.id}"
    title = f"{first.project}: {words.group_title(alerts)} {words.where(first)} on {first.branch}"
    if event == "recovered":
        title = f"Recovered. {title}, and is back where it was"
    if form == "slack":
        lines = [
            f"{words.label(one)}: {one.metric} {words.size(one)} ({words.levels(one)})" for one in ordered
        ]
        if len(lines) > _MOST_LINES:
            lines[_MOST_LINES:] = [f"And {plural(len(lines) - _MOST_LINES, 'more alert')}."]
        cause = _causes(ordered) if event == "opened" else []
        cause += [f"{words.UNMEASURED_COMMITS} {bisect_command}"] if bisect_command else []
        return _for_slack(f"{title}.", ["\n".join(lines), *cause], url)
    data = _summary(first, f"{title}.", url) | {"bisect_command": bisect_command}
    return _event(f"alerts.{event}", data | {"alerts": [one.model_dump(mode="json") for one in ordered]})


def of_bisection(form: str, alert: Alert, bisection: BisectionUpdate, server_url: str) -> Body:
    url = f"{server_url}/alerts/{alert.id}"
    title = f"{alert.project}: {words.headline(alert)} {bisection_words.headline(bisection)}"
    if form == "slack":
        found = [*bisection.culprits, *bisection.ranges][:_MOST_LINES]
        return _for_slack(
            title, ["\n".join([bisection_words.finding(one), *one.evidence]) for one in found], url
        )
    data = _summary(alert, title, url)
    answer = bisection.model_dump(mode="json", include={"status", "culprits", "ranges"})
    return _event("alerts.bisected", data | {"alerts": [alert.model_dump(mode="json")], "bisection": answer})


def _summary(alert: Alert, text: str, url: str) -> Body:
    return {
        "project": alert.project,
        "branch": alert.branch,
        "commit": alert.commit,
        "text": text,
        "url": url,
    }


def _causes(ordered: Sequence[Alert]) -> list[str]:
    """Explains the leading alert, and one on memory too, since a timing's cause does not name its line."""
    first = ordered[0]
    causes = [f"{words.cause(first)}. {words.reason(first)}"]
    memory = next((one for one in ordered if one.metric == "memory"), first)
    if words.reason(memory) != words.reason(first):
        causes.append(f"{words.label(memory)}, memory: {words.reason(memory)}")
    return causes


def test(form: str, project: str) -> Body:
    text = f"{project}: this is a test. Syncpoint's alerts will arrive here."
    return (
        _for_slack(text, [], None) if form == "slack" else _event("test", {"project": project, "text": text})
    )


def _event(kind: str, data: Body) -> Body:
    return {"type": kind, "timestamp": now().isoformat(), "data": data}


def _for_slack(title: str, paragraphs: list[str], url: str | None) -> Body:
    """Puts users' text in plain blocks, where it cannot link, format or mention anybody."""
    texts = [{"type": "plain_text", "text": _escaped(text), "emoji": False} for text in (title, *paragraphs)]
    if url:
        texts.append({"type": "mrkdwn", "text": f"<{_escaped(url)}|Open in Syncpoint>", "verbatim": True})
    # Slack-compatible services often show only this text, and some of them act on a bare @channel.
    fallback = _escaped("\n".join([title, *paragraphs])).replace("@", "@\u200b") + (f"\n{url}" if url else "")
    return {
        "text": fallback,
        "mrkdwn": False,
        "blocks": [{"type": "section", "text": text} for text in texts],
    }


def _escaped(text: str) -> str:
    escaped = html.escape(text, quote=False)
    return escaped if len(escaped) <= _LONGEST_TEXT else f"{escaped[:_LONGEST_TEXT]}…"
