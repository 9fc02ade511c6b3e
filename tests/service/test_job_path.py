"""REST, Celery, a worker and the database together: on SQLite alone, and on Postgres with Redis."""

import statistics

from tests.support.service import is_gone, wait_for

QUICK = {"stmt": "pass", "budget": 0.01}
ENDLESS = {"setup": "import os; print('pid', os.getpid())", "stmt": "while True: pass"}


def test_a_grid_gives_one_result_a_combination(service):
    matmul = {
        "name": "matmul",
        "setup": "x = torch.randn(n, n, device=device)\nprint('size', n)",
        "stmt": "x @ x",
    }
    job = service.run(matmul | {"params": {"n": [8, 256]}, "budget": 0.1})
    assert (job["status"], job["error"]) == ("succeeded", None)
    assert job["output"] == "--- matmul (n=8)\nsize 8\n--- matmul (n=256)\nsize 256\n"
    assert [result["params"] for result in job["results"]] == [{"n": 8}, {"n": 256}]
    for result in job["results"]:
        assert result["device"].startswith("CPU") and result["error"] is None
        assert set(result["metrics"]) == {"wall", "loop", "host"}
        assert set(result["unmeasured"]) == {"gpu", "busy", "launches", "stalls", "memory", "efficiency"}
        assert result["first_call"] > 0 and result["environment"]["seed"] == 0
        for metric in result["metrics"].values():
            assert (
                0
                < metric["low"]
                <= metric["median"]
                == statistics.median(metric["samples"])
                <= metric["high"]
            )
            assert metric["median"] <= metric["p90"] <= metric["p99"]


def test_one_failed_combination_keeps_the_others(service):
    job = service.run(QUICK | {"setup": "x = torch.empty(n)", "params": {"n": [1, 2**55, 2]}})
    assert job["status"] == "failed" and f"n={2**55}" in job["error"]
    assert [result["error_kind"] for result in job["results"]] == [None, "out_of_memory", None]
    assert [bool(result["metrics"]) for result in job["results"]] == [True, False, True]


def test_jobs_can_be_cancelled_queued_or_running(service):
    running = service.submit(QUICK, ENDLESS)
    pid = int(service.wait_for_output(running, r"pid (\d+)")[1])
    queued = service.submit(QUICK)
    assert service.job(queued)["progress"]["message"] == "Waiting behind 1 job"
    assert service.http.post(f"/api/v1/jobs/{queued}/cancel").json()["status"] == "cancelled"

    service.http.post(f"/api/v1/jobs/{running}/cancel")
    job = service.wait(running)
    assert (job["status"], len(job["results"])) == ("cancelled", 1)
    assert is_gone(pid)

    finished = service.run(QUICK)["id"]
    assert service.http.post(f"/api/v1/jobs/{finished}/cancel").json()["status"] == "succeeded"
    assert service.job(queued)["started_at"] is None


def test_jobs_on_one_worker_never_overlap(service):
    first, second = map(service.wait, [service.submit(QUICK), service.submit(QUICK)])
    assert first["finished_at"] <= second["started_at"]


def test_a_running_job_shows_its_progress(service):
    job_id = service.submit(ENDLESS | {"name": "spin"})
    wait_for(
        lambda: service.job(job_id)["progress"] == {"done": 0, "total": 1, "message": "spin: warming up"},
        "progress",
    )
    service.http.post(f"/api/v1/jobs/{job_id}/cancel")
    assert service.wait(job_id)["status"] == "cancelled"


def test_awkward_text_is_stored_as_it_is(service):
    name, value = "'; DROP TABLE jobs; -- %s ✓", "\0'\""
    setup = "import os; os.write(1, b'\\0\\xff ok'); import time; time.sleep(1)"
    job = service.run(
        QUICK | {"name": name, "setup": setup, "params": {"v": [value]}},
        {"stmt": "raise ValueError('\\0\\ud800')"},
    )
    assert (job["results"][0]["benchmark"], job["results"][0]["params"]) == (name, {"v": value})
    assert job["output"].endswith("\n\ufffd\ufffd ok")
    assert job["error"].startswith("benchmark-1: ValueError: \ufffd\\ud800")
    assert "DataError" not in service.log()
    assert service.http.get(f"/series/{job['results'][0]['series']}").status_code == 200


def test_an_idempotency_key_makes_one_job(service):
    def post(name):
        job = {"project": "keys", "benchmarks": [QUICK | {"name": name}]}
        return service.http.post("/api/v1/jobs", json=job, headers={"Idempotency-Key": "one"})

    first, again, other = post("a"), post("a"), post("b")
    assert (first.status_code, again.status_code, other.status_code) == (202, 202, 409)
    assert first.json()["id"] == again.json()["id"]
    assert "Idempotency-Key" in other.json()["message"]


def test_history_is_by_commit_time_and_keeps_unlike_things_apart(service):
    def history(**query):
        return service.http.get("/api/v1/projects/history/history", params=query).raise_for_status().json()

    bench = QUICK | {"name": "b", "params": {"n": 1, "m": 2}}
    newer = service.run(bench, project="history", commit="new", commit_time="2026-01-02T00:00:00Z")
    reordered = bench | {"params": {"m": 2, "n": 1}}
    service.run(
        reordered,
        bench | {"l2": "cold"},
        project="history",
        commit="old",
        commit_time="2026-01-02T08:00:00+09:00",
    )
    service.run(bench, project="history", branch="dev")

    series = newer["results"][0]["series"]
    old, new = history(series=series, metric="wall")["items"]
    assert (old["commit"], old["time"], new["commit"]) == ("old", "2026-01-01T23:00:00Z", "new")
    assert (new["value"], new["job"]) == (newer["results"][0]["metrics"]["wall"]["median"], newer["id"])
    assert len({item["series"] for item in history(params='{"m": 2, "n": 1}', benchmark="b")["items"]}) == 3
    assert len(history(branch="dev", device=new["device"])["items"]) == 3
    assert history(params='{"n": 1}') == {"items": [], "next": None}

    paged, page = [], history(limit=5)
    while page["next"]:
        paged += page["items"]
        page = history(limit=5, cursor=page["next"])
    assert paged + page["items"] == history()["items"] and len(paged) == 10


def test_the_job_list_pages_from_the_newest(service):
    job_ids = [service.run(QUICK, project="list")["id"] for _ in range(2)]
    first = service.http.get("/api/v1/jobs", params={"project": "list", "limit": 1}).json()
    rest = service.http.get("/api/v1/jobs", params={"project": "list", "cursor": first["next"]}).json()
    assert [job["id"] for job in first["items"] + rest["items"]] == job_ids[::-1]
    assert rest["next"] is None
