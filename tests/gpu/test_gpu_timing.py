import json
import subprocess
import sys

import pynvml
import pytest

from syncpoint.runner.gpu import visible_gpus
from tests.support.service import kinds, medians, run_cli

pytestmark = pytest.mark.gpu

SMALL = {"setup": "x = torch.randn(1024, device='cuda')", "stmt": "x + x", "budget": 0.3}
RATES = {"flops", "flop_rate", "bandwidth", "efficiency"}
LARGE = {"setup": "x = torch.randn(4096, 4096, device=device)", "stmt": "x @ x", "budget": 0.5}


def test_a_small_kernel_has_every_metric_and_its_environment(gpu):
    result = gpu.result(**SMALL | {"stmt": "y = x + x"})
    found = medians(result)
    assert set(found) == {*("wall", "loop", "host", "gpu", "busy", "launches", "stalls", "memory"), *RATES}
    assert (found["launches"], found["stalls"], found["memory"]) == (1, 0, 2 * 4096)
    assert found["gpu"] == pytest.approx(found["busy"], abs=0.5e-6)
    assert found["busy"] < found["host"] < found["wall"]
    assert result["held"] and result["notes"] == result["findings"] == []
    environment = result["environment"]
    assert environment["gpu_uuid"] == visible_gpus()[0].uuid
    assert all(environment[name] for name in ("gpu", "driver", "cuda", "cudnn", "torch", "cpu"))
    assert environment["clocks"]["sm_mhz_high"] > 0
    assert (environment["tf32_matmul"], environment["tf32_cudnn"]) == (False, True)


def test_a_long_kernel_outlasts_its_call_and_runs_on_the_pinned_gpu(gpu):
    pinned = "assert torch.cuda.device_count() == 1\n"
    pinned += f"assert str(torch.cuda.get_device_properties(0).uuid) in {visible_gpus()[0].uuid!r}\n"
    found = medians(gpu.result(**LARGE | {"setup": pinned + LARGE["setup"]}))
    assert found["host"] < found["wall"] / 5
    assert found["gpu"] == pytest.approx(found["busy"], rel=0.03)


def test_a_spin_kernel_in_the_benchmark_is_not_taken_for_ours(gpu):
    short, long = gpu.run({"stmt": "torch.cuda._sleep(n)", "params": {"n": [10**5, 10**6]}, "budget": 0.3})[
        "results"
    ]
    assert medians(short)["launches"] == 1
    for name in ("gpu", "busy"):
        assert medians(long)[name] / medians(short)[name] == pytest.approx(10, rel=0.03)


def test_a_stall_is_counted_and_the_broken_hold_is_said(gpu):
    result = gpu.result(**SMALL | {"stmt": "x.sum().item()"})
    assert (medians(result)["stalls"], result["held"], kinds(result["notes"])) == (1, False, ["unheld"])


def test_a_pageable_upload_is_a_stall_only_when_it_waits(gpu):
    upload = {"setup": "batch = torch.zeros(n)", "stmt": "batch.to(device, non_blocking=True)", "budget": 0.2}
    results = gpu.run(upload | {"params": {"n": [1 << 19, 1 << 22]}})["results"]
    assert [medians(result)["stalls"] for result in results] == [
        int(not result["held"]) for result in results
    ]
    assert not results[1]["held"]


def test_a_wait_that_no_trace_shows_is_not_passed_as_clean(gpu):
    polling = SMALL | {"stmt": "x + x\nwhile not torch.cuda.current_stream().query(): pass"}
    diagnosed, only_timed = gpu.run(polling, polling | {"diagnose": False})["results"]
    assert medians(diagnosed)["stalls"] == 1
    assert "polling" in only_timed["unmeasured"]["stalls"]


def test_launch_blocking_makes_every_launch_a_stall(gpu):
    result = gpu.result(**LARGE, env={"CUDA_LAUNCH_BLOCKING": "1"})
    found = medians(result)
    assert found["host"] > 0.9 * found["busy"]
    assert found["stalls"] == found["launches"]
    assert "CUDA_LAUNCH_BLOCKING" in result["notes"][0]["message"]


def test_work_on_a_stream_that_is_never_joined_counts_in_wall_and_busy(gpu):
    stmt = "x[0] + 1\nwith torch.cuda.stream(side):\n    x @ x"
    result = gpu.result(**LARGE | {"setup": LARGE["setup"] + "\nside = torch.cuda.Stream()", "stmt": stmt})
    found = medians(result)
    assert found["wall"] > 0.9 * found["busy"] > 2 * found["host"]
    assert "another stream" in result["unmeasured"]["gpu"]


def test_code_that_never_reaches_the_gpu_has_no_gpu_time(gpu):
    result = gpu.result(setup="x = torch.randn(64)", stmt="x + x", budget=0.3)
    assert medians(result)["launches"] == 0
    assert set(result["unmeasured"]) == {"gpu", "busy"}


def test_a_cold_cache_is_slower_and_its_buffer_is_not_counted(gpu):
    fits_in_l2 = {"setup": "x = torch.randn(1 << 20, device=device)", "stmt": "x + x", "budget": 0.3}
    warm, cold = map(medians, gpu.run(fits_in_l2, fits_in_l2 | {"l2": "cold"})["results"])
    assert cold["gpu"] > 1.2 * warm["gpu"]
    assert cold["busy"] > 1.2 * warm["busy"]
    assert (cold["launches"], cold["memory"]) == (1, warm["memory"])


def test_a_replayed_graph_is_traced(gpu):
    setup = (
        SMALL["setup"]
        + "\ng = torch.cuda.CUDAGraph()\nwith torch.cuda.graph(g):\n    y = (x + x).sin().cos()"
    )
    result = gpu.result(**SMALL | {"setup": setup, "stmt": "g.replay()"})
    assert (medians(result)["launches"], medians(result)["stalls"]) == (3, 0)
    assert kinds(result["notes"]) == ["graph_memory", "unobserved"]


def test_a_slow_call_reads_the_same_on_every_clock(gpu):
    found = medians(gpu.result(stmt="torch.cuda._sleep(5 * 10**8)", budget=1))
    for name in ("wall", "loop", "gpu"):
        assert found[name] == pytest.approx(found["busy"], rel=0.02)


def test_another_process_on_the_gpu_is_flagged(gpu):
    code = "import torch; torch.ones(1, device='cuda'); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        result = gpu.result(**SMALL)
        other.communicate(b"\n")
    assert kinds(result["findings"]) == ["shared_gpu"]


def test_device_faults_fail_only_their_own_combination(gpu):
    wild_pointer = (
        "storage = torch._C._construct_storage_from_data_pointer(4096, torch.device('cuda:0'), 4096)\n"
        "wild = torch.empty(0, device=device).set_(storage)"
    )
    job = gpu.run(
        SMALL | {"setup": "x = torch.empty(n, device=device)", "params": {"n": [2**40, 8]}},
        {"setup": wild_pointer, "stmt": "wild + 1"},
        {"setup": "x = torch.ones(4, device=device); i = torch.tensor([9], device=device)", "stmt": "x[i]"},
        SMALL,
    )
    errors = [result["error"] for result in job["results"]]
    assert job["status"] == "failed"
    assert errors[0].startswith("Out of memory") and errors[1] is None
    assert "illegal memory access" in errors[2]
    assert "device-side assert" in errors[3]
    assert errors[4] is None and job["results"][4]["findings"] == []


def test_a_kernel_that_never_ends_times_out_and_frees_the_gpu(gpu):
    job = gpu.run({"stmt": "torch.cuda._sleep(2 * 10**10)"}, timeout=1)
    assert "Timed out" in job["error"]
    handle = pynvml.nvmlDeviceGetHandleByUUID(visible_gpus()[0].uuid)
    assert pynvml.nvmlDeviceGetComputeRunningProcesses(handle) == []


def test_measure_waits_for_the_worker_that_has_the_gpu(gpu):
    running = gpu.submit(SMALL | {"setup": SMALL["setup"] + "\nprint('started')\nimport time; time.sleep(4)"})
    gpu.wait_for_output(running, "started")
    job = json.dumps({"project": "tests", "benchmarks": [SMALL | {"name": "add"}]})
    measured = run_cli("measure", "-", "--json", stdin=job)
    assert "Waiting for another job on this GPU" in measured.stderr
    assert json.loads(measured.stdout)["results"][0]["findings"] == []
    assert gpu.wait(running)["results"][0]["findings"] == []
