"""Defines the documents for alerts. An alert reports a lasting step in a history."""

from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, model_validator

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
    cause: Suspect
    summary: str
    # What differs between the two sides, a sentence each.
    environment: list[str] = []
    evidence: list[str] = []


class Confirmation(BaseModel):
    job: str
    verdict: Confirmed
    message: str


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
    # None for the service itself.
    author: str | None
    status: AlertStatus | None
    text: str | None
    created_at: datetime


class AlertDetail(Alert):
    remarks: list[Remark]


class AlertUpdate(Spec):
    status: Triage | None = None
    comment: Comment | None = None
    # Also for the other alerts of its commit.
    whole_group: bool = False

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if not (self.status or self.comment):
            raise ValueError("needs a status or a comment")
        return self
