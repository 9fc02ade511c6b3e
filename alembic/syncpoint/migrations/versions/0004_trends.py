"""Trends with combined points, alerts, notifications and schedules.

Every earlier point came from a stored result, so the new ones are made from those.
"""

import hashlib
import json
import re
import statistics
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_FACTS = ("gpu_uuid", "driver", "cuda", "cudnn", "torch", "python", "host", "cpu", "method")
_FLAGS = ("throttled", "shared_gpu", "unsettled", "noisy")
_UNITS = {"launches": "count", "stalls": "count", "memory": "bytes"}


def upgrade() -> None:
    connection = op.get_bind()
    series = connection.execute(sa.Table("series", sa.MetaData(), autoload_with=connection).select()).all()
    op.drop_table("points")
    op.drop_table("series")
    _create()
    (schema := sa.MetaData()).reflect(connection)
    jobs, results = schema.tables["jobs"], schema.tables["results"]
    by_series = defaultdict(list)
    columns = (results.c.id, results.c.job_id, results.c.document, jobs.c.commit, jobs.c.commit_time)
    for result in connection.execute(sa.select(*columns).join_from(results, jobs).order_by(results.c.id)):
        by_series[result.document["series"]].append(result)
    environments: dict[str, dict[str, str]] = {}
    for one in series:
        if by_series[one.id]:
            _refill(connection, schema, one._asdict(), by_series[one.id], environments)
    for digest, facts in environments.items():
        connection.execute(schema.tables["environments"].insert().values(id=digest, facts=facts))


def _refill(
    connection: sa.Connection,
    schema: sa.MetaData,
    series: dict[str, Any],
    results: list[Any],
    environments: dict[str, dict[str, str]],
) -> None:
    def insert(table: str, **values: Any) -> Any:
        return connection.execute(schema.tables[table].insert().values(values)).inserted_primary_key

    settings = (series["params"] | series["options"] | series["env"]).items()
    said = ", ".join(
        f"{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in settings
    )
    label = f"{series['benchmark']} {said} ".casefold().replace("\0", "")
    insert(
        "series",
        **series,
        kind="gpu" if results[0].document["device_type"] == "cuda" else "cpu",
        search_text=f"{label} {series['device'].casefold()}",
        sort_key=re.sub(r"(?<![.\d])\d+", lambda digits: digits[0].zfill(12), label).encode()[:1_000],
        failures=0,
    )
    runs = defaultdict[str, dict[str, list[dict[str, Any]]]](lambda: defaultdict(list))
    for result in results:
        table, document = schema.tables["results"], result.document
        connection.execute(table.update().where(table.c.id == result.id).values(series_id=series["id"]))
        known = {name: value for name in _FACTS if (value := document["environment"].get(name)) is not None}
        facts = {
            name: str(value) for name, value in (known | document["environment"].get("libraries", {})).items()
        }
        digest = hashlib.sha256(
            json.dumps(facts, sort_keys=True, separators=(",", ":")).encode()
        ).hexdigest()[:16]
        environments[digest] = facts
        kinds = [remark["kind"] for remark in document["findings"] + document["notes"]]
        place = f"commit {result.commit}" if result.commit else f"run {result.job_id}"
        shared = {
            "place": place,
            "commit": result.commit,
            "time": result.commit_time,
            "job_id": result.job_id,
        }
        shared |= {"flags": " ".join(flag for flag in _FLAGS if flag in kinds), "environment_id": digest}
        for name, metric in document["metrics"].items():
            figures = {"value": metric["median"], "low": metric["low"], "high": metric["high"]}
            runs[name][place].append(shared | figures | {"excluded": False})
    for name, places in runs.items():
        [trend_id] = insert(
            "trends",
            series_id=series["id"],
            project_id=series["project_id"],
            metric=name,
            unit=_UNITS.get(name, "seconds"),
            direction="lower",
            is_headline=name == ("busy" if "busy" in runs else "wall"),
            revision=0,
            points=0,
            due_at=datetime.now(UTC),
            changed_at=datetime.now(UTC),
        )
        for same in places.values():
            for run in same:
                insert("runs", **run, trend_id=trend_id, key=run["job_id"])
            combined = sorted(same, key=lambda run: run["value"])[(len(same) - 1) // 2] | {
                "time": min(run["time"] for run in same),
                "value": statistics.median(run["value"] for run in same),
                "low": min(run["low"] for run in same),
                "high": max(run["high"] for run in same),
                "flags": " ".join(sorted({flag for run in same for flag in run["flags"].split()})),
            }
            insert("points", **combined, trend_id=trend_id, runs=len(same))


def _create() -> None:
    op.create_table(
        "series",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("benchmark", sa.Text(), nullable=False),
        sa.Column("params", sa.JSON(), nullable=False),
        sa.Column("options", sa.JSON(), nullable=False),
        sa.Column("env", sa.JSON(), nullable=False),
        sa.Column("branch", sa.Text(), nullable=False),
        sa.Column("device", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("schedule", sa.Text(), nullable=True),
        sa.Column("search_text", sa.Text(), nullable=False),
        sa.Column("sort_key", sa.LargeBinary(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("failure", sa.Text(), nullable=True),
        sa.Column("failed_job_id", sa.Text(), nullable=True),
        sa.Column("failed_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name=op.f("fk_series_project_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_series")),
    )
    op.create_index(op.f("ix_series_project_id_benchmark"), "series", ["project_id", "benchmark"])
    op.create_table(
        "environments",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("facts", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_environments")),
    )
    op.create_table(
        "mutes",
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("benchmark", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name=op.f("fk_mutes_project_id")),
        sa.PrimaryKeyConstraint("project_id", "benchmark", name=op.f("pk_mutes")),
    )
    op.create_table(
        "notes",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("benchmark", sa.Text(), nullable=True),
        sa.Column("commit", sa.Text(), nullable=True),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name=op.f("fk_notes_project_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_notes")),
    )
    op.create_index(op.f("ix_notes_project_id"), "notes", ["project_id"])
    op.create_table(
        "webhooks",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("format", sa.Text(), nullable=False),
        sa.Column("all_branches", sa.Boolean(), nullable=False),
        sa.Column("secret", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name=op.f("fk_webhooks_project_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_webhooks")),
    )
    op.create_index(op.f("ix_webhooks_project_id"), "webhooks", ["project_id"])
    op.create_table(
        "deliveries",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("webhook_id", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("delivered", sa.Boolean(), nullable=False),
        sa.Column("problem", sa.Text(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["webhook_id"], ["webhooks.id"], name=op.f("fk_deliveries_webhook_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_deliveries")),
    )
    op.create_index(op.f("ix_deliveries_due_at"), "deliveries", ["due_at"])
    op.create_index(op.f("ix_deliveries_webhook_id"), "deliveries", ["webhook_id"])
    op.create_table(
        "schedules",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("job_id", sa.Text(), nullable=False),
        sa.Column("every", sa.Text(), nullable=False),
        sa.Column("next_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("last_job_id", sa.Text(), nullable=True),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("fk_schedules_job_id")),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name=op.f("fk_schedules_project_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_schedules")),
        sa.UniqueConstraint("project_id", "name", name=op.f("uq_schedules_project_id_name")),
    )
    op.create_table(
        "submitters",
        sa.Column("series_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name=op.f("fk_submitters_project_id")),
        sa.ForeignKeyConstraint(["series_id"], ["series.id"], name=op.f("fk_submitters_series_id")),
        sa.PrimaryKeyConstraint("series_id", "name", name=op.f("pk_submitters")),
    )
    op.create_index(op.f("ix_submitters_project_id_name"), "submitters", ["project_id", "name"])
    op.create_table(
        "trends",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("series_id", sa.Text(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("metric", sa.Text(), nullable=False),
        sa.Column("unit", sa.Text(), nullable=True),
        sa.Column("direction", sa.Text(), nullable=True),
        sa.Column("is_headline", sa.Boolean(), nullable=False),
        sa.Column("revision", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("changed_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("points", sa.Integer(), nullable=False),
        sa.Column("latest_value", sa.Double(), nullable=True),
        sa.Column("latest_commit", sa.Text(), nullable=True),
        sa.Column("latest_time", sa.DateTime(timezone=True), nullable=True),
        sa.Column("overdue_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name=op.f("fk_trends_project_id")),
        sa.ForeignKeyConstraint(["series_id"], ["series.id"], name=op.f("fk_trends_series_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_trends")),
        sa.UniqueConstraint("series_id", "metric", name=op.f("uq_trends_series_id_metric")),
    )
    op.create_index(op.f("ix_trends_changed_at"), "trends", ["changed_at"])
    op.create_index(op.f("ix_trends_due_at"), "trends", ["due_at"])
    op.create_index(op.f("ix_trends_project_id"), "trends", ["project_id"])
    op.create_table(
        "alerts",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("trend_id", sa.Integer(), nullable=False),
        sa.Column("host", sa.Text(), nullable=True),
        sa.Column("place", sa.Text(), nullable=False),
        sa.Column("commit", sa.Text(), nullable=True),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("job_id", sa.Text(), nullable=True),
        sa.Column("previous_place", sa.Text(), nullable=False),
        sa.Column("previous_commit", sa.Text(), nullable=True),
        sa.Column("previous_time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("previous_job_id", sa.Text(), nullable=True),
        sa.Column("before", sa.Double(), nullable=False),
        sa.Column("after", sa.Double(), nullable=False),
        sa.Column("is_regression", sa.Boolean(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=True),
        sa.Column("recovered_place", sa.Text(), nullable=True),
        sa.Column("recovered_time", sa.DateTime(timezone=True), nullable=True),
        sa.Column("triage", sa.Text(), nullable=True),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("explanation", sa.JSON(), nullable=False),
        sa.Column("confirming_job_id", sa.Text(), nullable=True),
        sa.Column("confirmation", sa.Text(), nullable=True),
        sa.Column("confirmation_message", sa.Text(), nullable=True),
        sa.Column("event", sa.Text(), nullable=True),
        sa.Column("unannounced_since", sa.DateTime(timezone=True), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name=op.f("fk_alerts_project_id")),
        sa.ForeignKeyConstraint(["trend_id"], ["trends.id"], name=op.f("fk_alerts_trend_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_alerts")),
    )
    op.create_index(op.f("ix_alerts_confirmation"), "alerts", ["confirmation"])
    op.create_index(op.f("ix_alerts_project_id_place"), "alerts", ["project_id", "place"])
    op.create_index(op.f("ix_alerts_project_id_status_time"), "alerts", ["project_id", "status", "time"])
    op.create_index(op.f("ix_alerts_trend_id"), "alerts", ["trend_id"])
    op.create_index(op.f("ix_alerts_unannounced_since"), "alerts", ["unannounced_since"])
    op.create_table(
        "movements",
        sa.Column("trend_id", sa.Integer(), nullable=False),
        sa.Column("period", sa.Text(), nullable=False),
        sa.Column("before", sa.Double(), nullable=True),
        sa.Column("after", sa.Double(), nullable=True),
        sa.Column("worsening", sa.Double(), nullable=True),
        sa.Column("is_clear", sa.Boolean(), nullable=False),
        sa.Column("sparkline", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["trend_id"], ["trends.id"], name=op.f("fk_movements_trend_id")),
        sa.PrimaryKeyConstraint("trend_id", "period", name=op.f("pk_movements")),
    )
    op.create_index(op.f("ix_movements_period_is_clear"), "movements", ["period", "is_clear"])
    op.create_table(
        "points",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("trend_id", sa.Integer(), nullable=False),
        sa.Column("place", sa.Text(), nullable=False),
        sa.Column("runs", sa.Integer(), nullable=False),
        sa.Column("commit", sa.Text(), nullable=True),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("low", sa.Double(), nullable=True),
        sa.Column("high", sa.Double(), nullable=True),
        sa.Column("flags", sa.Text(), nullable=False),
        sa.Column("environment_id", sa.Text(), nullable=True),
        sa.Column("job_id", sa.Text(), nullable=True),
        sa.Column("excluded", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["trend_id"], ["trends.id"], name=op.f("fk_points_trend_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_points")),
        sa.UniqueConstraint("place", "trend_id", name=op.f("uq_points_place_trend_id")),
    )
    op.create_index(op.f("ix_points_trend_id_time"), "points", ["trend_id", "time"])
    op.create_table(
        "runs",
        sa.Column("trend_id", sa.Integer(), nullable=False),
        sa.Column("place", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("commit", sa.Text(), nullable=True),
        sa.Column("time", sa.DateTime(timezone=True), nullable=False),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("low", sa.Double(), nullable=True),
        sa.Column("high", sa.Double(), nullable=True),
        sa.Column("flags", sa.Text(), nullable=False),
        sa.Column("environment_id", sa.Text(), nullable=True),
        sa.Column("job_id", sa.Text(), nullable=True),
        sa.Column("excluded", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["trend_id"], ["trends.id"], name=op.f("fk_runs_trend_id")),
        sa.PrimaryKeyConstraint("place", "trend_id", "key", name=op.f("pk_runs")),
    )
    op.create_table(
        "remarks",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("alert_id", sa.Integer(), nullable=False),
        sa.Column("author", sa.Text(), nullable=True),
        sa.Column("status", sa.Text(), nullable=True),
        sa.Column("text", sa.Text(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(["alert_id"], ["alerts.id"], name=op.f("fk_remarks_alert_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_remarks")),
    )
    op.create_index(op.f("ix_remarks_alert_id"), "remarks", ["alert_id"])
    op.add_column("jobs", sa.Column("submitter", sa.Text(), nullable=True))
    op.add_column("jobs", sa.Column("schedule", sa.Text(), nullable=True))
    op.add_column("projects", sa.Column("description", sa.Text(), nullable=True))
    op.add_column("projects", sa.Column("repository", sa.Text(), nullable=True))
    op.add_column("projects", sa.Column("badges", sa.Boolean(), server_default=sa.false(), nullable=False))
    op.add_column("results", sa.Column("series_id", sa.Text(), nullable=True))
    op.create_index(op.f("ix_results_series_id"), "results", ["series_id"])
    op.add_column("tokens", sa.Column("name", sa.Text(), server_default="admin", nullable=False))
    op.add_column("tokens", sa.Column("is_admin", sa.Boolean(), server_default=sa.true(), nullable=False))
