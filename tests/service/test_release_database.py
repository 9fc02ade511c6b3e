"""Opens a database that release b213b25 wrote. fixtures/write_release_database.py made it."""

import json
import lzma
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import MetaData, select, text

from syncpoint.store.database import Database
from syncpoint.store.schema import migrate
from tests.support import accounts, webhooks
from tests.support.service import Program, Service

FILE = Path(__file__).parents[1] / "fixtures/release_database.json.xz"
# The rows of these tables now live elsewhere, so only the API's answers can show that they survived.
MOVED_TABLES = {"timelines"}
# These are sentences that the server writes for each request. They may be reworded, but not dropped.
PROSE = ("progress.message", "warnings")
# These change with every request, or are set by the test.
VOLATILE = ("last_used_at", "seen_at")


def load(dump, url):
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(dump)
    else:
        with psycopg.connect(url) as connection:
            connection.execute(dump)


def rows(database):
    with database.engine.connect() as connection:
        (schema := MetaData()).reflect(connection)
        return {
            name: [row._asdict() for row in connection.execute(select(table).order_by(*table.primary_key))]
            for name, table in schema.tables.items()
            if name != "alembic_version"
        }


def differences(old, new, path):
    """Yields each value of `old` that `new` lacks or has changed. `new` may have further fields."""
    if path.endswith(VOLATILE):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for name, value in old.items():
            yield from differences(value, new.get(name, ...), f"{path}.{name}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for pair in zip(old, new, strict=True):
            yield from differences(*pair, path)
    elif old != new and not (path.endswith(PROSE) and old and new and type(old) is type(new) is str):
        yield f"{path}: {old!r:.200} became {new!r:.200}"


@pytest.fixture
def release():
    with webhooks.receiver() as receiver:
        text = lzma.decompress(FILE.read_bytes()).decode()
        yield json.loads(text.replace("receiver.invalid", receiver.url.removeprefix("http://")))


@pytest.fixture
def old_database(release, database_url):
    load(release["dumps"]["sqlite" if database_url.startswith("sqlite") else "postgres"], database_url)
    with closing(Database(database_url)) as database:
        yield database


def test_the_migrations_keep_every_row(old_database):
    before = rows(old_database)
    assert all(before.values()), "the fixture must have a row in every table"
    migrate(old_database)
    after = rows(old_database)
    kept = {name: table for name, table in before.items() if name in after or name not in MOVED_TABLES}
    assert list(differences(kept, after, "")) == []


def test_the_migrations_stop_the_code_of_users_who_are_already_disabled(old_database):
    with old_database.engine.begin() as connection:
        connection.execute(text("UPDATE users SET is_disabled = TRUE"))
    migrate(old_database)
    after = rows(old_database)
    assert all(schedule["stopped_because"] for schedule in after["schedules"])
    assert [job["id"] for job in after["jobs"] if job["status"] == "queued"] == []


def test_the_server_gives_the_releases_answers_and_carries_on(release, old_database, database_url, tmp_path):
    # Otherwise the server would forget the worker, and expire the traces and sources, for their age.
    with old_database.engine.begin() as connection:
        seen_at = (datetime.now(UTC) - timedelta(minutes=1)).isoformat(" ")
        connection.execute(text(f"UPDATE workers SET seen_at = '{seen_at}'"))
    settings = {"SYNCPOINT_KEEP_TRACES_DAYS": "0", "SYNCPOINT_KEEP_SOURCES_DAYS": "0"}
    settings["SYNCPOINT_DATABASE_URL"] = database_url

    with Service(tmp_path, "server", SYNCPOINT_TOKEN=release["admin_token"], **settings) as server:
        answers = {path: server.api("GET", path) for path in release["answers"]}
        assert list(differences(release["answers"], answers, "")) == []
        for job in answers["jobs?limit=100"]["items"]:
            assert server.http.get(f"/jobs/{job['id']}").status_code == 200

        member = release["member"]
        assert accounts.bearer(server, member["token"]).get("/api/v1/me").json()["name"] == member["name"]
        assert accounts.bearer(server, member["revoked_token"]).get("/api/v1/me").status_code == 401
        assert (
            accounts.log_in(accounts.visitor(server), member["name"], member["password"]).status_code == 303
        )

        with Program(tmp_path, "worker", "--cpu", **settings):
            jobs = [server.wait(job_id) for job_id in release["queued"]]
        assert [(job["status"], len(job["results"])) for job in jobs] == [("succeeded", 1)] * 2
        assert "Could not" not in server.log()
