"""Packed results, large jobs, and excluding a result from its job's page."""

import json
from concurrent.futures import ThreadPoolExecutor

from syncpoint.contract.result import Items
from syncpoint.jobs import attempts, reading
from syncpoint.jobs.workers import WorkerInfo
from syncpoint.store.database import Database
from tests.support import forms, recordings, stored_jobs


def test_a_result_is_read_back_exactly_whether_packed_or_from_before_that(database):
    original = recordings.result("item").model_copy(update={"benchmark": "grid", "params": {"n": 1}})
    job_id = stored_jobs.finished(database, stored_jobs.grid("p", 1, track=False), [original])
    assert original.diagnosis and original.metrics["wall"].samples
    assert reading.result(database, job_id, 0).model_dump_json() == original.model_dump_json()
    stored_jobs.unpack_all(database)
    assert reading.result(database, job_id, 0).model_dump_json() == original.model_dump_json()


def test_an_uploaded_jobs_error_is_limited_since_every_list_reads_it(sqlite_server):
    database, spec = Database(sqlite_server.database_url), stored_jobs.grid("long-error", 1, track=False)
    job = sqlite_server.job(stored_jobs.finished(database, spec, [recordings.result("item")]), samples=True)
    job |= {"id": "e" * 16, "status": "failed", "error": "e" * 600_000}
    refusal = sqlite_server.api("POST", "projects/long-error/jobs", 422, json={"job": job})
    assert refusal["message"] == "job.error: is longer than the limit of 100,000 characters"


def test_a_reader_never_gets_results_of_two_attempts(database):
    spec, originals = stored_jobs.grid("p", 1, track=False), [recordings.result("item")]
    claim = stored_jobs.start(database, spec, "cpu")
    job = reading.summary(database, claim.job_id)
    attempts.hand_back(database, claim, "")
    again = attempts.claim(database, job.id, WorkerInfo("other", "cpu"))
    stored_jobs.add_copies(database, again, spec.cases(), originals, [0])
    assert list(reading.each_result(database, job)) == []


def test_a_large_job_is_whole_when_fetched_and_partial_where_it_must_be_cheap(sqlite_server):
    server, database, size = sqlite_server, Database(sqlite_server.database_url), 60
    original = recordings.result("item").model_copy(deep=True, update={"items": Items(count=1, name="items")})
    original.metrics["throughput"] = original.metrics["wall"]
    claim = stored_jobs.start(database, spec := stored_jobs.grid("large", size, track=False), original.device)
    page, path = f"/jobs/{claim.job_id}", f"jobs/{claim.job_id}"
    assert "will appear here" in server.http.get(page).text
    stored_jobs.add_copies(database, claim, spec.cases(), [original], range(size))
    latest, earlier = server.http.get(page).text, server.http.get(page, params={"first": 0}).text
    assert "(n=60)" in latest and "(n=40)" not in latest and "Results 1 to 20" in earlier
    assert server.api("POST", f"{path}/cancel?results=false")["results"] == []
    assert len(server.api("POST", f"{path}/cancel")["results"]) == 60
    attempts.finish(database, claim, "cancelled", None, "")

    streamed = server.http.get(f"/api/v1/{path}")
    job = streamed.json()
    assert "content-length" not in streamed.headers and job["frontiers"]
    assert job == json.loads(reading.job(database, claim.job_id).model_dump_json())
    first = server.api("GET", f"{path}/results?limit=40")
    rest = server.api("GET", f"{path}/results?limit=20&cursor={first['next']}")
    assert (first["items"] + rest["items"], rest["next"]) == (job["results"], None)
    assert server.api("GET", f"{path}?results=false")["results"] == []
    with ThreadPoolExecutor() as pool:
        answers = pool.map(server.http.get, [page, f"{page}?result=99", page, f"/api/v1/{path}/report"])
        assert [answer.status_code for answer in answers] == [200, 404, 200, 200]


def test_one_run_of_one_result_is_excluded_and_restored_from_its_jobs_page(server):
    database, spec = Database(server.database_url), stored_jobs.grid("excluded-on-its-page", 2, commit="c")
    bad, good = (stored_jobs.finished(database, spec, [recordings.result("item")]) for _ in range(2))

    def press(excluded):
        page = server.http.get(f"/jobs/{bad}?result=1").text
        [form] = (one for one in forms.posting_forms(page) if one.action.endswith("/exclusion"))
        answer = server.http.post(
            form.action, data=form.hidden | {"excluded": excluded}, follow_redirects=True
        )
        runs = [reading.run_of(database, job_id, at, "busy") for job_id in (bad, good) for at in (0, 1)]
        return "is excluded from its history" in answer.text, [run.excluded for run in runs]

    assert press(True) == (True, [False, True, False, False])
    assert press(False) == (False, [False] * 4)
    assert [action["kind"] for action in server.items("excluded-on-its-page", "actions")] == [
        "restored",
        "excluded",
    ]
