"""Defines the documents for a project's settings, webhooks and schedules."""

import re
from datetime import datetime, timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, StringConstraints

from syncpoint.contract.fields import Address, Moment, Name, Repository, Spec, one_line
from syncpoint.contract.spec import ProjectName

WebhookFormat = Literal["json", "slack"]

_INTERVAL_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class Project(BaseModel):
    name: str
    main_branch: str
    description: str | None
    repository: str | None
    badges: bool
    share_links: bool = False
    archived: bool = Field(default=False, description="If so, it is off the home page and raises no alerts")
    former_names: list[str] = Field(default=[], description="Requests under these names reach it too")


class ProjectUpdate(Spec):
    """An omitted field stays as it is, and empty text clears it."""

    name: ProjectName | None = Field(default=None, description="Renames it. Its old name keeps working")
    archived: bool | None = Field(
        default=None, description="Takes it off the home page, mutes its alerts and pauses its schedules"
    )
    main_branch: Name | None = None
    description: (
        Annotated[str, StringConstraints(strip_whitespace=True, max_length=500), AfterValidator(one_line)]
        | None
    ) = None
    repository: Repository | None = None
    badges: bool | None = None
    share_links: bool | None = None


class NewWebhook(Spec):
    url: Address
    format: WebhookFormat = "json"
    all_branches: bool = False


class Delivery(BaseModel):
    id: str
    status: Literal["delivered", "pending", "failed"]
    attempts: int
    problem: str | None
    created_at: datetime


class Webhook(BaseModel):
    id: str
    # Without the path, which for Slack is itself a secret.
    host: str
    format: WebhookFormat
    all_branches: bool
    # Only in the response that created it.
    secret: str | None = None
    # None if it was added before owners were recorded.
    created_by: str | None = None
    # When it was stopped, or its receiver answered 410 Gone. It gets no message until it is enabled again.
    disabled_at: datetime | None = None
    stopped_because: str | None = None
    # Its receiver asked for a pause, and messages wait until then.
    paused_until: datetime | None = None
    deliveries: list[Delivery] = []


def interval(text: str) -> timedelta:
    if not (parts := re.fullmatch(r"([1-9][0-9]{0,2}) ?([mhdw])", text)):
        raise ValueError("should be a number of minutes, hours, days or weeks, such as 30m, 6h, 1d or 1w")
    return timedelta(**{_INTERVAL_UNITS[parts[2]]: int(parts[1])})


def _is_an_interval(text: str) -> str:
    interval(text)
    return text


class NewSchedule(Spec):
    job: Name
    name: Name = "nightly"
    every: Annotated[
        str, StringConstraints(strip_whitespace=True, to_lower=True), AfterValidator(_is_an_interval)
    ] = "1d"
    # The first run. Now, by default.
    start: Moment | None = None


class Schedule(BaseModel):
    id: str
    name: str
    job: str
    every: str
    next_at: datetime
    last_job: str | None
    created_by: str
    # What its runs ask for. Without one, they ask for what the job did.
    device: str | None = None
    # Why runs are being skipped, while `last_job` is unfinished.
    held_up: str | None = None
    # Why it submits nothing until it is resumed or handed over.
    stopped_because: str | None = None
