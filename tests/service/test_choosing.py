"""Several implementations in one job, and latency against throughput, through a real worker."""

import csv
import json
import re

import pytest

from tests.support.service import run_cli
from tests.support.virtual_clock import VIRTUAL_CLOCK

SETUP = VIRTUAL_CLOCK + "x = torch.ones(3)\n"
TOO_MUCH = "torch.empty(2**50)"


def taking(milliseconds, name=None, value="x * 2"):
    return {"stmt": f"sleep({milliseconds} / 1000)\n{value}"} | ({"name": name} if name else {})


def ranked(*implementations, setup="", **fields):
    own, *others = implementations
    return own | {"setup": SETUP + setup, "budget": 0.02, "against": others} | fields


def by_name(result, field):
    return {place["name"]: place[field] for place in result["ranking"]["places"]}


def counting_starts(file):
    return f"open('{file}', 'a').write('.')\nstarts = len(open('{file}').read())\n"


def test_each_shape_has_its_own_order_and_only_the_benchmark_joins_the_history(embedded):
    entries = taking("n", "linear"), taking(4, "flat"), taking(4.04, "=also flat")
    job = embedded.run(ranked(*entries, params={"n": [1, 6]}, items="n"), project="ranked")
    small, large = job["results"]
    assert (job["status"], job["gate"], job["verdict"]) == ("succeeded", "passed", None)
    assert by_name(small, "rank") == {"linear": 1, "flat": 2, "=also flat": 2}
    assert by_name(large, "rank") == {"linear": 3, "flat": 1, "=also flat": 1}
    assert by_name(large, "tied_with") == {"linear": [], "flat": ["=also flat"], "=also flat": ["flat"]}
    assert list(by_name(large, "ratio").values()) == pytest.approx([1.5, 1, 1.01])
    assert by_name(large, "time")["linear"]["value"] == pytest.approx(0.006)
    assert (large["ranking"]["method"], large["ranking"]["processes"]) == ("turns", 1)
    assert (
        set(by_name(large, "reference").values()) == {"flat"} and by_name(large, "outputs")["linear"]["agree"]
    )
    rate = large["baselines"][0]["metrics"]["throughput"]
    assert (
        rate["median"] == pytest.approx(1500) and large["baselines"][0]["metrics"]["wall"]["samples"] is None
    )
    assert [point["benchmark"] for point in embedded.items("ranked", "history", metric="wall")] == [
        "linear"
    ] * 2

    exported = embedded.http.get(f"/api/v1/jobs/{job['id']}/figures", params={"export": "csv"})
    rows = list(csv.DictReader(exported.content.decode("utf-8-sig").splitlines()))
    walls = [(row["implementation"], row["rank"]) for row in rows if row["metric"] == "wall"]
    assert walls[3:] == [("linear", "3"), ("flat", "1"), ("'=also flat", "1")]


@pytest.mark.parametrize(
    ("milliseconds", "method", "processes", "starts"),
    [((1, 4, 16), "apart", 1, 6), ((4, 4, 16), "turns", 1, 6), ((4, 4.3, 16), "turns", 2, 9)],
    ids=["clear", "tied", "narrow"],
)
def test_rounds_are_shared_and_are_run_only_where_the_order_is_unclear(
    embedded, tmp_path, milliseconds, method, processes, starts
):
    entries = (taking(one, name) for one, name in zip(milliseconds, "abc", strict=True))
    found = embedded.result(**ranked(*entries, setup=counting_starts(tmp_path / "starts")))["ranking"]
    assert (found["method"], found["processes"]) == (method, processes)
    assert len((tmp_path / "starts").read_text()) == starts


def test_a_budget_buys_more_rounds_for_a_tie(embedded):
    result = embedded.result(**ranked(taking(4, "a"), taking(4.16, "b"), compare_budget=60))
    assert by_name(result, "rank") == {"a": 1, "b": 2} and result["ranking"]["processes"] in (2, 3)


@pytest.mark.parametrize("position", [0, 1, 2], ids=["the benchmark", "the first baseline", "a later one"])
def test_wrong_outputs_cannot_win(embedded, position):
    entries = [taking(4, "good"), taking(16, "slow")]
    entries.insert(position, taking(1, "wrong", value="x * 3"))
    job = embedded.run(ranked(*entries, items=1, latency_limit=1))
    [result], [frontier] = job["results"], job["frontiers"]
    assert by_name(result, "rank") == {"wrong": None, "good": 1, "slow": 2}
    assert by_name(result, "outputs")["wrong"]["fails"] and result["ranking"]["warnings"] == []
    assert {one["implementation"] for one in frontier["configurations"]} == {"good", "slow"}
    report = embedded.http.get(f"/api/v1/jobs/{job['id']}/report", params={"format": "junit"}).text
    assert 'failures="1"' in report and "The outputs of wrong differ, so it is not ranked." in report


def test_wrong_outputs_fail_the_jobs_gate(embedded, tmp_path):
    benchmark = ranked(taking(1, "wrong", value="x * 3"), taking(4, "good"))
    (tmp_path / "job.json").write_text(json.dumps({"project": "p", "benchmarks": [benchmark]}))
    local = json.loads(run_cli("measure", "--cpu", "--json", "job.json", cwd=tmp_path).stdout)
    for job in (embedded.run(benchmark), local):
        assert (job["status"], job["outputs"], job["gate"]) == ("succeeded", "failed", "regression")


def test_outputs_that_may_differ_are_ranked_and_still_marked(embedded):
    entries = taking(1, "rough", value="x * 3"), taking(4, "exact")
    result = embedded.result(**ranked(*entries, check_outputs=False, rank_by="busy"))
    assert by_name(result, "rank") == {"rough": 1, "exact": 2}
    assert by_name(result, "outputs")["rough"]["agree"] is False
    assert result["ranking"]["warnings"] == [
        "They are ranked by wall, since busy was not measured for all.",
        "No majority agrees with exact, so its outputs may be the wrong ones.",
    ]


def test_a_winner_with_nothing_to_check_is_said_to_be_unchecked(embedded):
    job = embedded.run(ranked(taking(4, "slow", value=""), taking(1, "fast", value="")))
    assert set(by_name(job["results"][0], "reference").values()) == {None}
    report = embedded.http.get(f"/api/v1/jobs/{job['id']}/report").text
    assert (
        "fast is fastest, and slow is 4.0× slower. The outputs of fast were not compared in full." in report
    )


def test_a_failure_costs_only_its_own_place_even_if_it_is_the_benchmarks_or_comes_late(embedded, tmp_path):
    flaky = taking(1, "flaky") | {"setup": SETUP + counting_starts(tmp_path / "starts") + "assert starts < 2"}
    huge = {"name": "huge", "stmt": TOO_MUCH}
    job = embedded.run(
        ranked({"name": "broken", "stmt": "1 / 0"}, flaky, huge, taking(4, "a"), taking(5, "b"))
    )
    [result] = job["results"]
    assert by_name(result, "rank") == {"broken": None, "flaky": None, "huge": None, "a": 1, "b": 2}
    assert by_name(result, "error")["flaky"].startswith("It failed when it was run again: AssertionError")
    assert by_name(result, "too_large")["huge"] and by_name(result, "outputs")["b"]["agree"]
    assert job["status"] == "failed"
    assert job["error"] == "broken: ZeroDivisionError: division by zero (stmt, line 1). And 1 more failed."


def test_implementations_that_cannot_run_at_once_stay_tied_and_are_still_checked(embedded, tmp_path):
    setup = f"""import fcntl
try:
    fcntl.flock(lock := open("{tmp_path}/room", "w"), fcntl.LOCK_EX | fcntl.LOCK_NB)
except OSError:
    raise MemoryError("out of memory")
"""
    result = embedded.result(**ranked(taking(4, "a"), taking(5, "b"), setup=setup))
    assert by_name(result, "rank") == {"a": 1, "b": 1} and by_name(result, "outputs")["a"]["agree"]
    assert result["ranking"]["warnings"][0].startswith("They could not run at once")


def test_each_implementation_keeps_its_own_variables(embedded):
    slow = "int(__import__('os').environ.get('SLOW', 4))"
    result = embedded.result(**ranked(taking(slow, "a"), {"env": {"SLOW": 5}}, {"name": "same"}))
    assert by_name(result, "ratio") == pytest.approx({"a": 1, "SLOW=5": 1.25, "same": 1})


BATCHES = {
    "name": "net",
    "setup": VIRTUAL_CLOCK + f"if batch * width > 100:\n    {TOO_MUCH}",
    "stmt": "sleep((4 + batch * width) / 1000)",
    "params": {"batch": [1, 16, 64], "width": [1, 2]},
    "items": "batch",
    "latency_limit": "25 ms",
    "budget": 0.02,
}


def test_running_out_of_memory_is_an_answer_in_a_sweep(embedded):
    job = embedded.run(BATCHES)
    assert (job["status"], job["error"]) == ("succeeded", None)
    assert [result["too_large"] for result in job["results"]] == [False] * 5 + [True]
    [found] = job["frontiers"]
    assert [(fit["params"], fit["largest"], fit["too_large"]) for fit in found["fits"]] == [
        ({"width": 1}, 64, None),
        ({"width": 2}, 16, 64),
    ]
    assert [one["is_best"] for one in found["configurations"]] == [True, False, True, False, True]
    chosen = found["configurations"][found["choice"]]
    assert chosen["params"] == {"batch": 16, "width": 1} and found["latency_limit"] == 0.025
    assert (chosen["latency"]["median"], chosen["throughput"]["median"]) == pytest.approx((0.02, 800))
    assert 'errors="0"' in embedded.http.get(f"/api/v1/jobs/{job['id']}/report?format=junit").text


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"params": {"batch": [200, 400], "width": 1}}, "Nothing fitted in memory. net (batch=200"),
        ({"params": {"batch": 200, "width": 1}}, "net (batch=200, width=1): Out of memory"),
        ({"items": None, "latency_limit": None}, "net (batch=200, width=1): Out of memory"),
        ({"against": {}, "thresholds": {"wall": "off"}}, "net (batch=200, width=1): Out of memory"),
    ],
    ids=["nothing fits", "no grid", "no items", "a comparison"],
)
def test_elsewhere_it_still_fails_the_job(embedded, changes, error):
    job = embedded.run(BATCHES | {"params": {"batch": [1, 200], "width": 1}} | changes)
    assert job["status"] == "failed" and job["error"].startswith(error)


def test_the_terminal_has_the_answers_and_a_local_job_can_be_uploaded(embedded, tmp_path):
    entries = taking("n", "[red]linear"), taking(4, "flat"), taking(0.1, "wrong", value="x")
    benchmarks = [ranked(*entries, params={"n": [1, 4]}), BATCHES]
    (tmp_path / "job.json").write_text(json.dumps({"project": "p", "benchmarks": benchmarks}))
    document = json.loads(run_cli("measure", "--cpu", "--json", "job.json", cwd=tmp_path).stdout)
    (tmp_path / "done.json").write_text(json.dumps(document))
    text = run_cli("submit", "--no-details", "done.json", cwd=tmp_path, **embedded.client_settings).stdout
    rows = [re.split(r" {2,}", line.strip()) for line in text.splitlines()]
    assert (
        "By wall, [red]linear is fastest in 1 of 2 combinations and tied for fastest in 1; flat is tied for "
        "fastest in 1. The outputs of wrong differ, so it is not ranked."
    ) in text
    assert ["n=4", "1= flat", "4.00 ms ±2.8%"] in [row[:3] for row in rows], text
    assert ["batch=64, width=2", "too large", "–", "–", "–"] in rows
    assert "The best throughput within 25.0 ms is 800 items/s, with batch=16, width=1" in text
    assert "With width=2, the largest batch that fits is 16, and 64 ran out of memory." in text
    stored = embedded.job(document["id"])
    assert (stored["gate"], stored["frontiers"]) == ("regression", document["frontiers"])

    document["results"][0]["ranking"]["places"][0]["time"]["low"] = 0
    refused = embedded.api("POST", "projects/p/jobs", 422, json={"job": document})
    assert "has a ranked time that is not above zero" in refused["message"]
