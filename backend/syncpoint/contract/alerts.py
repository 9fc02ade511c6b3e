"""Defines the documents for alerts. An alert reports a lasting step in a history."""

from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, Field, model_validator

from syncpoint.contract.bisection import BisectionSummary
from syncpoint.contract.fields import Comment, Spec
from syncpoint.contract.history import OfMetric
from syncpoint.contract.metrics import Direction

Triage = Literal["open", "acknowledged", "expected", "false"]
Outcome = Literal["recovered", "withdrawn"]
AlertStatus = Literal[
    "open", "acknowledged", "expected", "false", "recovered", "withdrawn", "muted", "improved"
]
UNRESOLVED: tuple[AlertStatus, ...] = ("open", "acknowledged")
# `either`: both the code and the environment changed there.
Suspect = Literal["code", "environment", "either", "unknown"]
Confirmed = Literal["running", "code", "environment", "both", "unsure", "failed"]


class Explanation(BaseModel):
    cause: Suspect = Field(description="The likely cause. `either` means that both changed there")
    summary: str = Field(description="The cause in words")
    environment: list[str] = Field(
        default=[], description="What differs between the two sides, a sentence each"
    )
    evidence: list[str] = Field(
        default=[], description="What changed in the kernels, stalls, memory and conditions, a sentence each"
    )


class Confirmation(BaseModel):
    job: str = Field(description="The id of the job that compares the code from before and after the step")
    verdict: Confirmed = Field(description="What caused the step, or why that is not known")
    message: str = Field(description="The verdict in words")


class Alert(OfMetric):
    id: int
    project: str
    commit: str | None
    time: datetime
    job: str | None
    previous_commit: str | None
    previous_job: str | None
    # New level over old. None unless the old one is above zero.
    ratio: float | None
    before: float
    after: float
    unit: str | None
    direction: Direction | None
    host: str | None
    status: AlertStatus
    # The same for the alerts of one commit on one branch.
    group: str
    explanation: Explanation
    confirmation: Confirmation | None
    bisection: BisectionSummary | None = None
    created_at: datetime


class Remark(BaseModel):
    author: str | None = Field(description="Who made it. Null for the service itself")
    status: AlertStatus | None = Field(description="The status that it gave the alert, if any")
    text: str | None = Field(description="The comment, if any")
    created_at: datetime = Field(description="When it was made")


class AlertDetail(Alert):
    remarks: list[Remark]


class AlertUpdate(Spec):
    status: Triage | None = Field(default=None, description="Its new status")
    comment: Comment | None = Field(default=None, description="A remark to add to it")
    whole_group: bool = Field(
        default=False, description="Whether its commit's other alerts that have its status change too"
    )

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if not (self.status or self.comment):
            raise ValueError("needs a status or a comment")
        return self
