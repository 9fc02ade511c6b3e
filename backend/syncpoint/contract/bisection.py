"""Defines a bisection: the commits that were compared, and those that were confirmed as culprits."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, StringConstraints

from syncpoint.contract.comparison import MetricChange
from syncpoint.contract.fields import Name, Spec, one_line
from syncpoint.contract.metrics import METRICS

# `same`: the ends do not differ. `unsure`: no commit could be confirmed, though a range may have been.
BisectionStatus = Literal["running", "found", "same", "unsure", "cancelled"]
LONGEST_SENTENCE = 2_000

Sentence = Annotated[str, StringConstraints(max_length=LONGEST_SENTENCE), AfterValidator(one_line)]
Hash = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{40,64}$")]
JobId = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{16}$")]


def _is_a_metric(name: str) -> str:
    if name not in METRICS:
        raise ValueError(f"should be one of {', '.join(METRICS)}")
    return name


MetricName = Annotated[str, AfterValidator(_is_a_metric)]


class Commit(Spec):
    commit: Hash
    # Along the first parents, from 0 for the good commit.
    position: Annotated[int, Field(ge=0, lt=2**31)]
    subject: Sentence = ""
    author: Sentence = ""


class Compared(Spec):
    """One job. It has either a change or an error."""

    old: Commit
    new: Commit
    # None if it could not even be submitted.
    job: JobId | None = None
    change: MetricChange | None = None
    error: Sentence | None = None


class Course(Spec):
    """The comparisons of one metric of one benchmark, in order. The first is that of the two ends."""

    benchmark: Sentence
    metric: MetricName
    comparisons: list[Compared] = []


class Culprit(Commit):
    """A commit that was confirmed against `parent`. The figures are those of the first benchmark affected."""

    parent: Hash
    benchmark: Sentence
    metric: MetricName
    # New over old. None if it rose from zero.
    ratio: float | None = None
    change: MetricChange
    job: JobId
    # What changed in the kernels, stalls, memory, packages and files, and in other benchmarks.
    evidence: list[Sentence] = []


class Range(Culprit):
    """The step is at one of `commits`. All but the last are broken, so `parent` is that of the first."""

    commits: list[Commit]


class BisectionUpdate(Spec):
    """The whole of a bisection so far, as the client that runs it sends it."""

    status: BisectionStatus = "running"
    good: Commit
    bad: Commit
    device: Name | None = None
    alert: Annotated[int, Field(gt=0, lt=2**31)] | None = None
    culprits: list[Culprit] = []
    ranges: list[Range] = []
    courses: list[Course] = []
    # What could not be measured or explained.
    notes: list[Sentence] = []


class Bisection(BisectionUpdate):
    id: str
    project: str
    started_by: str
    created_at: datetime
    updated_at: datetime


class BisectionSummary(BaseModel):
    id: str
    status: BisectionStatus
    message: str
