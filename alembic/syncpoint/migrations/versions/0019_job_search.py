"""The tables that searches for jobs read, and the columns of packed results."""

import hashlib

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"

_JOBS_AT_ONCE = 200
_COPIED = ("number", "branch", "submitter", "submitted_by")


def upgrade() -> None:
    for name in ("packed_document", "packed_diagnosis", "packed_samples"):
        op.add_column("results", sa.Column(name, sa.LargeBinary(), nullable=True))
    names = op.create_table(
        "job_names",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("project_id", sa.Integer(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["project_id"], ["projects.id"], name=op.f("fk_job_names_project_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_job_names")),
    )
    index = op.create_table(
        "job_index",
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("names_id", sa.Integer(), nullable=False),
        sa.Column("commit", sa.Text(), nullable=True),
        sa.Column("branch", sa.Text(), nullable=False),
        sa.Column("pull_request", sa.Integer(), nullable=True),
        sa.Column("submitter", sa.Text(), nullable=True),
        sa.Column("submitted_by", sa.Text(), nullable=True),
        sa.Column("device", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.ForeignKeyConstraint(
            ["number"], ["jobs.number"], name=op.f("fk_job_index_number"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_job_index")),
    )
    _index_stored_jobs(names, index)
    op.create_index(op.f("ix_job_names_digest"), "job_names", ["digest"])
    op.create_index(op.f("ix_job_index_pull_request"), "job_index", ["pull_request"])


def _index_stored_jobs(names: sa.Table, index: sa.Table) -> None:
    jobs = sa.table(
        "jobs",
        *(sa.column(name) for name in (*_COPIED, "project_id", "commit", "device", "wanted_device")),
        *(sa.column(name, sa.JSON()) for name in ("spec", "benchmarks")),
        sa.column("created_at", sa.DateTime(timezone=True)),
    )
    connection, known, last = op.get_bind(), dict[tuple[int, bytes], int](), 0
    batch = sa.select(jobs).order_by(jobs.c.number).limit(_JOBS_AT_ONCE)
    while rows := connection.execute(batch.where(jobs.c.number > last)).all():
        entries = []
        for job in rows:
            listed = "\n".join(dict.fromkeys(job.benchmarks))
            text = listed.casefold().replace("\0", "").encode(errors="replace")
            key = (job.project_id, hashlib.sha256(text).digest())
            if key not in known:
                row = {"project_id": job.project_id, "digest": key[1], "text": text.decode()}
                connection.execute(names.insert(), row)
                known[key] = connection.execute(sa.select(sa.func.max(names.c.id))).scalar_one()
            device = (job.device or job.wanted_device or "").casefold().replace("-", " ")
            entries.append(
                {name: getattr(job, name) for name in (*_COPIED, "created_at")}
                | {
                    "names_id": known[key],
                    "commit": job.commit and job.commit.casefold(),
                    "pull_request": job.spec.get("pull_request"),
                    "device": f" {' '.join(device.split())} ",
                }
            )
        connection.execute(index.insert(), entries)
        last = rows[-1].number
