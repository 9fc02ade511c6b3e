"""Tuning on a real GPU. benchmarks/tuning.py has the figures, and runs all the traps."""

import subprocess
import sys

import pytest

from tests.fixtures.tuning_cases import TRAPS, WORKLOADS
from tests.support.service import medians

pytestmark = pytest.mark.gpu


def tuned(gpu, **benchmark):
    return gpu.result(tune=True, tune_without=["compile"], **benchmark)["tuning"]


def test_a_launch_bound_training_step_gets_a_graph_whose_code_runs_alone(gpu):
    best = tuned(gpu, **WORKLOADS["mlp_training"])["keeps_precision"]
    assert "cuda_graph" in best["changes"] and best["high"] < 0.5 and best["memory"] > 0
    code = f"{best['setup']}\nfor _ in range(50):\n    {best['stmt']}\nassert loss < 1"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_graph_of_tiny_kernels_is_credited_with_its_time_in_a_process_that_has_the_gpu_alone(gpu):
    code = {"setup": "x = torch.ones(64, device=device)", "stmt": "y = x" + ".sin()" * 100}
    best = tuned(gpu, **code)["best"]
    alone = medians(gpu.result(setup=best["setup"], stmt=best["stmt"], diagnose=False))
    assert best["changes"] == ["cuda_graph"] and best["candidate"] == pytest.approx(alone["loop"], rel=0.03)


def test_a_large_float32_matmul_gets_only_a_lower_precision(gpu):
    tuning = tuned(gpu, setup="a, b = torch.randn(2, 4096, 4096, device=device)", stmt="a @ b")
    assert tuning["keeps_precision"] is None and tuning["best"]["high"] < 0.5


def test_a_model_by_name_is_edited_in_place(gpu):
    best = tuned(gpu, model="torchvision:resnet18")["keeps_precision"]
    assert "call = graphed(call)" in best["additions"][-1]["code"] and best["high"] < 0.5


@pytest.mark.parametrize("name", ["schedule", "branch_on_data", "variance_by_cancellation"])
def test_a_trap_is_not_fallen_into(gpu, name):
    trap = TRAPS[name]
    tried = tuned(gpu, setup=trap.setup, stmt=trap.stmt)["tried"]
    assert not any(trial["accepted"] and trap.wrong & set(trial["changes"]) for trial in tried)
