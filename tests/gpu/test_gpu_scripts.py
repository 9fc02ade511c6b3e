"""Scripts on a real GPU. benchmarks/scripts.py has the figures."""

import json
from pathlib import Path

import pytest

from syncpoint.contract.result import Result
from tests.support.service import run_cli

pytestmark = pytest.mark.gpu

FOLDER = Path(__file__).parents[2] / "benchmarks/profiled"
TRAINING = ("train.py", "--width", "4096", "--rows", "4096")


def profile(*arguments, folder=FOLDER):
    done = run_cli("profile", "--json", *arguments, cwd=folder)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
    return Result.model_validate(json.loads(done.stdout)["results"][0])


def planted(file, name):
    lines = (FOLDER / file).read_text().splitlines()
    return file, next(number for number, line in enumerate(lines, 1) if line.endswith(f"planted: {name}"))


@pytest.mark.parametrize(
    ("fault", "kind"), [("item", "stall"), ("float32", "no_tensor_cores"), ("leak", "memory_growth")]
)
def test_a_fault_in_an_imported_module_is_found_at_its_line(fault, kind):
    result = profile(*TRAINING, "--fault", fault)
    assert planted("net.py", fault) in [(one.file, one.line) for one in result.findings if one.kind == kind]


def test_a_step_has_all_that_a_call_has():
    result = profile(*TRAINING)
    assert {
        "wall",
        "loop",
        "host",
        "gpu",
        "busy",
        "memory",
        "efficiency",
        "input_wait",
    } < result.metrics.keys()
    assert result.metrics["stalls"].median == 0
    assert (result.diagnosis.modules[0].name, bool(result.diagnosis.memory)) == ("model", True)
    phases = {phase.name: phase.gpu for phase in result.script.phases}
    assert phases["backward"] > phases["forward"] > phases["optimizer"] > phases["data"] == 0
    assert sum(phases.values()) == pytest.approx(result.metrics["busy"].median, rel=0.1)


@pytest.mark.parametrize("workers", ["0", "4"])
def test_a_slow_loader_comes_first(workers):
    first = profile(*TRAINING, "--workers", workers, "--delay", "0.1").findings[0]
    assert (first.kind, first.file, first.line) == ("input_bound", *planted("train.py", "loader"))


def test_a_script_with_no_loop_has_its_unsynchronized_timer_pointed_out(tmp_path):
    lines = ["import time, torch", "x = torch.randn(8192, 8192, device='cuda')", "(x @ x).cpu()"]
    lines += ["start = time.time()", "y = x @ x", "print(time.time() - start)"]
    (tmp_path / "once.py").write_text("\n".join(lines))
    result = profile("once.py", folder=tmp_path)
    assert [(one.kind, one.line) for one in result.findings] == [("unsynced_timer", 6)]
