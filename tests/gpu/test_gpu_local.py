"""`syncpoint.local` on a GPU. Each test has a process of its own, since this one must not open the GPU."""

import textwrap

import pytest

from syncpoint.runner.gpu import visible_gpus
from tests.support.live import run_python

pytestmark = pytest.mark.gpu

START = """\
import torch
from syncpoint.local import compare, measure
from tests.support.live import process_settings
"""


@pytest.fixture
def run(tmp_path):
    """Runs the code as mine.py, and returns its last printed line."""

    def run_(code):
        (tmp_path / "mine.py").write_text(START + textwrap.dedent(code))
        return run_python("mine.py", cwd=tmp_path).splitlines()[-1]

    return run_


STALLING = """
    x = torch.randn(2048, 2048, device=DEVICE)
    def step():
        total = (x @ x).sum()
        return x * total.item()
    result = measure(step)
    [stall] = [one for one in result.findings if one.kind == "stall"]
    assert (stall.file, stall.line) == ("mine.py", step.__code__.co_firstlineno + 2), stall
    assert result.metrics["busy"].median > 0 and "efficiency" in result.metrics, result
    assert not {"shared_gpu", "device"} & result.kinds, result
    assert result.diagnosis.memory.peak >= 2 * x.nbytes and "timeline-chart" in result._repr_html_()
    assert "traced this process" in measure(step, diagnose=False).notes[-1].message
    print(result.environment["gpu_uuid"] == f"GPU-{torch.cuda.get_device_properties(x.device).uuid}",
          torch.cuda.current_device())
"""


def test_a_stall_is_found_at_its_line_with_the_roofline_and_memory(run):
    assert run(STALLING.replace("DEVICE", "'cuda'")) == "True 0"


def test_the_gpu_is_the_one_that_holds_the_tensors(run):
    if len(visible_gpus()) < 2:
        pytest.skip("needs two GPUs")
    assert run(STALLING.replace("DEVICE", "'cuda:1'")) == "True 0"


def test_cpu_work_starts_no_cuda_and_gpu_work_is_seen_without_a_tensor_to_show_for_it(run):
    code = """
    torch.manual_seed(5)
    x = torch.randn(64, 64)
    wide = torch.randn(512, 512)
    found = [compare(lambda: wide * 2, lambda: wide * 3).new.device_type, torch.cuda.is_initialized()]
    found += [measure(lambda: torch.rand(9, device="cuda").sum().item(), diagnose=False).device_type]
    drawn = torch.rand(9, device="cuda")
    torch.manual_seed(5)
    found += [torch.equal(drawn, torch.rand(9, device="cuda")), measure(lambda: x @ x).device_type]
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        drawn.neg_()
    print(*found, measure(graph.replay).metrics["launches"].median)
    """
    assert run(code) == "cpu False cuda True cpu 1"


@pytest.mark.parametrize("has_history", [False, True])
def test_the_process_is_left_as_it_was_after_an_interrupt_in_any_phase(run, has_history):
    code = f"""
    import contextlib, sys
    x = torch.randn(1024, 1024, device="cuda")
    if {has_history}:
        torch.cuda.memory._record_memory_history()
    def settings():
        return process_settings(), torch.cuda.get_rng_state().tolist(), torch.cuda.current_stream()
    before, stopped = settings(), 0
    for stops in (lambda: True, torch._C._autograd._profiler_enabled, sys.getprofile, lambda: False):
        def call():
            if stops():
                raise KeyboardInterrupt
            return x @ torch.rand_like(x)
        try:
            measure(call, budget=0.5)
        except KeyboardInterrupt:
            stopped += 1
        assert settings() == before and torch._C._cuda_isHistoryEnabled() == {has_history}
    print(stopped)
    """
    assert run(code) == "3"


@pytest.mark.parametrize("l2", ["warm", "cold"])
def test_more_gpu_work_is_slower_and_neither_sides_memory_counts_against_the_other(run, l2):
    code = f"""
    x = torch.randn(2048, 2048, device="cuda")
    same = compare(lambda: x @ x, lambda: x @ x, l2="{l2}")
    more = compare(lambda: (x @ x, x @ x)[0], lambda: x @ x, l2="{l2}")
    assert same.verdict in ("same", "unsure"), same
    print(same.metrics["memory"].verdict, more.metrics["busy"].verdict, more.outputs.agree)
    """
    assert run(code) == "same slower True"


def test_a_cpu_baseline_is_judged_by_wall_alone(run):
    code = """
    x = torch.randn(1024, 1024)
    on_gpu = x.cuda()
    print(compare(lambda: on_gpu @ on_gpu, lambda: x @ x).verdict)
    """
    assert run(code) == "faster"
