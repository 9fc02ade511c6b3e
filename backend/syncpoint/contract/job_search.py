"""Defines a search for jobs, the jobs that it lists, and the request that cancels many at once."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, JsonValue, model_validator

from syncpoint.contract.fields import Moment, Name, Spec
from syncpoint.contract.job import JobSummary, Page, Status
from syncpoint.contract.result import Metric


def _end_of_day(value: Any) -> Any:
    is_a_day = isinstance(value, str) and re.fullmatch(r"\d{4}-\d\d-\d\d", value)
    return f"{value}T23:59:59.999999" if is_a_day else value


class JobFilters(BaseModel):
    """A job must fit all that are given."""

    q: Name | None = Field(
        default=None, description="Words that each occur in a benchmark's name or in the commit, in any case"
    )
    project: Name | None = Field(default=None, description="The project's name")
    status: Status | None = Field(default=None, description="The job's status")
    commit: Name | None = Field(default=None, description="A commit, or its first characters")
    branch: Name | None = Field(default=None, description="The branch's whole name")
    pull_request: int | None = Field(default=None, gt=0, lt=2**31, description="The pull request's number")
    submitter: Name | None = Field(default=None, description="The job's `submitter`, or the user who sent it")
    device: Name | None = Field(
        default=None, description="Whole words of the device that ran the job, or that a waiting job asks for"
    )
    since: Moment | None = Field(
        default=None, description="Submitted on this day or later, in UTC. Also a time"
    )
    until: Annotated[Moment, BeforeValidator(_end_of_day)] | None = Field(
        default=None, description="Submitted on this day or earlier, in UTC. Also a time"
    )

    @model_validator(mode="before")
    @classmethod
    def _blank_means_any(cls, fields: Any) -> Any:
        """A form sends its empty fields too."""
        return {name: value for name, value in fields.items() if str(value).strip()}


class JobQuery(JobFilters):
    cursor: int | None = Field(
        default=None, ge=0, lt=2**31, description="A page's `next`, for the older jobs"
    )
    before: int | None = Field(
        default=None, ge=0, lt=2**31, description="A page's `previous`, for the newer jobs"
    )


class Timing(BaseModel):
    benchmark: str = Field(description="The benchmark of the job's first result")
    params: dict[str, JsonValue] = Field(description="That result's parameters. Long values are cut short")
    metric: str = Field(description="`loop` for a script with steps, and otherwise `wall`")
    figure: Metric = Field(description="That metric, in seconds")


class ListedJob(JobSummary):
    pull_request: int | None = Field(description="The pull request's number")
    params: dict[str, list[JsonValue]] = Field(
        description="The values of its first benchmark's parameters. For a suite, those of its first result"
    )
    timing: Timing | None = Field(description="What its first result measured, if it has one")


class JobPage(Page[ListedJob]):
    previous: str | None = Field(description="Pass it as `before` for the newer jobs. Null on the first page")


class JobsToCancel(Spec):
    """Give at least one."""

    project: Name | None = Field(default=None, description="The project's name")
    submitter: Name | None = Field(
        default=None, description="The jobs' `submitter`, or the user who sent them"
    )


class Cancelled(BaseModel):
    cancelled: int = Field(description="How many queued jobs ended, plus the running ones told to stop")
