import sqlite3
from contextlib import closing

from tests.support.service import Service


def test_sigterm_to_up_lets_the_running_job_finish_and_keeps_answering_meanwhile(tmp_path):
    setup = f"import os, time\nprint('waiting')\nwhile not os.path.exists('{tmp_path}/go'): time.sleep(0.05)"
    benchmark = {"setup": setup, "stmt": "pass", "budget": 0.01}
    with Service(tmp_path, "up", "--cpu") as service:
        running, queued = service.submit(benchmark), service.submit(benchmark)
        service.wait_for_output(running, "waiting")
        service.process.terminate()
        service.wait_for_log("Stopping a worker")
        assert service.job(running)["status"] == "running"
        (tmp_path / "go").touch()
        assert service.process.wait(60) == 0
    with closing(sqlite3.connect(tmp_path / ".syncpoint/syncpoint.db")) as database:
        assert dict(database.execute("SELECT id, status FROM jobs")) == {
            running: "succeeded",
            queued: "queued",
        }
