"""A job as it is read back."""

import secrets
from datetime import datetime
from typing import Generic, Literal, TypeVar

from pydantic import BaseModel, JsonValue

from syncpoint.contract.result import Result

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
FINAL_STATUSES: tuple[Status, ...] = ("succeeded", "failed", "cancelled")
MAIN_BRANCH = "main"

Item = TypeVar("Item")


def new_job_id() -> str:
    return secrets.token_hex(8)


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None


class Progress(BaseModel):
    done: int
    total: int
    message: str


class JobSummary(BaseModel):
    id: str
    status: Status
    error: str | None
    project: str
    branch: str
    commit: str | None
    commit_time: datetime
    benchmarks: list[str]
    device: str | None
    worker: str | None
    progress: Progress
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def finished(self) -> bool:
        return self.status in FINAL_STATUSES


class Job(JobSummary):
    # As submitted, less its defaults. Plain JSON, so that a client reads a newer server's jobs too.
    spec: dict[str, JsonValue]
    output: str
    results: list[Result]
