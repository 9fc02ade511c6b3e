"""Diagnoses through storage, REST and the terminal, and what a CPU worker can and cannot say."""

import json

import pytest

from syncpoint.cli.job_view import print_job
from syncpoint.contract.diagnosis import Finding
from syncpoint.contract.job import Job
from tests.support import cases, recordings
from tests.support.measuring_python import torch_release
from tests.support.service import kinds, run_cli
from tests.support.virtual_clock import VIRTUAL_CLOCK


@pytest.fixture
def served(server):
    stored = [recordings.load(name) for name in ("prod_backward", recordings.TRAINING, "item")]
    stored[2]["benchmark"]["diagnose"] = False
    return server, recordings.store(server.database_url, *stored)


def test_a_diagnosis_comes_back_whole_as_json_as_a_trace_and_in_a_terminal(served, capsys):
    server, job_id = served
    job = Job.model_validate(server.job(job_id))
    assert job.results[0].diagnosis == recordings.result("prod_backward").diagnosis
    assert job.results[0].findings == recordings.result("prod_backward").findings
    light = server.http.get(f"/api/v1/jobs/{job_id}?diagnosis=false").json()["results"][0]
    assert light["diagnosis"] is None and "stall" in kinds(light["findings"])
    assert not any(
        "stall" in point["flags"]
        for point in server.http.get("/api/v1/projects/recorded/history").json()["items"]
    )

    trace = server.http.get(f"/api/v1/jobs/{job_id}/results/0/trace")
    assert trace.headers["content-disposition"].startswith("attachment")
    assert "4: loss.backward()" in [event["name"] for event in trace.json()["traceEvents"]]
    for job_named, position, said in (
        (job_id, 2, "no trace"),
        (job_id, 9, "no trace"),
        ("none", 0, "no job"),
    ):
        assert said in server.api("GET", f"jobs/{job_named}/results/{position}/trace", 404)["message"]

    print_job(job)
    printed = capsys.readouterr().out
    for expected in (
        "Stall: value read back",
        "Fix: ",
        "waits for line 1",
        "model.layer1",
        "diagnose is off",
    ):
        assert expected in printed


def test_a_finding_of_an_unknown_kind_is_shown_on_the_page_and_in_a_terminal(
    sqlite_server, monkeypatch, capsys
):
    result, timeline = recordings.build(recordings.load("item"))
    result.findings.append(Finding(kind="from_the_future", message="It keeps 4 MB a call.", line=1))
    monkeypatch.setattr(recordings, "build", lambda recording: (result, timeline))
    job_id = recordings.store(sqlite_server.database_url, recordings.load("item"))
    print_job(Job.model_validate(sqlite_server.job(job_id)))
    for text in (sqlite_server.http.get(f"/jobs/{job_id}").text, capsys.readouterr().out):
        assert "From the future" in text and "It keeps 4 MB a call." in text


def test_a_cpu_worker_says_that_it_needs_a_gpu_and_still_sees_recompilation(embedded):
    if torch_release() == (2, 6):
        pytest.skip("torch 2.6 makes this counter dynamic, and does not compile again")
    case = cases.BY_NAME["recompile_on_counter"]
    job = embedded.run(cases.benchmark(case), cases.benchmark(case, fixed=True))
    recompiling, steady = job["results"]
    [finding] = recompiling["findings"]
    assert (finding["kind"], finding["line"]) == ("recompile", 2)
    assert "self.calls == 1" in finding["message"] and "gave up" in finding["message"]
    assert steady["findings"] == [] and steady["diagnosis"] is None and "needs a GPU" in steady["undiagnosed"]


def test_rare_slow_calls_are_shown_beside_the_median(tmp_path):
    stmt = "calls += 1\nsleep(0.1 if calls % 25 == 0 else 0.002)"
    job = {"project": "p", "benchmarks": [{"name": "n", "setup": VIRTUAL_CLOCK + "calls = 0", "stmt": stmt}]}
    ran = run_cli("measure", "--cpu", "-", "--traces", tmp_path, stdin=json.dumps(job))
    assert "The median hides slow calls" in ran.stdout and "No trace was saved" in ran.stderr


def test_compiling_something_for_the_first_time_or_only_in_the_setup_is_no_recompilation(embedded):
    setup = (
        "x, step = torch.ones(4), 0\nlate = torch.compile(lambda t: t + 1, backend='eager')\n"
        "unused = torch.compile(lambda t, word: t * len(word), backend='eager')\n"
        "for n in range(12): unused(x, 'a' * n)"
    )
    assert (
        embedded.result(setup=setup, stmt="step += 1\nif step % 5 == 0: late(x)", budget=0.05)["findings"]
        == []
    )
