"""Defines the documents for links that show one thing to someone with no account."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from syncpoint.contract.fields import Moment, Name, Spec
from syncpoint.contract.points import LongName

ShareKind = Literal["job", "comparison", "history"]


class Subject(Spec):
    """What a link shows: a `job`, or a `baseline` and a `candidate`, or a `series`."""

    job: Name | None = Field(default=None, description="The id of a finished job.")
    baseline: Name | None = Field(default=None, description="A comparison's old side, as JOB_ID/POSITION.")
    candidate: Name | None = Field(default=None, description="Its new side, in the same project.")
    series: Name | None = Field(default=None, description="The id of a series. All of its metrics are shown.")
    metric: LongName | None = Field(default=None, description="The metric that a series' link opens with.")

    @property
    def kind(self) -> ShareKind:
        return "job" if self.job else "history" if self.series else "comparison"


class NewShareLink(Subject):
    expires_at: Moment | None = Field(default=None, description="By default, it lasts until it is revoked.")


class ShareLink(BaseModel):
    id: str = Field(description="What to revoke it by. It opens nothing.")
    project: str = Field(description="The project of what it shows.")
    kind: ShareKind = Field(description="What sort of thing it shows.")
    title: str = Field(description="The name of what it shows.")
    subject: Subject = Field(description="What it shows.")
    status: Literal["active", "off", "expired", "revoked"] = Field(
        description="Only an active one works. It is `off` while its project allows no share links."
    )
    created_by: str = Field(description="Its owner. Disabling them, or making them a viewer, revokes it.")
    created_at: datetime = Field(description="When it was made.")
    expires_at: datetime | None = Field(description="When it stops working.")
    url: str | None = Field(
        default=None, description="The link itself. Only in the response that created it."
    )
