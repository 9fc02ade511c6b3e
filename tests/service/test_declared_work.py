"""Work that a benchmark declares becomes rates, in results, comparisons, histories and the terminal."""

import json

import pytest

from syncpoint.contract.metrics import FIRST_METRICS
from tests.support.repository import SLEEPER, Repository
from tests.support.service import medians, run_cli
from tests.support.virtual_clock import VIRTUAL_CLOCK

STEP = {
    "name": "step",
    "setup": VIRTUAL_CLOCK + "dtype = getattr(torch, dtype)\nx = torch.zeros(n, 3, dtype=dtype)",
    "stmt": "sleep(0.002)",
    "params": {"n": 10, "dtype": "float16"},
    "budget": 0.05,
    "flops": "n * dtype.itemsize",
    "bytes": "x.nbytes",
    "items": "len(x)",
}


def test_declared_work_gives_rates_with_a_history(embedded):
    [result] = embedded.run(STEP, project="rates")["results"]
    found = medians(result)
    assert (found["flops"], found["throughput"]) == (20, pytest.approx(5000, rel=0.01))
    assert (
        result["unmeasured"]["flop_rate"] == result["unmeasured"]["bandwidth"] == result["unmeasured"]["busy"]
    )
    [point] = embedded.items("rates", "history", metric="throughput")
    assert (point["unit"], point["value"]) == ("items/s", found["throughput"])
    assert (
        "items per second of loop" in embedded.http.get(f"/series/{result['series']}?metric=throughput").text
    )


def test_an_expression_that_fails_costs_only_its_own_rate(embedded):
    result = embedded.result(
        **STEP | {"flops": "2 if dtype == 'float16' else 4", "bytes": "str(n) * 2", "items": "x.rows"}
    )
    assert medians(result).keys() == {"wall", "host", "loop"}
    reasons = result["unmeasured"]
    assert "changes the parameter dtype" in reasons["flop_rate"] and "gives a str" in reasons["bandwidth"]
    assert reasons["throughput"].startswith("items = x.rows failed (AttributeError")


def test_a_baseline_counts_the_work_of_its_own_parameters(embedded):
    result = embedded.result(**STEP, against={"params": {"n": 5}})
    changes = result["comparison"]["metrics"]
    assert result["comparison"]["verdict"] == "same" and changes["flops"]["ratio"] == 2
    assert changes["throughput"]["ratio"] == pytest.approx(2, rel=0.01)


def test_a_suites_expression_sees_real_parameters_and_the_calls_variables(embedded, tmp_path):
    code = """
        import torch
        from syncpoint.suite import benchmark
        from work.clock import sleep

        PASSES = 3

        @benchmark(params={"dtype": [torch.float16]}, flops="PASSES * dtype.itemsize", items="x.numel()")
        def step(dtype):
            x = torch.zeros(8, dtype=dtype)
            return lambda: sleep(x.numel() / 1000)
        """
    status, job = Repository(tmp_path, SLEEPER | {"benchmarks/bench_work.py": code}).job(embedded)
    found = medians(job["results"][0])
    assert (status, found["flops"], found["throughput"]) == (0, 6, pytest.approx(1000, rel=0.01))


def test_only_the_first_releases_client_is_spared_the_later_metrics(embedded, tmp_path):
    (tmp_path / "job.json").write_text(json.dumps({"project": "rates", "benchmarks": [STEP]}))
    done = run_cli("submit", "--json", "job.json", cwd=tmp_path, **embedded.client_settings)
    job = json.loads(done.stdout)
    assert "throughput" in job["results"][0]["metrics"]
    [result] = embedded.api("GET", f"jobs/{job['id']}", params={"samples": False, "diagnosis": True})[
        "results"
    ]
    assert "wall" in result["metrics"] and result["metrics"].keys() <= set(FIRST_METRICS)
    assert "flop_rate" in job["results"][0]["unmeasured"] and result["unmeasured"].keys() <= set(
        FIRST_METRICS
    )
