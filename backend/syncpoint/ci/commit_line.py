"""Lists commits along their first parents, which is the order in which a branch received them."""

import itertools
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from syncpoint.ci import CiError
from syncpoint.ci.git import Git


class LoggedCommit(NamedTuple):
    hash: str
    parents: list[str]
    time: datetime
    author: str
    subject: str


def resolved(git: Git, name: str) -> str:
    if found := git.commit(name):
        return found
    raise CiError(git.with_hint_if_shallow(f"git does not know the commit {name}."))


def after(git: Git, old: str | None, new: str) -> list[LoggedCommit]:
    """Takes hashes. Returns the oldest first, and leaves out `old`."""
    return _log(git, "--first-parent", "--reverse", new, *([f"^{old}"] if old else []))


def one(git: Git, commit: str) -> LoggedCommit:
    return _log(git, "-1", commit)[0]


def with_distinct_times(line: list[LoggedCommit]) -> list[LoggedCommit]:
    """Moves commits of one second, as a rebase makes them, microseconds apart. A history is ordered by time.

    The last keeps its time, since CI may have measured that one.
    """
    groups = (list(same) for _, same in itertools.groupby(line, lambda one: one.time))
    return [
        one._replace(time=one.time - timedelta(microseconds=len(same) - at))
        for same in groups
        for at, one in enumerate(same, 1)
    ]


def coarse_to_fine(count: int) -> Iterator[int]:
    """Yields each index once: the last, the first, and then the middle of the widest gap."""
    yield from dict.fromkeys([count - 1, 0][:count])
    gaps = [(0, count - 1)]
    for low, high in gaps:
        if high - low > 1:
            yield (middle := (low + high) // 2)
            gaps += [(middle, high), (low, middle)]


def _log(git: Git, *arguments: str) -> list[LoggedCommit]:
    entries = git.listing("log", "--no-show-signature", "--format=%H%n%P%n%cI%n%an%n%s", *arguments, "--")
    return [
        LoggedCommit(commit, parents.split(), datetime.fromisoformat(time), author, subject)
        for commit, parents, time, author, subject in (entry.split("\n", 4) for entry in entries)
    ]
