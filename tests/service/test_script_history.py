"""A script's history: what raises an alert, what the alert says, and what can be run again."""

import json
import random
import secrets

import pytest

from syncpoint.contract.benchmark import BenchmarkSpec, Case
from syncpoint.diagnose.result import build_result
from syncpoint.protocol.device import Device
from syncpoint.protocol.observations import Observations, Outcome
from syncpoint.protocol.script import LoaderSettings, ScriptEnd, ScriptRun, Step, Steps
from tests.support.histories import Worker
from tests.support.service import run_cli, wait_for

PASTED, BY_PATH = {"code": "old"}, {"file": "/data/train.py"}


def result_of(wait=0.0, every=4, outlier=0.0, seed=0):
    """Has 200 steps of about 20 ms on a CPU, of which some wait for data."""
    draw = random.Random(seed)
    speed = draw.gauss(1, 0.01)
    waits = [1e-4 + (0 if step % every else wait) for step in range(200)]
    steady = [Step(speed * draw.gauss(0.02, 2e-4) + data, data=data) for data in waits]
    steady[77] = steady[77]._replace(seconds=steady[77].seconds + outlier)
    steps = Steps("optimizer", "SGD", None, 1, [0.1], steady, True, loader=LoaderSettings("Rows", 4, 8, True))
    observed = Observations(
        environment={"torch": "2.13"},
        script=ScriptRun([], {}, 0, steps),
        script_end=ScriptEnd("stopped", 6, 230),
    )
    case = Case(BenchmarkSpec(name="train", script=PASTED), {})
    return build_result(case, Device("CPU"), Outcome(observations=observed))[0]


def alerts_after(server, runs):
    """Takes each commit's script, and the arguments of `result_of`."""
    project, worker = secrets.token_hex(4), Worker(server)
    for number, (script, how) in enumerate(runs):
        worker.store(project, number, result_of(**how, seed=number), {"name": "train", "script": script})
    return server.items(project, "alerts")


def test_a_wait_that_the_median_hides_raises_one_alert_that_names_it_and_shows_the_edit(server):
    [alert] = alerts_after(server, [(PASTED, {})] * 10 + [({"code": "new"}, {"wait": 0.016})] * 4)
    assert (alert["metric"], alert["commit"], alert["explanation"]["cause"]) == ("loop", "c10", "code")
    assert alert["explanation"]["summary"].startswith(
        "The wait for data (input_wait) went from 100 µs to 4.10 ms"
    )
    assert "+new" in server.http.get(f"/alerts/{alert['id']}").text


@pytest.mark.parametrize(
    "later", [{"outlier": 1.0}, {"wait": 2e-4, "every": 1}], ids=["a checkpoint", "a small wait"]
)
def test_what_is_rare_or_small_raises_none(sqlite_server, later):
    assert alerts_after(sqlite_server, [(PASTED, {})] * 10 + [(PASTED, later)] * 4) == []


def test_the_same_code_is_claimed_only_for_a_script_whose_code_is_stored(sqlite_server):
    pasted, by_path = (
        alerts_after(sqlite_server, [(script, {})] * 10 + [(script, {"wait": 0.016})] * 4)[0]
        for script in (PASTED, BY_PATH)
    )
    assert "The same code ran" in pasted["explanation"]["summary"]
    assert by_path["explanation"]["cause"] == "code"
    page = sqlite_server.http.get(f"/alerts/{by_path['id']}").text
    assert "files are not stored" in page and "/confirm" not in page
    assert "not stored" in sqlite_server.api("POST", f"alerts/{by_path['id']}/confirm", 422)["message"]


def test_an_uploaded_script_has_no_code_to_run_again_but_a_pasted_one_can_be_repeated(embedded, tmp_path):
    (tmp_path / "once.py").write_text("x = 1")
    project = secrets.token_hex(4)
    done = run_cli(
        "profile",
        "--cpu",
        "--json",
        "--project",
        project,
        "once.py",
        cwd=tmp_path,
        **embedded.client_settings,
    )
    job_id = json.loads(done.stdout)["id"]
    page = embedded.http.get(f"/jobs/{job_id}").text
    assert "cannot be run again here" in page and "Edit and run again" not in page
    assert embedded.http.post(f"/jobs/{job_id}/again").status_code == 422
    refusal = embedded.api("POST", f"projects/{project}/schedules", 422, json={"job": job_id})
    assert "never uploaded" in refusal["message"]

    job = embedded.run({"script": {"code": "print('again')"}}, project=project)
    schedule = embedded.api("POST", f"projects/{project}/schedules", 201, json={"job": job["id"]})
    repeated = wait_for(lambda: embedded.items(project, "schedules")[0]["last_job"], "the schedule's run")
    embedded.api("DELETE", f"projects/{project}/schedules/{schedule['id']}", 204)
    assert embedded.wait(repeated)["output"] == "again\n"
