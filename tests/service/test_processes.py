"""Starting, stopping and losing the service's own processes."""

import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.service import Program, Service, is_gone, run_cli, wait_for

ROOT = Path(__file__).parents[2]
QUICK = {"stmt": "pass", "budget": 0.01}


def waits_for(path):
    return QUICK | {
        "setup": "import os, time\nprint('waiting')\n"
        f"while not os.path.exists({str(path)!r}): time.sleep(0.05)"
    }


def test_ctrl_c_ends_every_process_and_the_job_runs_after_a_restart(tmp_path):
    with Service(tmp_path, "up", "--cpu") as first:
        job_id = first.submit(waits_for(tmp_path / "go"))
        first.wait_for_output(job_id, "waiting")
        started = first.descendants()
        assert first.stop() == 0
    assert len(started) == 3 and all(is_gone(process.pid) for process in started)
    assert "Traceback" not in first.log()

    (tmp_path / "go").touch()
    with Service(tmp_path, "up", "--cpu") as second:
        assert second.token == first.token
        assert second.wait(job_id)["status"] == "succeeded"


@pytest.mark.parametrize("command", ["up", "worker"])
def test_nothing_outlives_a_killed_parent(tmp_path, command):
    with (
        Service(tmp_path, "server") as server,
        Program(tmp_path, command, "--cpu", *["--port", 0] * (command == "up")) as victim,
    ):
        server.wait_for_output(server.submit(waits_for(tmp_path / "never")), "waiting")
        started = victim.descendants()
        assert victim.stop(signal.SIGKILL) == -signal.SIGKILL
        wait_for(lambda: all(is_gone(process.pid) for process in started), "the orphans to end", seconds=20)


def test_a_worker_may_start_first_and_finishes_its_job_on_sigterm(tmp_path):
    with Program(tmp_path, "worker", "--cpu") as worker:
        worker.wait_for_log("Waiting for a server")
        with Service(tmp_path, "server") as server:
            running, queued = server.submit(waits_for(tmp_path / "go")), server.submit(QUICK)
            server.wait_for_output(running, "waiting")
            worker.process.terminate()
            (tmp_path / "go").touch()
            assert worker.process.wait(60) == 0
            assert server.job(running)["status"] == "succeeded"
            assert server.job(queued)["progress"]["message"] == "Waiting for a worker: none is ready yet"


@pytest.mark.parametrize(
    "line", [b"rubbish", b"[]", b'{"@": "PhaseStarted", "phase": 5, "longest_seconds": 1}']
)
def test_a_benchmark_that_writes_to_the_report_pipe_fails_alone(embedded, line):
    setup = f"""import gc, os, time
[reporter] = [one for one in gc.get_objects() if type(one).__name__ == "Reporter"]
reporter._sink({line!r}.decode())
time.sleep(60)"""
    garbled, other = embedded.run(QUICK | {"setup": setup}, QUICK)["results"]
    assert garbled["error_kind"] == "output" and "report pipe" in garbled["error"]
    assert other["error"] is None


def test_a_port_in_use_is_named(embedded, tmp_path):
    done = run_cli("up", "--port", embedded.url.rpartition(":")[2], cwd=tmp_path)
    assert done.returncode == 2 and "Try another --port" in done.stderr


def test_a_new_token_works_at_once(embedded):
    token = run_cli("token", cwd=embedded.folder).stdout.strip()
    assert embedded.http.get("/api/v1/jobs", headers={"Authorization": f"Bearer {token}"}).status_code == 200


def test_the_wheel_runs_the_main_job_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    python, [wheel] = tmp_path / "venv/bin/python", tmp_path.glob("*.whl")
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", wheel], check=True
    )
    # A plain path brings the dependencies, but not the .pth file that points at the checkout.
    [site] = (tmp_path / "venv").glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    where = subprocess.check_output(
        [python, "-c", "import syncpoint; print(*syncpoint.__path__)"], cwd=tmp_path, text=True
    )
    assert where.split() == [str(site / "syncpoint")]

    with Service(tmp_path / "elsewhere", "up", "--cpu", command=[python.with_name("syncpoint")]) as service:
        job = service.run(QUICK)
        assert "A call takes" in service.http.get(f"/jobs/{job['id']}").text
        for path in (f"/series/{job['results'][0]['series']}", "/static/charts.js", "/static/plotly.min.js"):
            assert service.http.get(path).status_code == 200
