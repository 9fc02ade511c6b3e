"""Each fault strikes while one job runs and another waits, on both kinds of installation."""

import os
import re
import time

import pytest
from sqlalchemy import update

from syncpoint.store.tables import JobRow
from tests.support import chaos
from tests.support.cluster import Cluster
from tests.support.service import is_gone, wait_for

LEASE_SECONDS = 3


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def cluster(request, tmp_path_factory):
    with Cluster(
        tmp_path_factory.mktemp("cluster"), request.param == "postgres", 2, LEASE_SECONDS
    ) as started:
        yield started


class Scene:
    """A job that has stored one result and waits before its second, and a job in the queue behind it."""

    def __init__(self, cluster, project):
        self.cluster, self.project, self.accepted = cluster, project, []
        self._gate = cluster.folder / project
        waits = f"while n == 2 and not os.path.exists({str(self._gate)!r}): time.sleep(0.02)"
        self.running = self.submit(f"import os, time\nprint('pid', n, os.getpid())\n{waits}")
        self.pid = int(cluster.server.wait_for_output(self.running, r"pid 2 (\d+)")[1])
        self.worker = self.job()["worker"]
        self.queued = self.submit(worker=self.worker)

    def submit(self, setup="", **fields):
        benchmark = {
            "setup": setup,
            "stmt": "pass",
            "budget": 0.01,
            "params": {"n": [1, 2] if setup else [1]},
        }
        commit = f"{self.project}-{len(self.accepted)}"
        self.accepted.append(
            self.cluster.server.submit(benchmark, project=self.project, commit=commit, **fields)
        )
        return self.accepted[-1]

    def job(self, job_id=None):
        return self.cluster.insist("GET", f"jobs/{job_id or self.running}")

    def go_on(self):
        self._gate.touch()

    def end(self):
        """The first job, once every job has ended just once and is in the history just once."""
        self.go_on()
        wait_for(lambda: all(self.job(one)["finished_at"] for one in self.accepted), "the jobs to end")
        wrongs = chaos.audit(self.cluster, self.project, self.accepted, {}).wrongs()
        assert not any(wrongs.values()), wrongs
        assert {self.job(one)["status"] for one in self.accepted[1:]} == {"succeeded"}
        assert is_gone(self.pid)
        return self.job()


@pytest.fixture
def scene(cluster, fault):
    if fault not in cluster.faults:
        pytest.skip(
            "needs the right to mount a file system" if fault == "fill_disk" else "needs no such server"
        )
    return Scene(cluster, fault)


@pytest.mark.parametrize("fault", ["kill_redis", "flush_redis", "freeze_redis", "repeat_message"])
def test_jobs_are_accepted_and_run_whatever_the_broker_does(cluster, scene, fault):
    with getattr(cluster, fault)():
        submitted = [scene.submit() for _ in range(2)]
        assert cluster.server.http.get("/readyz").status_code == 200
        assert cluster.server.wait(submitted[0])["status"] == "succeeded"
    assert (scene.end()["status"], scene.job()["attempt"]) == ("succeeded", 1)


@pytest.mark.parametrize("fault", ["kill_measuring_process"])
def test_a_job_whose_process_is_killed_fails_and_is_not_tried_again(cluster, scene, fault):
    with cluster.kill_measuring_process(scene.worker):
        job = scene.end()
    assert (job["status"], job["attempt"]) == ("failed", 1)
    assert [result["error_kind"] for result in job["results"]] == [None, "crash"]


@pytest.mark.parametrize("fault", ["kill_server"])
def test_jobs_go_on_without_a_server(cluster, scene, fault):
    with cluster.kill_server():
        scene.go_on()
        cluster.workers[scene.worker].wait_for_log(f"job {scene.queued}: succeeded")
    assert (scene.end()["status"], scene.job()["attempt"]) == ("succeeded", 1)


@pytest.mark.parametrize("fault", ["restart_postgres", "crash_postgres"])
def test_a_measurement_outlasts_an_outage_that_is_longer_than_its_lease(cluster, scene, fault):
    with getattr(cluster, fault)():
        scene.go_on()
        cluster.workers[scene.worker].wait_for_log(f"job {scene.running}: waiting for the database")
        assert cluster.server.http.get("/healthz").status_code == 200
        for path in ("/readyz", "/api/v1/jobs"):
            refused = cluster.server.http.get(path)
            assert refused.status_code == 503 and "database" in refused.json()["message"]
        time.sleep(LEASE_SECONDS)
    assert (scene.end()["status"], scene.job()["attempt"]) == ("succeeded", 1)


@pytest.mark.parametrize("fault", ["fill_disk"])
def test_a_full_disk_refuses_new_jobs_and_loses_none(cluster, scene, fault):
    def submit_a_large_one():
        benchmark = {"name": "b", "stmt": f"'{os.urandom(99_000).hex()}'", "budget": 0.01}
        body = {"project": fault, "commit": f"large-{len(scene.accepted)}", "benchmarks": [benchmark]}
        response = cluster.server.http.post("/api/v1/jobs", json=body)
        scene.accepted += [response.json()["id"]] if response.status_code == 202 else []
        return response.is_error and [response]

    with cluster.fill_disk():
        # SQLite's log has room inside it for a few more.
        [refused] = wait_for(submit_a_large_one, "a refusal", pause=0)
        assert refused.status_code == 503 and "run out of space" in refused.json()["message"]
        scene.go_on()
        wait_for(lambda: is_gone(scene.pid), "the measurement to end")
        time.sleep(1)
        assert all(submit_a_large_one() for _ in range(5))
    assert scene.end()["status"] == "succeeded"
    assert len(re.findall("A request found no database: .*(?:is full|No space)", cluster.server.log())) < 5


def test_a_broken_worker_hands_its_job_on_and_takes_none_until_it_is_mended(cluster):
    def states():
        return [one["state"] for one in cluster.insist("GET", "workers")["items"] if one["name"] == "w0"]

    (cluster.folder / "w0/tmp").rename(cluster.folder / "w0/away")
    job_id = cluster.server.submit({"stmt": "pass", "budget": 0.01}, worker="w0")
    wait_for(lambda: "broken" in states(), "the worker to notice")
    job = cluster.server.job(job_id)
    assert job["status"] == "queued" and job["progress"]["message"].startswith("No live worker")
    assert "FileNotFoundError" in cluster.server.http.get("/workers").text
    (cluster.folder / "w0/away").rename(cluster.folder / "w0/tmp")
    job = cluster.server.wait(job_id)
    assert (job["status"], job["attempt"]) == ("succeeded", 2)


@pytest.mark.parametrize("fault", ["freeze_worker"])
def test_a_thawed_worker_finds_its_job_gone_and_changes_nothing(cluster, scene, fault):
    with cluster.freeze_worker(scene.worker, between_writes=not cluster.is_networked):
        scene.go_on()
        taken_over = cluster.server.wait(scene.running)
    cluster.workers[scene.worker].wait_for_log(f"job {scene.running}: (stopped|succeeded)")
    assert scene.end() == taken_over
    assert (taken_over["status"], taken_over["attempt"]) == ("succeeded", 2)
    assert taken_over["worker"] != scene.worker


@pytest.mark.parametrize("fault", ["kill_worker"])
def test_a_killed_workers_job_runs_elsewhere_and_leaves_no_orphan(cluster, scene, fault):
    with cluster.kill_worker(scene.worker):
        wait_for(lambda: is_gone(scene.pid), "the orphan to end", seconds=20)
    job = scene.end()
    assert (job["status"], job["attempt"]) == ("succeeded", 2)


def test_a_job_that_no_worker_can_read_fails_and_blocks_nothing(cluster):
    unreadable = cluster.server.submit({"stmt": "pass"}, worker="later")
    with cluster.database.transaction() as session:
        values = {"spec": {"project": "tests", "from_the_future": True}, "wanted_worker": None}
        session.execute(update(JobRow).where(JobRow.id == unreadable).values(values))
    job = cluster.server.wait(unreadable)
    assert (job["status"], job["attempt"]) == ("failed", 1) and "from_the_future" in job["error"]


def test_a_short_run_of_random_faults_loses_nothing(cluster):
    if not cluster.is_networked:
        pytest.skip("Postgres and Redis have every kind of fault")
    cluster.wait_for_workers()
    account = chaos.run(cluster, jobs=12, faults=6, seconds_between_faults=1, seed=6)
    assert not any(account.wrongs().values()), account
    assert account.endings.total() == 12 and account.endings["succeeded"]
