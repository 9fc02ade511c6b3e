"""The GPU's timers and passes, on a stand-in for CUDA. tests/gpu has the same on a real card."""

import textwrap

import pytest
from pytest import approx

from tests.support import simulated_gpu

NET = """\
import gpu, torch
class Work(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        gpu.launch("forward", 0.004)
        return x.clone()
    @staticmethod
    def backward(context, gradient):
        gpu.launch("backward", 0.008)
        return gradient
class Net(torch.nn.Module):
    def forward(self, x):
        return Work.apply(x).sum()
class Descent(torch.optim.Optimizer):
    def __init__(self):
        self.__setstate__({"defaults": {}, "state": {}, "param_groups": []})
    def step(self):
        gpu.launch("update", 0.002)
def log(loss):
    gpu.read_back()
"""
TRAINING = """\
import gpu, net, time, torch
def main():
    model, optimizer = net.Net(), net.Descent()
    for batch in torch.utils.data.DataLoader(range({steps})):
        gpu.upload(0.001)
        loss = model(torch.ones(1, requires_grad=True))
        loss.backward()
        optimizer.step()
        {last}
main()
"""


@pytest.fixture
def measure(tmp_path):
    def run(code, **script):
        (tmp_path / "net.py").write_text(NET)
        (tmp_path / "train.py").write_text(textwrap.dedent(code))
        result, timeline, output = simulated_gpu.measure(tmp_path, script={"file": "train.py"} | script)
        assert not result.error, result.traceback or output
        return result, timeline

    return run


def test_a_snippet_has_its_kernels_and_its_stall_by_line(tmp_path):
    stmt = "gpu.launch('work', 0.002)\ngpu.read_back()"
    result, _, _ = simulated_gpu.measure(tmp_path, setup="import gpu", stmt=stmt, budget=0.3)
    assert [result.metrics[name].median for name in ("busy", "launches", "stalls")] == approx([0.002, 1, 1])
    assert [(round(line.gpu, 6), bool(line.wait)) for line in result.diagnosis.lines] == [
        (0.002, False),
        (0, True),
    ]


def test_a_step_has_all_that_a_call_has_by_the_lines_of_its_own_files(measure):
    result, timeline = measure(TRAINING.format(steps=10**6, last="net.log(loss)"), steps=20)
    assert [result.metrics[name].median for name in ("busy", "launches", "stalls")] == approx([0.015, 4, 1])
    assert {"wall", "host", "gpu", "memory", "loop", "input_wait"} < result.metrics.keys()
    kernels = {(line.file, line.line): round(line.gpu, 6) for line in result.diagnosis.lines if line.gpu}
    assert kernels == {
        ("train.py", 5): 0.001,
        ("net.py", 5): 0.004,
        ("net.py", 9): 0.008,
        ("net.py", 18): 0.002,
    }
    [stall] = [finding for finding in result.findings if finding.kind == "stall"]
    assert (stall.file, stall.line) == ("net.py", 20)
    # It follows the optimizer, and still waits for the whole step.
    assert (stall.waited_for[0].file, stall.waited_for[0].line) == ("net.py", 9)
    assert not [frame for frame in stall.stack if "syncpoint" in frame.file]
    assert [(module.name, round(module.forward.gpu, 6)) for module in result.diagnosis.modules] == [
        ("model", 0.004)
    ]
    phases = {phase.name: round(phase.gpu, 6) for phase in result.script.phases}
    assert phases == approx(
        {"data": 0, "upload": 0.001, "forward": 0.004, "backward": 0.008, "optimizer": 0.002, "other": 0}
    )
    assert timeline


def test_loop_is_the_gpus_pace_when_the_host_runs_ahead(measure):
    result, _ = measure(TRAINING.format(steps=10**6, last="pass"), steps=20)
    assert min(result.script.step_times) >= 0.0149
    assert (result.metrics["stalls"].median, result.diagnosis.limited_by) == (0, "gpu")


def test_an_evaluation_is_kept_out_of_the_steps_that_are_timed_and_diagnosed(measure):
    evaluation = "if batch % 3 == 0: [net.log(model(loss)) for _ in range(5)]"
    result, _ = measure(TRAINING.format(steps=10**6, last=evaluation), steps=30)
    launches, stalls = result.metrics["launches"], result.metrics["stalls"]
    assert (launches.low, launches.high, stalls.high) == (4, 4, 0)
    assert "stall" not in result.kinds


def test_a_script_that_ends_early_says_why_it_has_no_kernels(measure):
    result, _ = measure(TRAINING.format(steps=10, last="pass"))
    assert result.metrics["loop"].median >= 0.0149
    assert "ended before" in result.unmeasured["busy"]
    assert "ended before" in result.undiagnosed


def test_the_scripts_own_profiler_takes_precedence_over_the_trace(measure):
    code = """
        import gpu, net, torch
        optimizer, session = net.Descent(), None
        while True:
            optimizer.step()
            if torch.autograd._profiler_enabled() and not session:
                session = torch.autograd.profiler.profile().__enter__()
    """
    result, _ = measure(code, steps=20)
    assert "the script's own torch.profiler" in result.unmeasured["busy"]
    assert result.metrics["wall"].median >= 0.002


@pytest.mark.parametrize(("between", "lines"), [("pass", [6]), ("torch.cuda.synchronize()", [])])
def test_a_script_with_no_loop_has_its_unsynchronized_timers_pointed_out(measure, between, lines):
    code = f"""
        import gpu, time, torch
        start = time.time()
        gpu.launch("work", 0.4)
        {between}
        print(time.time() - start)
        gpu.read_back()
    """
    result, _ = measure(code)
    assert [(finding.kind, finding.line) for finding in result.findings] == [
        ("unsynced_timer", n) for n in lines
    ]
    launching = next(line for line in result.script.lines if line.line == 4)
    assert launching.until_done >= 0.4 > launching.host
