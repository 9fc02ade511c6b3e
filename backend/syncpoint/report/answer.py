"""Chooses what a reader sees first: what limits the call, any doubt about its figures, and the best fix."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from syncpoint.contract.diagnosis import Finding
from syncpoint.contract.findings import KINDS, Rank
from syncpoint.contract.result import Result
from syncpoint.report import findings, sentences
from syncpoint.report.units import figure, joined, seconds

_WARNING_RANKS = (Rank.INTERFERENCE, Rank.INVALID_FIGURES, Rank.MISLEADING_CODE)
# The summary and the messages each state a saving, since the API gives them out on their own.
_SUMMARYS_SAVING = re.compile(r"^.*?: a fix could save about .*? a \w+ \([^)]*\)\. ")
_MESSAGES_SAVING = re.compile(r" A fix could save (about .*? a \w+ \([^)]*\))\.$")


class Ranking(NamedTuple):
    # The warnings, the best fix, and anything that costs more but has no known fix.
    first: list[Finding]
    further: list[Finding]
    minor: list[Finding]
    best: Finding | None


def ranking(found: Sequence[Finding]) -> Ranking:
    leading, minor = findings.leading_and_minor(found)
    fixable = [one for one in leading if one.fix and one.saving and not one.harmless]
    best = max(fixable, key=lambda one: one.saving or 0, default=None)
    least = (best and best.saving) or 0

    def is_first(one: Finding) -> bool:
        return one is best or is_warning(one) or (not one.harmless and (one.saving or 0) > least)

    return Ranking([*filter(is_first, leading)], [one for one in leading if not is_first(one)], minor, best)


def is_warning(finding: Finding) -> bool:
    """Says whether the figures may be flattered or doubtful because of it."""
    return finding.kind in KINDS and KINDS[finding.kind].rank in _WARNING_RANKS


def warnings(found: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in found if is_warning(finding)]


def limit(result: Result) -> str:
    """Says what limits a call, and the rates that the headline leaves out. The best fix has the saving."""
    said = [_SUMMARYS_SAVING.sub("", result.diagnosis.summary)] if result.diagnosis else []
    rates = [
        f"{figure(name, result.metrics[name].median)} ({name})"
        for name in sentences.RATES_BEHIND_EFFICIENCY
        if name in result.metrics and "efficiency" in result.metrics
    ]
    return " ".join(said + ([f"Its kernels reach {joined(rates)}."] if rates else []))


def unknown_efficiency(result: Result) -> str:
    """Says why a diagnosed result has no share of peak."""
    reason = result.diagnosis and result.unmeasured.get("efficiency")
    return sentences.unmeasured_for(result, reason) if reason else ""


def evidence_and_saving(finding: Finding, unit: str = "call") -> tuple[str, str]:
    """Splits off the saving for a heading, as in "about 8.48 ms a call (77%)"."""
    if stated := _MESSAGES_SAVING.search(finding.message):
        return finding.message[: stated.start()], stated[1]
    if not finding.saving:
        return finding.message, ""
    bound = "about" if finding.saving == finding.idle else "up to"
    return finding.message, f"{bound} {seconds(finding.saving)} a {unit}"
