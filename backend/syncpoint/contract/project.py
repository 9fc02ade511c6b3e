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
    name: str = Field(description="Its present name")
    main_branch: str = Field(
        description="The branch that the dashboard shows, and that a job without one is filed under"
    )
    description: str | None = Field(description="A line about it")
    repository: str | None = Field(description="Its repository's address, for links to commits")
    badges: bool = Field(description="Whether its badges can be fetched without a login")
    share_links: bool = Field(default=False, description="Whether its share links can be made and opened")
    archived: bool = Field(default=False, description="If so, it is off the home page and raises no alerts")
    former_names: list[str] = Field(default=[], description="Requests under these names reach it too")


class ProjectUpdate(Spec):
    """An omitted field stays as it is, and empty text clears it."""

    name: ProjectName | None = Field(default=None, description="Renames it. Its old name keeps working")
    archived: bool | None = Field(
        default=None, description="Takes it off the home page, mutes its alerts and pauses its schedules"
    )
    main_branch: Name | None = Field(
        default=None,
        description="The branch that the dashboard shows, and that a job without one is filed under",
    )
    description: (
        Annotated[str, StringConstraints(strip_whitespace=True, max_length=500), AfterValidator(one_line)]
        | None
    ) = Field(default=None, description="A line about it")
    repository: Repository | None = Field(
        default=None, description="Its repository's address, for links to commits"
    )
    badges: bool | None = Field(default=None, description="Whether its badges can be fetched without a login")
    share_links: bool | None = Field(
        default=None, description="Whether its share links can be made and opened"
    )


class NewWebhook(Spec):
    url: Address = Field(description="Where messages are posted")
    format: WebhookFormat = Field(default="json", description="The form of their bodies")
    all_branches: bool = Field(
        default=False, description="Whether it also gets the alerts of branches other than the main one"
    )


class Delivery(BaseModel):
    id: str = Field(description="The message's `webhook-id` header")
    status: Literal["delivered", "pending", "failed"] = Field(
        description="It is `pending` while it will be tried again"
    )
    attempts: int = Field(description="How often it has been sent")
    problem: str | None = Field(description="Why the last attempt failed")
    created_at: datetime = Field(description="When it was queued")


class Webhook(BaseModel):
    id: str = Field(description="What to test, enable or remove it by")
    host: str = Field(description="Its address without the path, which for Slack is itself a secret")
    format: WebhookFormat = Field(description="The form of its messages")
    all_branches: bool = Field(
        description="Whether it also gets the alerts of branches other than the main one"
    )
    secret: str | None = Field(
        default=None, description="The key that signs its messages. Only in the response that created it"
    )
    created_by: str | None = Field(
        default=None, description="Its owner. Null if it was added before owners were recorded"
    )
    disabled_at: datetime | None = Field(
        default=None,
        description="When it was stopped, or its receiver answered 410 Gone. It gets no message until it is"
        " enabled again",
    )
    stopped_because: str | None = Field(
        default=None, description="Why it was stopped, unless its receiver asked for that"
    )
    paused_until: datetime | None = Field(
        default=None, description="Its receiver asked for a pause, and messages wait until then"
    )
    deliveries: list[Delivery] = Field(default=[], description="Its latest messages, newest first")


def interval(text: str) -> timedelta:
    if not (parts := re.fullmatch(r"([1-9][0-9]{0,2}) ?([mhdw])", text)):
        raise ValueError("should be a number of minutes, hours, days or weeks, such as 30m, 6h, 1d or 1w")
    return timedelta(**{_INTERVAL_UNITS[parts[2]]: int(parts[1])})


def _is_an_interval(text: str) -> str:
    interval(text)
    return text


class NewSchedule(Spec):
    job: Name = Field(description="The id of the job to repeat")
    name: Name = Field(default="nightly", description="Unique in the project")
    every: Annotated[
        str, StringConstraints(strip_whitespace=True, to_lower=True), AfterValidator(_is_an_interval)
    ] = Field(default="1d", description="The interval, such as `6h` or `1d`")
    start: Moment | None = Field(default=None, description="The first run. Now, by default")


class Schedule(BaseModel):
    id: str = Field(description="What to resume or end it by")
    name: str = Field(description="Unique in the project")
    job: str = Field(description="The id of the job that it repeats")
    every: str = Field(description="The interval")
    next_at: datetime = Field(description="When it is next due")
    last_job: str | None = Field(description="The id of its latest run")
    created_by: str = Field(description="Its owner, in whose name it runs")
    device: str | None = Field(
        default=None, description="What its runs ask for. Without one, they ask for what the job did"
    )
    held_up: str | None = Field(
        default=None, description="Why runs are being skipped, while `last_job` is unfinished"
    )
    stopped_because: str | None = Field(
        default=None, description="Why it submits nothing until it is resumed or handed over"
    )
