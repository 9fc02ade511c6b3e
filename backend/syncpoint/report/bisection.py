"""Describes a bisection in plain text, for its page, the terminal, an alert and a notification."""

import textwrap

from syncpoint.contract.bisection import BisectionUpdate, Compared, Culprit, Range
from syncpoint.contract.comparison import Comparison, MetricChange
from syncpoint.report import comparison, environment, memory_change
from syncpoint.report.units import joined, plural, short_commit

_MOST_KERNELS = 3
_LONGEST_SUBJECT = 50


def headline(bisection: BisectionUpdate) -> str:
    ends = f"{short_commit(bisection.good.commit)} and {short_commit(bisection.bad.commit)}"
    found = [_named(one) for one in bisection.culprits]
    said = [f"The {'culprit is' if len(found) == 1 else 'culprits are'} {joined(found)}."] if found else []
    said += [f"A step is hidden by broken commits, in {_named(one)}." for one in bisection.ranges]
    return " ".join(
        {
            "running": [f"It has made {plural(comparisons(bisection), 'comparison')} between {ends}.", *said],
            "found": said,
            "same": [f"{ends} do not differ."],
            "unsure": said or [f"No commit between {ends} could be confirmed."],
            "cancelled": ["It was stopped before the end.", *said],
        }[bisection.status]
    )


def comparisons(bisection: BisectionUpdate) -> int:
    """One job compares the ends for all the benchmarks."""
    return len({one.job for course in bisection.courses for one in course.comparisons if one.job})


def finding(culprit: Culprit) -> str:
    size, (old, new) = (
        _size(culprit.metric, culprit.change),
        comparison.values(culprit.metric, culprit.change),
    )
    parent = short_commit(culprit.parent)
    return f"{culprit.benchmark}: {culprit.metric} {size}, from {old} to {new}, against {parent}."


def comparison_line(compared: Compared, metric: str) -> str:
    old, new = (short_commit(one.commit) for one in (compared.old, compared.new))
    return f"{new} against {old}: {outcome(compared, metric)}"


def outcome(compared: Compared, metric: str) -> str:
    return _size(metric, compared.change) if compared.change else f"skipped. {compared.error}"


def evidence(compared: Comparison) -> list[str]:
    mismatch = ["The outputs differ too."] if compared.mismatch else []
    return [*changes(compared), *mismatch, *compared.warnings]


def changes(compared: Comparison) -> list[str]:
    """Lists the part of the evidence for which a page has tables."""
    return [
        *(comparison.stall_sentence(one) for one in compared.stalls if one.change != "allowed"),
        *map(comparison.kernel_sentence, compared.kernels[:_MOST_KERNELS]),
        *memory_change.details(compared, with_code=False),
        *environment.differences(compared),
    ]


def _size(metric: str, change: MetricChange) -> str:
    span = comparison.interval(metric, change)
    return comparison.difference(metric, change) + (span and f" ({span})")


def _named(culprit: Culprit) -> str:
    if isinstance(culprit, Range):
        first, last = (short_commit(one.commit) for one in (culprit.commits[0], culprit))
        return f"the {len(culprit.commits)} from {first} to {last}"
    subject = textwrap.shorten(culprit.subject, _LONGEST_SUBJECT, placeholder="…")
    return short_commit(culprit.commit) + (subject and f" (“{subject}”)")
