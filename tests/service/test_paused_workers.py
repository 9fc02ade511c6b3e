"""Pausing, draining, resuming and forgetting workers, and adding one as the Workers page says."""

import html
import re
from datetime import timedelta

from sqlalchemy import update

from syncpoint.contract.spec import JobSpec
from syncpoint.jobs import attempts, pauses, reading, submission, worker_status, workers
from syncpoint.jobs.workers import WorkerInfo
from syncpoint.store.database import Database
from syncpoint.store.tables import JobRow, WorkerRow, now
from tests.support.service import Program, Service, wait_for

SPEC = JobSpec(project="p", benchmarks=[{"name": "b", "stmt": "pass"}])


def states(database):
    return [worker.state for worker in worker_status.all_workers(database)]


def test_a_paused_worker_drains_and_claims_nothing_even_after_a_restart(database):
    workers.seen(database, first := WorkerInfo("a", "H100"))
    running, waiting = (submission.submit(database, SPEC) for _ in range(2))
    claim = attempts.claim(database, running, first)
    pauses.set_paused(database, "a", True, "admin")
    assert states(database) == ["draining"] and attempts.report(database, claim, "", None)
    attempts.finish(database, claim, "succeeded", None, "")
    assert states(database) == ["paused"] and attempts.claim(database, waiting, first) is None
    assert reading.summary(database, waiting).progress.message.endswith("a, paused by admin")
    assert [(one.suited, one.paused) for one in worker_status.demands(database)] == [([], ["a"])]

    workers.sign_out(database, first)
    workers.forget_lost(database)
    assert states(database) == ["stopped"]
    workers.seen(database, second := WorkerInfo("a", "H100"))
    workers.forget_lost(database)
    assert states(database) == ["paused"] and attempts.claim(database, waiting, second) is None
    pauses.set_paused(database, "a", False, "admin")
    assert attempts.claim(database, waiting, second)


def test_only_a_lost_worker_is_forgotten_and_its_pause_goes_with_it(server):
    database, info = Database(server.database_url), WorkerInfo("rack/1 %", "Forgettable")
    path = "workers/rack%2F1%20%25"
    workers.seen(database, info, problem="It takes no other test's job.")
    assert server.api("PATCH", path, json={"paused": True})["paused_by"] == "admin"
    assert server.api("PATCH", path, 422, json={})["fields"][0]["field"] == "paused"
    assert "still running" in server.api("DELETE", path, 409)["message"]
    with database.transaction() as session:
        session.execute(update(WorkerRow).filter_by(id=info.id).values(seen_at=now() - timedelta(days=2)))
    workers.forget_lost(database)
    server.api("DELETE", path, 204)
    server.api("DELETE", path, 404)
    server.api("PATCH", path, 404, json={"paused": True})
    assert not pauses.is_paused(database, info)
    entries = server.api("GET", "actions?limit=2")["items"]
    assert [(one["kind"], one["detail"]) for one in entries] == [("forgot", info.name), ("paused", info.name)]


def test_ups_worker_stays_paused_while_one_that_is_added_as_the_page_says_works(tmp_path):
    with Service(tmp_path / "a b", "up", "--cpu") as service:
        [own] = wait_for(lambda: service.api("GET", "workers")["items"], "up's worker")
        service.api("PATCH", f"workers/{own['name']}", json={"paused": True})
        held = service.submit({"stmt": "pass", "budget": 0.02}, worker=own["name"])
        # By its age, the fallback would take it.
        with Database(f"sqlite:///{service.folder}/.syncpoint/syncpoint.db").transaction() as session:
            session.execute(update(JobRow).values(touched_at=now() - timedelta(hours=1)))
        hint = html.unescape(re.search(r'id="add-worker">(.*?)</pre>', service.http.get("/workers").text)[1])
        with Program(tmp_path / "elsewhere", "-c", f"exec {hint} --cpu", command=["/bin/sh"]):
            job = service.run({"stmt": "pass", "budget": 0.02})
        assert job["status"] == "succeeded" and job["worker"].endswith(":worker2")
        assert "paused by admin" in service.job(held)["progress"]["message"]
        service.api("PATCH", f"workers/{own['name']}", json={"paused": False})
        assert service.wait(held)["worker"] == own["name"]
        assert "Paused by an admin" in service.log() and "fallback" not in service.log()
