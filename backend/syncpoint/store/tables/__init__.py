"""The tables as the code sees them. Only the migrations create or change them."""

# Every name that is imported here is meant for other modules.
# ruff: noqa: F401
# mypy: implicit-reexport

from syncpoint.store.clock import now
from syncpoint.store.tables.access import FormPostRow, LoginAttemptsRow, LoginRow, TokenRow, UserRow
from syncpoint.store.tables.actions import ActionRow
from syncpoint.store.tables.alerts import AlertRow, BisectionRow, MuteRow, RemarkRow
from syncpoint.store.tables.base import Base, UtcDateTime
from syncpoint.store.tables.history import (
    ArchivedBenchmarkRow,
    FormerBenchmarkNameRow,
    FormerSeriesRow,
    NoteRow,
    PeriodChangeRow,
    SeriesRow,
    SubmitterRow,
    TrendRow,
)
from syncpoint.store.tables.imports import ChosenDirectionRow, ImportRow
from syncpoint.store.tables.jobs import (
    ArtifactRow,
    DataChunkRow,
    DataFileRow,
    JobIndexRow,
    JobNamesRow,
    JobRow,
    ResultRow,
    ScheduleRow,
    SourceRow,
)
from syncpoint.store.tables.points import EnvironmentRow, PointRow, RunRow
from syncpoint.store.tables.projects import DeletionRow, FormerProjectNameRow, ProjectRow
from syncpoint.store.tables.share_links import ShareLinkRow
from syncpoint.store.tables.webhooks import DeliveryRow, WebhookRow
from syncpoint.store.tables.workers import WorkerPauseRow, WorkerRow
