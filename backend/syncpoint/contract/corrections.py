"""Defines the documents for renaming, joining, archiving and deleting projects and benchmarks."""

from datetime import datetime, timedelta
from typing import Annotated

from pydantic import BaseModel, Field

from syncpoint.contract.fields import Spec
from syncpoint.contract.points import LongName
from syncpoint.contract.spec import ProjectName

UNDO_PERIOD = timedelta(days=7)

DryRun = Annotated[bool, Field(description="Only says what would happen, and changes nothing")]


class Contents(BaseModel):
    """Counts what a project or a benchmark has. The latter has only series, points, alerts and notes."""

    benchmarks: int = Field(default=0, description="Names of benchmarks")
    series: int = Field(default=0, description="One for each set of parameters, branch and device")
    points: int = Field(default=0, description="Each counts once, however many metrics it has")
    alerts: int = Field(default=0, description="Of any status")
    notes: int = Field(default=0, description="Notes on histories")
    jobs: int = Field(default=0, description="Of any status, with their results")
    unfinished_jobs: int = Field(default=0, description="Those of the jobs that are queued or running")
    schedules: int = Field(default=0, description="Repeated jobs")
    webhooks: int = Field(default=0, description="Receivers of notifications")
    tokens: int = Field(default=0, description="Active tokens that are only for this project")


class Deletion(BaseModel):
    id: str | None = Field(description="Names it for undoing. Null in a dry run")
    project: str = Field(description="The project that was deleted, or that had the benchmark")
    benchmark: str | None = Field(description="Null if the whole project was deleted")
    contents: Contents = Field(description="What went with it")
    deleted_by: str = Field(description="The user's name")
    deleted_at: datetime = Field(description="When it was deleted")
    undo_until: datetime = Field(description="After this time it is purged")


class Undo(Spec):
    name: LongName | None = Field(
        default=None,
        description="The name to restore it under, which is needed if its own is in use again. "
        "A benchmark that is restored under an existing one's name shares its history",
    )


class Benchmark(BaseModel):
    name: str = Field(description="Its current name")
    series: int = Field(description="One for each set of parameters, branch and device")
    archived: bool = Field(description="If so, it is off the dashboard and raises no alerts")
    former_names: list[str] = Field(description="Results under these names are added to its history")


class BenchmarkUpdate(Spec):
    archived: bool = Field(description="Takes it off the dashboard and mutes its alerts, or undoes that")


class Rename(Spec):
    old: LongName = Field(alias="from", description="The benchmark's name")
    new: LongName = Field(
        alias="to", description="Its new name. If that exists, the two histories are joined"
    )
    dry_run: DryRun = False


class Renamed(BaseModel):
    benchmark: str = Field(description="The new name")
    joined: bool = Field(description="Whether a benchmark had that name already")
    contents: Contents = Field(description="What the old name had")
    joined_series: int = Field(description="Its series that continue in one of the new name's")
    shared_points: int = Field(
        description="Points that both names have. They keep the new name's value, and the old name's "
        "runs are shown as excluded"
    )


class SuggestedJoin(BaseModel):
    old: str = Field(serialization_alias="from", description="The name that stopped")
    new: str = Field(serialization_alias="to", description="The name that started")
    stopped_at: datetime = Field(description="The time of the old name's last point")
    started_at: datetime = Field(description="The time of the new name's first point")


class Merge(Spec):
    into: ProjectName = Field(description="The project that remains, and keeps its settings")
    dry_run: DryRun = False


class Merged(BaseModel):
    project: str = Field(description="The project that remains")
    contents: Contents = Field(description="What moved into it")
    joined_series: int = Field(description="Series that both projects had, and that are now one")
    shared_points: int = Field(description="Points that both had. Their runs count as repeated runs")
