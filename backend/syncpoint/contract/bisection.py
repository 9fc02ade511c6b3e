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
    commit: Hash = Field(description="The whole hash")
    position: Annotated[int, Field(ge=0, lt=2**31)] = Field(
        description="Along the first parents, from 0 for the good commit"
    )
    subject: Sentence = Field(default="", description="The first line of its message")
    author: Sentence = Field(default="", description="Its author's name")


class Compared(Spec):
    """One job. It has either a change or an error."""

    old: Commit = Field(description="The baseline's commit")
    new: Commit = Field(description="The commit that was compared with it")
    job: JobId | None = Field(default=None, description="The job's id. Null if it could not be submitted")
    change: MetricChange | None = Field(default=None, description="How the metric differs")
    error: Sentence | None = Field(default=None, description="Why the two could not be compared")


class Course(Spec):
    """The comparisons of one metric of one benchmark, in order. The first is that of the two ends."""

    benchmark: Sentence = Field(description="The benchmark, with its parameters")
    metric: MetricName = Field(description="The metric that is followed")
    comparisons: list[Compared] = Field(default=[], description="In the order in which they ran")


class Culprit(Commit):
    """A commit that was confirmed against `parent`. The figures are those of the first benchmark affected."""

    parent: Hash = Field(description="The commit that it was confirmed against")
    benchmark: Sentence = Field(description="The first benchmark that it affects")
    metric: MetricName = Field(description="The metric that changed there")
    ratio: float | None = Field(default=None, description="New over old. Null if it rose from zero")
    change: MetricChange = Field(description="That metric on both sides")
    job: JobId = Field(description="The id of the job that confirmed it")
    evidence: list[Sentence] = Field(
        default=[],
        description="What changed in the kernels, stalls, memory, packages and files, and in other "
        "benchmarks",
    )


class Range(Culprit):
    """The step is at one of `commits`. All but the last are broken, so `parent` is that of the first."""

    commits: list[Commit] = Field(description="The commits that may have caused the step")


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
    id: str = Field(description="The bisection's id")
    status: BisectionStatus = Field(description="`running`, or how it ended")
    message: str = Field(description="Its outcome so far, in words")
