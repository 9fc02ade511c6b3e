"""The workers, and the jobs that wait for them."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field, StrictBool

from syncpoint.contract.fields import Spec
from syncpoint.contract.job import JobSummary

WorkerState = Literal["idle", "busy", "draining", "paused", "stopping", "stopped", "broken", "lost"]


class Worker(BaseModel):
    name: str = Field(description="The name by which jobs ask for it. It lasts through restarts.")
    host: str = Field(description="The machine that it runs on.")
    device: str = Field(description="The model of its GPU or CPU.")
    version: str = Field(description="Its version of Syncpoint.")
    state: WorkerState = Field(
        description="A paused worker is `draining` while its last job runs, then `paused`, and `stopped` "
        "if it is then shut down. One is `lost` after 15 s without a heartbeat."
    )
    problem: str | None = Field(description="Why it cannot measure, while it is broken.")
    misses_messages: bool = Field(
        default=False,
        description="Whether the broker's messages do not reach it. Its jobs then start seconds late.",
    )
    paused: bool = Field(default=False, description="Whether an admin has told it to take no new job.")
    paused_by: str | None = Field(default=None, description="That admin.")
    paused_at: datetime | None = Field(default=None, description="When it was paused.")
    job: JobSummary | None = Field(description="The job that it is running.")
    started_at: datetime = Field(description="When its process signed in.")
    seen_at: datetime = Field(description="Its last heartbeat.")

    @property
    def is_running(self) -> bool:
        return self.state not in ("lost", "stopped")


class WorkerUpdate(Spec):
    paused: StrictBool = Field(description="True lets it finish its job and take no other. False resumes it.")


class Demand(BaseModel):
    """The queued jobs that ask for the same."""

    device: str | None = Field(description="The device that they ask for.")
    worker: str | None = Field(description="The worker that they ask for.")
    jobs: int = Field(description="How many they are.")
    oldest: str = Field(description="The id of the oldest.")
    waiting_since: datetime = Field(description="When the oldest was submitted.")
    suited: list[str] = Field(description="The live workers that could take them.")
    paused: list[str] = Field(
        default=[], description="The live workers that could take them if they were resumed."
    )
