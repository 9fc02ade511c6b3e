"""Backup, restore, and the move from SQLite to Postgres, as docs/operations.md gives them."""

import re
import sqlite3
import subprocess
import threading
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from sqlalchemy import JSON, inspect, make_url, select

from syncpoint.cli.main import main
from syncpoint.contract.spec import JobSpec
from syncpoint.contract.upload import Upload
from syncpoint.jobs import attempts, submission, workers
from syncpoint.store.database import Database
from syncpoint.store.tables import Base
from tests.support import data_uploads, forms, histories, local_jobs, recordings, servers
from tests.support.service import Service, environment, wait_for

MANUAL = (Path(__file__).parents[2] / "docs/operations.md").read_text()
ODD_TEXT = "tab\t, \\N, \\. and a new\nline, µ 🙂"


def run(url, *arguments, stdin=None):
    settings = {"SYNCPOINT_DATABASE_URL": url, "SYNCPOINT_BROKER_URL": None}
    return CliRunner().invoke(main, list(map(str, arguments)), stdin, settings, catch_exceptions=False)


def contents(url):
    """By table, with a note of which JSON values are SQL's null."""
    with Database(url).engine.connect() as connection:
        present = inspect(connection).get_table_names()
        return {
            name: sorted(
                map(
                    repr,
                    connection.execute(
                        select(table, *(one.is_(None) for one in table.c if isinstance(one.type, JSON)))
                    ),
                )
            )
            for name, table in Base.metadata.tables.items()
            if name in present
        }


def recipe(program, url, folder):
    servers.require(program, "postgresql")
    [command], parts = re.findall(rf"^{program} .*", MANUAL, re.MULTILINE), make_url(url)
    return subprocess.run(
        command.replace("--dbname=syncpoint", f"--dbname={parts.database}"),
        shell=True,
        cwd=folder,
        env=environment(PGHOST=parts.host, PGPORT=str(parts.port)),
        capture_output=True,
    ).returncode


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A server on SQLite with a finished, an uploaded and a running job and an alert, and its backup."""
    folder = tmp_path_factory.mktemp("original")
    url = f"sqlite:///{folder}/own.db"
    with Service(folder, "server", SYNCPOINT_DATABASE_URL=url, SYNCPOINT_LEASE_SECONDS="600") as service:
        service.database_url, service.backup = url, folder / "monday.db"
        service.finished = recordings.store(url, recordings.load(recordings.TRAINING))
        data_uploads.put(service, data_uploads.SEVERAL_CHUNKS).raise_for_status()
        service.add_points("kept", histories.points(histories.noisy((1, 30), (2, 30))))
        upload = Upload(job=local_jobs.recorded(recordings.load("item"))[0])
        service.uploaded = service.api("POST", "projects/kept/jobs", 201, content=upload.model_dump_json())
        wait_for(lambda: service.items("kept", "alerts"), "the alert")
        database, worker = Database(url), workers.WorkerInfo("gone", "CPU (any)")
        spec = JobSpec(project="kept", benchmarks=[{"name": "a", "stmt": f"{ODD_TEXT!r}"}])
        service.running = submission.submit(database, spec)
        workers.seen(database, worker)
        attempts.claim(database, service.running, worker)
        service.add_points("kept", histories.points([1.0], benchmark="odd", params={"text": "\\N µ 🙂"}))
        service.http.post("/account/tokens", data=forms.new_key(service.http) | {"name": "from a form"})
        with closing(sqlite3.connect(folder / "own.db")) as connection, connection:
            connection.execute("UPDATE jobs SET output = ? WHERE id = ?", (ODD_TEXT, service.finished))
        assert run(url, "backup", service.backup).exit_code == 0
        yield service


def test_a_restore_has_every_row_and_queues_the_running_job_again(original, database_url):
    done = run(database_url, "restore", "-", stdin=original.backup.read_bytes())
    assert done.exit_code == 0 and "2 projects, 3 jobs" in done.output
    before, after = contents(f"sqlite:///{original.backup}"), contents(database_url)
    assert before["workers"] and not after["workers"] and after["artifacts"] and after["alerts"]
    assert after["form_posts"]
    assert {name for name in before if before[name] != after[name]} == {"workers", "jobs", "job_index"}
    [changed] = set(after["jobs"]) - set(before["jobs"])
    assert original.running in changed and "'queued'" in changed

    again = run(database_url, "restore", original.backup)
    assert again.exit_code == 2 and "already has data" in again.output
    assert contents(database_url) == after


def test_after_a_move_and_postgress_own_backup_the_service_carries_on(
    original, new_postgres_database, tmp_path
):
    moved, restored = new_postgres_database(), new_postgres_database()
    assert run(moved, "migrate").exit_code == run(moved, "restore", original.backup).exit_code == 0
    assert "pg_dump" in run(moved, "backup", tmp_path / "unused").output
    assert recipe("pg_dump", moved, tmp_path) == 0
    dump = tmp_path / "monday.dump"
    assert "pg_restore" in run(restored, "restore", dump).output

    whole = dump.read_bytes()
    dump.write_bytes(whole[:-2_000])
    assert recipe("pg_restore", restored, tmp_path) != 0 and contents(restored) == {}
    dump.write_bytes(whole)
    assert recipe("pg_restore", restored, tmp_path) == 0
    assert recipe("pg_restore", restored, tmp_path) != 0 and contents(restored) == contents(moved)

    with Service(
        tmp_path, "server", SYNCPOINT_DATABASE_URL=restored, SYNCPOINT_TOKEN=original.token
    ) as service:
        assert service.job(original.finished, samples=True) == original.job(original.finished, samples=True)
        assert service.job(original.uploaded["id"])["measured_elsewhere"]
        # These take new numbers from the sequences.
        service.submit({"stmt": "pass"}, project="new")
        service.add_points("new", histories.points(histories.noisy((1, 30), (2, 30))))
        wait_for(lambda: service.items("new", "alerts"), "a new alert")


def test_a_backup_during_writes_is_of_one_moment(original, tmp_path):
    stopped = threading.Event()

    def write():
        with closing(sqlite3.connect(original.folder / "own.db", timeout=30)) as connection:
            while not stopped.wait(0.001):
                with connection:
                    connection.execute("UPDATE jobs SET total = total + 1")
                    connection.execute("UPDATE projects SET description = (SELECT max(total) FROM jobs)")

    (writer := threading.Thread(target=write)).start()
    try:
        statuses = [run(original.database_url, "backup", tmp_path / f"{n}.db").exit_code for n in range(5)]
    finally:
        stopped.set()
        writer.join()
    assert statuses == [0] * 5 and len(list(tmp_path.iterdir())) == 10
    with closing(sqlite3.connect(last := tmp_path / "4.db")) as connection:
        [(total, described)] = connection.execute("SELECT max(total), max(description) FROM jobs, projects")
    assert total == int(described) > 1 and last.stat().st_mode & 0o077 == 0
    assert "already exists" in run(original.database_url, "backup", last).output


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda whole: b"", "not a backup"),
        (lambda whole: b"name,value\n", "not a backup"),
        (lambda whole: whole[:-100], "cut off"),
        (lambda whole: whole[:-8_192], "cut off"),
        (lambda whole: whole[:8_192] + bytes(8_192) + whole[16_384:], "damaged"),
    ],
)
def test_a_bad_file_changes_nothing(original, tmp_path, spoil, cause):
    (bad := tmp_path / "bad.db").write_bytes(spoil(original.backup.read_bytes()))
    done = run(f"sqlite:///{tmp_path}/new/syncpoint.db", "restore", bad)
    assert done.exit_code == 2 and cause in done.output and list(tmp_path.iterdir()) == [bad]


def test_a_changed_letter_is_noticed_by_the_checksum(original, tmp_path):
    file = tmp_path / "b.db"
    assert run(original.database_url, "backup", file).exit_code == 0
    subprocess.run(["sha256sum", "--check", "b.db.sha256"], cwd=tmp_path, check=True)
    file.write_bytes(file.read_bytes().replace(b"and a new", b"and a now"))
    done = run(f"sqlite:///{tmp_path}/new/syncpoint.db", "restore", file)
    assert done.exit_code == 2 and "does not match b.db.sha256" in done.output


def test_a_row_that_postgres_refuses_leaves_it_empty(original, new_postgres_database, tmp_path):
    (odd := tmp_path / "odd.db").write_bytes(original.backup.read_bytes())
    with closing(sqlite3.connect(odd)) as connection, connection:
        connection.execute("UPDATE results SET position = 1 << 40")
    done = run(url := new_postgres_database(), "restore", odd)
    assert done.exit_code == 2 and "refused the table results" in done.output and contents(url) == {}
