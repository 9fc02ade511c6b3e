"""Data files on the server: uploading, naming them in jobs, and expiry."""

import http.client
import secrets
from datetime import timedelta

import pytest
from sqlalchemy import func, select, update

from syncpoint.contract.data_files import MAX_DATA_BYTES
from syncpoint.jobs import attempts, expiry
from syncpoint.jobs.workers import WorkerInfo
from syncpoint.settings import Settings
from syncpoint.sources.archive import File, Tree
from syncpoint.store import data_files
from syncpoint.store.database import Database
from syncpoint.store.tables import DataChunkRow, DataFileRow, now
from tests.support.data_uploads import SEVERAL_CHUNKS, id_of, is_stored, put
from tests.support.service import wait_for


@pytest.fixture
def stored(server):
    return Database(server.database_url)


def count_chunks(database):
    with database.reading() as session:
        return session.scalar(select(func.count()).select_from(DataChunkRow))


def change(database, table, *conditions, **values):
    with database.transaction() as session:
        session.execute(update(table).where(*conditions).values(values))


def suite(server, **fields):
    archive = Tree([("benchmarks/bench_a.py", File(b""))]).to_archive()
    return {"source": server.api("POST", "sources", content=archive)["id"], **fields}


def start_upload(server, size):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=30)
    headers = {"Authorization": f"Bearer {server.token}", "Content-Length": str(size)}
    connection.request("PUT", f"/api/v1/data/{'0' * 64}", headers=headers)
    return connection


@pytest.mark.parametrize(("content", "chunks"), [(b"", 0), (SEVERAL_CHUNKS, 3)], ids=["empty", "long"])
def test_a_file_is_stored_under_its_hash(server, stored, content, chunks):
    assert put(server, content).json() == {"id": id_of(content), "size": len(content)}
    assert is_stored(server, content)
    assert b"".join(data_files.chunk(stored, id_of(content), at) for at in range(chunks)) == content


def test_a_corrupt_upload_stores_nothing(server, stored):
    before, meant = count_chunks(stored), SEVERAL_CHUNKS + b"!"
    refused = server.api("PUT", f"data/{id_of(meant)}", 422, content=SEVERAL_CHUNKS + b"?")
    assert "nothing was stored" in refused["message"]
    assert not is_stored(server, meant) and count_chunks(stored) == before
    assert "SHA-256" in server.api("PUT", "data/weights.pt", 422)["message"]


def test_an_upload_that_stalls_blocks_no_writer_and_leaves_nothing_when_it_breaks_off(server, stored):
    before, upload = count_chunks(stored), start_upload(server, 10**9)
    upload.send(SEVERAL_CHUNKS)
    wait_for(lambda: count_chunks(stored) == before + 2, "the first chunks")
    server.api("POST", f"jobs/{server.submit({'stmt': 'pass'})}/cancel")
    upload.close()
    wait_for(lambda: count_chunks(stored) == before, "the chunks to be deleted")
    assert "Traceback" not in server.log()


def test_a_file_past_the_limit_is_refused_before_it_is_sent(sqlite_server):
    response = start_upload(sqlite_server, MAX_DATA_BYTES + 1).getresponse()
    assert response.status == 413 and b"limit of 10 GB" in response.read()


def test_a_job_with_absent_impossible_or_too_much_data_is_refused(server, stored):
    here, absent = put(server, secrets.token_bytes()).json()["id"], "a" * 64
    change(stored, DataFileRow, DataFileRow.id == here, size=MAX_DATA_BYTES)
    base = {"base": suite(server)["source"], "base_layout": {"data": {"old.pt": absent}}}
    for fields, cause in (
        ({"data": {"w.pt": absent}}, "suite.data: w.pt has not been uploaded"),
        (base, "suite.base_layout.data: old.pt has not been uploaded"),
        ({"data": {"../w.pt": here}}, "must lie within the repository"),
        ({"data": {"w": here, "w/a.pt": here}}, "both a file and a folder"),
        ({"data": {"a.pt": here, "b.pt": here}}, "20.00 GB, and the limit is 10 GB"),
    ):
        refused = server.api("POST", "jobs", 422, json={"project": "data", "suite": suite(server, **fields)})
        assert cause in refused["message"]


def test_old_data_goes_unless_something_needs_it(server, stored):
    files, jobs = {use: secrets.token_bytes() for use in ("finished", "scheduled", "queued")}, {}
    for use, content in files.items():
        put(server, content)
        jobs[use] = server.submit(project="data", suite=suite(server, data={"w.pt": id_of(content)}))
        if use != "queued":
            claim = attempts.claim(stored, jobs[use], WorkerInfo("w", "CPU"))
            attempts.finish(stored, claim, "succeeded", None, "")
    schedule = {"job": jobs["scheduled"], "start": "2999-01-01T00:00:00Z"}
    server.api("POST", "projects/data/schedules", 201, json=schedule)
    data_files.Upload(stored, "b" * 64).add(b"of a server that was killed")
    long_ago = now() - timedelta(days=366)
    change(stored, DataFileRow, DataFileRow.id.in_(map(id_of, files.values())), used_at=long_ago)
    change(stored, DataChunkRow, created_at=long_ago)
    (running := data_files.Upload(stored, id_of(b"still arriving"))).add(b"still arriving")
    before = count_chunks(stored)

    expiry.expire(stored, Settings.from_environment())
    assert [use for use, content in files.items() if is_stored(server, content)] == ["scheduled", "queued"]
    assert data_files.chunk(stored, id_of(files["scheduled"]), 0) == files["scheduled"]
    assert count_chunks(stored) == before - 2 and running.finish()
    refused = server.http.post(f"/jobs/{jobs['finished']}/again")
    assert refused.status_code == 422 and "w.pt has not been uploaded, or has expired" in refused.text
    refused = server.api("POST", "projects/data/schedules", 422, json={"job": jobs["finished"], "name": "n"})
    assert "data files have expired" in refused["message"]
    server.api("POST", f"jobs/{jobs['queued']}/cancel")
