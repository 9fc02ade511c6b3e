"""Checks the outputs of several implementations against one of them, which it chooses."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from syncpoint.contract.comparison import OutputCheck

# Takes the names of a reference and of another implementation.
Check = Callable[[str, str], OutputCheck]


class Vote(NamedTuple):
    reference: str
    # Of every other implementation.
    checks: dict[str, OutputCheck]

    @property
    def differing(self) -> list[str]:
        return [name for name, check in self.checks.items() if check.agree is False]

    @property
    def support(self) -> int:
        return 1 + sum(check.agree is True for check in self.checks.values())


def hold(names: Sequence[str], check: Check) -> Vote:
    """The first name is the reference, unless more implementations agree with another.

    Otherwise one wrong baseline would win its ranking, by having every correct one rejected.
    """

    def against(reference: str) -> Vote:
        return Vote(reference, {name: check(reference, name) for name in names if name != reference})

    votes = [against(names[0])]
    untried = votes[0].differing
    # A group as large as the reference's is tried too, since it may show that the reference gives NaN.
    while untried and len(untried) >= max(vote.support for vote in votes):
        votes.append(against(untried[0]))
        untried = [name for name in untried if name in votes[-1].differing]
    return max(votes, key=lambda vote: (not _is_non_finite(vote.reference, votes), vote.support))


def _is_non_finite(name: str, votes: Sequence[Vote]) -> bool:
    return any(name in vote.checks and vote.checks[name].non_finite for vote in votes)
