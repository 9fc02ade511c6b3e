"""Collects what a bisection has compared and confirmed, and turns that into its document."""

from dataclasses import dataclass, field
from typing import Any

from syncpoint.ci.commit_line import LoggedCommit
from syncpoint.ci.git import Git
from syncpoint.contract.benchmark import Case
from syncpoint.contract.bisection import (
    LONGEST_SENTENCE,
    BisectionUpdate,
    Commit,
    Compared,
    Course,
    Culprit,
    Range,
)
from syncpoint.contract.comparison import Comparison
from syncpoint.report import bisection as words
from syncpoint.report.units import first_few, printable, short_commit

_NAMED_FILES = 8

# The positions of an older and a newer commit.
Pair = tuple[int, int]


@dataclass
class Subject:
    """One metric of one benchmark."""

    case: Case
    label: str
    metric: str
    threshold: float
    comparisons: list[Compared] = field(default_factory=list)
    # The id of each pair's latest job, and its comparison.
    latest: dict[Pair, tuple[str, Comparison]] = field(default_factory=dict)


class Record:
    def __init__(self, git: Git, line: list[LoggedCommit]) -> None:
        self._git, self._line = git, line
        self.subjects: list[Subject] = []
        self.notes: list[str] = []
        self._found: dict[Pair, Culprit] = {}

    @property
    def has_culprit(self) -> bool:
        return any(not isinstance(one, Range) for one in self._found.values())

    def add_comparison(self, subject: Subject, pair: Pair, job: str, compared: Comparison) -> None:
        subject.latest[pair] = job, compared
        self._add(subject, pair, job=job, change=compared.metrics[subject.metric])

    def add_failure(self, subject: Subject, pair: Pair, job: str | None, error: str) -> None:
        self._add(subject, pair, job=job, error=_sentence(error))

    def blame(self, subject: Subject, pair: Pair) -> None:
        """The pair's latest comparison has confirmed a step."""
        (job, compared), (old, new) = subject.latest[pair], pair
        change = compared.metrics[subject.metric]
        fields: dict[str, Any] = dict(self._commit(new)) | {
            "parent": self._line[old].hash,
            "job": job,
            "change": change,
            "ratio": change.ratio,
            "benchmark": _sentence(subject.label),
            "metric": subject.metric,
            "evidence": list(map(_sentence, words.evidence(compared) + self._from_git(pair))),
        }
        suspects = [self._commit(at) for at in range(old + 1, new + 1)]
        culprit = Range(**fields, commits=suspects) if len(suspects) > 1 else Culprit(**fields)
        if (first := self._found.setdefault(pair, culprit)) is not culprit:
            first.evidence.append(_sentence(f"Also {words.finding(culprit)}"))

    def document(self, **fields: Any) -> BisectionUpdate:
        found = [one for _, one in sorted(self._found.items())]
        return BisectionUpdate(
            good=self._commit(0),
            bad=self._commit(len(self._line) - 1),
            culprits=[one for one in found if not isinstance(one, Range)],
            ranges=[one for one in found if isinstance(one, Range)],
            courses=[
                Course(benchmark=_sentence(one.label), metric=one.metric, comparisons=one.comparisons)
                for one in self.subjects
            ],
            notes=list(map(_sentence, self.notes)),
            **fields,
        )

    def _add(self, subject: Subject, pair: Pair, **outcome: Any) -> None:
        subject.comparisons.append(Compared(old=self._commit(pair[0]), new=self._commit(pair[1]), **outcome))

    def _from_git(self, pair: Pair) -> list[str]:
        (old, new), said = (self._line[at] for at in pair), []
        if changed := self._git.listing("diff", "--name-only", old.hash, new.hash, "--"):
            said.append(f"Files changed: {first_few(changed, _NAMED_FILES)}.")
        if len(new.parents) > 1:
            ends = f"--good {short_commit(old.hash)} --bad {short_commit(new.parents[1])}"
            said.append(f"It is a merge. To look into the branch, bisect with {ends}.")
        return said

    def _commit(self, position: int) -> Commit:
        logged = self._line[position]
        subject, author = _sentence(logged.subject), _sentence(logged.author)
        return Commit(commit=logged.hash, position=position, subject=subject, author=author)


def _sentence(text: str) -> str:
    return printable(" ".join(text.split()))[:LONGEST_SENTENCE]
