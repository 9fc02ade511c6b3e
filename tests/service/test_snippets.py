import pytest

from tests.support.measuring_python import torch_release
from tests.support.service import kinds, medians
from tests.support.virtual_clock import VIRTUAL_CLOCK

QUICK = {"budget": 0.01}


def printed(job):
    return [line for line in job["output"].splitlines() if not line.startswith("---")]


def test_pasted_code_runs_and_keeps_its_line_numbers(embedded):
    setup = "\ufeff\r\n\tdef f(v):\r\n\t\treturn v.missing\r\n"
    job = embedded.run({"setup": setup, "stmt": "    a = 1\r\n\r\n    f(a)\r\n"})
    traceback = job["results"][0]["traceback"]
    assert job["error"].endswith("(setup, line 3)")
    assert 'File "<stmt>", line 3, in <module>\n    f(a)' in traceback
    assert "syncpoint" not in traceback


def test_a_hard_coded_cuda_runs_on_a_cpu_worker_and_says_so(embedded):
    setup = "net = torch.nn.Linear(4, 4).cuda()\nx = torch.ones(4, device='cuda')"
    result = embedded.result(setup=setup, stmt="net(x)\ntorch.cuda.synchronize()", **QUICK)
    assert result["device_type"] == "cpu" and "no_gpu" in kinds(result["notes"])


def test_a_rebound_tensor_starts_afresh_and_other_names_carry_over(embedded):
    stmt = "global x\nx = x[1:]\ncalls += 1\nassert len(x) == 3\nif calls == 5: print('fifth')"
    job = embedded.run(QUICK | {"setup": "x = torch.ones(4)\ncalls = 0", "stmt": stmt})
    assert (job["error"], job["output"]) == (None, "fifth\n")
    assert job["results"][0]["notes"][0]["message"] == "Each call starts with the set-up's value of x."


def test_a_snippet_is_a_script_with_its_own_source_and_autograd_state(embedded):
    setup = """
from dataclasses import dataclass
import inspect, pickle
@dataclass
class Point:
    x: int
def double(v):
    return 2 * v
if __name__ == "__main__":
    assert pickle.loads(pickle.dumps(Point(1))) == Point(1) and "2 * v" in inspect.getsource(double)
    torch.set_grad_enabled(False)
"""
    assert embedded.result(setup=setup, stmt="assert not torch.is_grad_enabled()", **QUICK)["metrics"]


def test_each_combination_has_a_fresh_process_and_the_same_random_numbers(embedded):
    setup = "assert not hasattr(torch, 'seen')\ntorch.seen = True\nprint(torch.rand(1).item())"
    bench = QUICK | {"setup": setup, "stmt": "pass"}
    job = embedded.run(bench | {"params": {"n": [1, 2]}}, bench | {"seed": 1})
    first, second, reseeded = printed(job)
    assert job["error"] is None and first == second != reseeded


def test_variables_are_set_before_torch_loads_and_secrets_are_not(embedded):
    setup = """
import os
print(os.environ.get("OMP_NUM_THREADS"), "SYNCPOINT" in open("/proc/self/environ").read() + str(os.environ))
"""
    bench = QUICK | {"setup": setup, "stmt": "pass"}
    variables = {"OMP_NUM_THREADS": "7", "MKL_NUM_THREADS": "7", "MKL_DYNAMIC": "false"}
    job = embedded.run(bench | {"env": variables}, bench)
    with_variable, without = printed(job)
    assert with_variable == "7 False" != without and without.endswith(" False")
    assert job["results"][0]["environment"]["threads"] == 7


@pytest.mark.parametrize(
    "flag",
    ["torch.backends.cuda.matmul.allow_tf32 = True", "torch.backends.cuda.matmul.fp32_precision = 'tf32'"],
)
def test_flags_are_recorded_as_the_set_up_left_them(embedded, flag):
    if "fp32_precision" in flag and torch_release() < (2, 9):
        pytest.skip("this torch has no such flag")
    facts = embedded.result(setup=f"{flag}\ntorch.backends.cudnn.benchmark = True", stmt="pass", **QUICK)[
        "environment"
    ]
    assert facts["tf32_matmul"] is facts["cudnn_benchmark"] is True


def test_a_real_sleep_is_never_reported_as_shorter_than_it_is(embedded):
    found = medians(embedded.result(setup="import time", stmt="time.sleep(0.005)", **QUICK))
    assert found.keys() == {"wall", "host", "loop"} and min(found.values()) >= 0.005


def test_a_benchmark_that_patches_time_is_still_timed_by_the_real_clock(embedded):
    setup = "import time\ntime.perf_counter = time.perf_counter_ns = lambda: 0"
    assert min(medians(embedded.result(setup=setup, stmt="time.sleep(0.005)", **QUICK)).values()) >= 0.005


def test_every_figure_of_a_steady_call_is_its_time(embedded):
    result = embedded.result(setup=VIRTUAL_CLOCK, stmt="sleep(0.02)")
    figures = [metric[name] for metric in result["metrics"].values() for name in ("low", "median", "high")]
    assert figures == pytest.approx([0.02] * 9) and result["first_call"] == pytest.approx(0.02)
    assert result["warmup"]["settled"]


def test_a_slow_start_is_left_out_of_the_figures(embedded):
    stmt = "calls += 1\nsleep(0.5 if calls == 1 else 0.03 if calls < 12 else 0.001)"
    result = embedded.result(setup=VIRTUAL_CLOCK + "calls = 0", stmt=stmt, budget=0.2)
    assert result["first_call"] == pytest.approx(0.5)
    assert medians(result) == pytest.approx({"wall": 0.001, "host": 0.001, "loop": 0.001})


def test_a_time_that_keeps_growing_is_reported_as_unstable(embedded):
    stmt = "calls += 1\nsleep(calls / 1000)"
    result = embedded.result(setup=VIRTUAL_CLOCK + "calls = 0", stmt=stmt, **QUICK)
    assert not result["warmup"]["settled"] and "unsettled" in kinds(result["notes"])


def test_rare_slow_calls_count_in_loop_and_do_not_overrun_the_job(embedded):
    stmt = "calls += 1\nsleep(0.05 if calls % 10 == 0 else 1e-5)\nif calls % 10 == 0: print('slow')"
    job = embedded.run({"setup": VIRTUAL_CLOCK + "calls = 0", "stmt": stmt}, timeout=20)
    metrics = job["results"][0]["metrics"]
    assert (metrics["wall"]["median"], metrics["wall"]["p99"]) == pytest.approx((1e-5, 0.05))
    assert metrics["loop"]["median"] == pytest.approx(0.005, rel=0.25)
    assert job["output"].count("slow") * 0.05 < 20


def test_slow_calls_that_outlast_the_budget_still_count_in_loop(embedded):
    stmt = "calls += 1\nsleep(0.5 if calls % 10 == 0 else 1e-5)"
    result = embedded.result(setup=VIRTUAL_CLOCK + "calls = 0", stmt=stmt)
    loop = result["metrics"]["loop"]
    assert loop["low"] < 0.05 < loop["high"] and 0.025 < loop["median"] < 0.1
    assert "loop" in [note["metric"] for note in result["notes"]]


def test_a_metric_that_does_not_fit_the_timeout_is_left_out(embedded):
    """The first call, warm-up and wall take 6 calls, and the shortest loop would need 7 more."""
    [result] = embedded.run({"setup": VIRTUAL_CLOCK, "stmt": "sleep(50)"}, timeout=600)["results"]
    assert medians(result) == pytest.approx({"wall": 50, "host": 50})
    assert "timeout" in result["unmeasured"]["loop"]


def test_a_calls_output_is_gone_before_the_next_unless_it_is_read(embedded):
    setup = """
import weakref
alive = weakref.WeakSet()
class Output:
    def __init__(self):
        assert len(alive) <= 1
        alive.add(self)
"""
    stmt = "with torch.no_grad():\n    y = Output()\n"
    stmt += "if 'kept' not in globals():\n    kept = Output()\nassert kept"
    assert embedded.result(setup=setup, stmt=stmt, **QUICK)["metrics"]


def test_printing_and_argparse_are_ordinary_code(embedded):
    setup = "import argparse; argparse.ArgumentParser().parse_args()"
    assert embedded.result(setup=setup, stmt="print('x' * 85)")["metrics"]


def test_a_function_that_is_never_called_is_not_timed_as_nothing(embedded):
    job = embedded.run(
        {"stmt": "import math\ndef f():\n    return 1"}, {"stmt": "# later"}, {"stmt": "nn.ReLU()"}
    )
    uncalled, empty, unimported = (result["error"] for result in job["results"])
    assert "defines f but never calls it" in uncalled and "only comments" in empty
    assert "import the rest in the set-up" in unimported
    assert job["error"].endswith(". And 2 more failed.")
