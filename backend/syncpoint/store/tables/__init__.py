"""The tables as the code sees them. Only the migrations create or change them."""

# Every name that is imported here is meant for other modules.
# ruff: noqa: F401
# mypy: implicit-reexport

from syncpoint.store.clock import now
from syncpoint.store.tables.access import (
    FormPostRow,
    LoginAttemptsRow,
    LoginRow,
    ProjectRow,
    TokenRow,
    UserRow,
)
from syncpoint.store.tables.alerts import (
    ActionRow,
    AlertRow,
    BisectionRow,
    DeliveryRow,
    MuteRow,
    RemarkRow,
    WebhookRow,
)
from syncpoint.store.tables.base import Base, UtcDateTime
from syncpoint.store.tables.history import (
    EnvironmentRow,
    NoteRow,
    PeriodChangeRow,
    PointRow,
    RunRow,
    SeriesRow,
    SubmitterRow,
    TrendRow,
)
from syncpoint.store.tables.jobs import (
    ArtifactRow,
    DataChunkRow,
    DataFileRow,
    JobRow,
    ResultRow,
    ScheduleRow,
    SourceRow,
    WorkerRow,
)
