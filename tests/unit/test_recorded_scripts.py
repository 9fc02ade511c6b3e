"""Scripts' reports, from what a real GPU recorded."""

import pytest

from syncpoint.report.units import how_often
from tests.support import recordings


def result(name):
    return recordings.result(f"script: {name}")


@pytest.mark.parametrize(
    ("fault", "kind", "line"),
    [("item", "stall", 18), ("float32", "no_tensor_cores", 21), ("leak", "memory_growth", 23)],
)
def test_a_fault_in_an_imported_module_comes_first_and_is_worded_by_the_step(fault, kind, line):
    first = result(fault).findings[0]
    assert (first.kind, first.file, first.line) == (kind, "net.py", line)
    assert " step" in first.message and " call" not in first.message + result(fault).diagnosis.summary


def test_the_phases_kernels_add_up_to_busy():
    found = result("float32")
    assert sum(one.gpu for one in found.script.phases) == pytest.approx(
        found.metrics["busy"].median, rel=0.01
    )


@pytest.mark.parametrize(("name", "accumulates"), [("with_trainer.py", True), ("with_lightning.py", False)])
def test_advice_of_a_cuda_graph_warns_of_accumulated_gradients(name, accumulates):
    first = result(name).findings[0]
    assert (first.kind, "set_to_none=False" in first.risk) == ("launch_bound", accumulates)


def test_launching_is_named_even_if_scattered_python_leaves_the_gpu_idle_for_longer(monkeypatch):
    # Counts more of the gaps between launches as Python's own work, as on a host with a slower interpreter.
    monkeypatch.setattr("syncpoint.diagnose.host_time._LONGEST_LAUNCH_NANOSECONDS", 100_000)
    # As if that Python were spread over many lines, none of which has much of it.
    monkeypatch.setattr("syncpoint.diagnose.findings.host_work._LARGE_SHARE", 1)
    found, _ = recordings.build(recordings.load("script: with_lightning.py"))
    assert (found.diagnosis.limited_by, found.findings[0].kind) == ("host", "launch_bound")
    assert found.findings[0].saving < result("with_lightning.py").findings[0].saving


@pytest.mark.parametrize(
    ("rate", "profiled", "said"),
    [
        (1 / 3, 3, "once in the 3 steps profiled"),
        (0.1, 200, "in about one step in 10"),
        (1, 3, "once a step"),
    ],
)
def test_a_stall_that_was_seen_once_gets_no_rate(rate, profiled, said):
    assert how_often(rate, "step", profiled) == said
