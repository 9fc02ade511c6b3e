"""What differs between versions of torch and Python. `make test-measuring` runs these under any other."""

import json

import pytest

from tests.support import simulated_gpu
from tests.support.service import run_cli

QUICK = {"budget": 0.05}
BLIND_TO_THE_QUEUE = """\
import gpu
from syncpoint.measure import torch_versions
torch_versions.FULL_QUEUE_UNSEEN = "this torch is old"
"""
COUNTING = """\
graphs = []
def counting(graph, inputs):
    graphs.append(graph)
    return graph
"""


@pytest.mark.parametrize(
    ("setup", "matmul", "convolution"),
    [
        ("", False, True),
        ("torch.set_float32_matmul_precision('high')\ntorch.backends.cudnn.allow_tf32 = False", True, False),
    ],
)
def test_tf32_is_recorded_and_taken_as_the_operators_precision(embedded, setup, matmul, convolution):
    check = (
        "from syncpoint.measure.outputs.rounding import _uses_tf32\n"
        f"assert (_uses_tf32('aten::mm'), _uses_tf32('aten::cudnn_convolution')) == {matmul, convolution}"
    )
    facts = embedded.result(setup=f"{setup}\n{check}", stmt="pass", **QUICK)["environment"]
    assert (facts["tf32_matmul"], facts["tf32_cudnn"]) == (matmul, convolution)


def test_recompiling_until_the_limit_is_found_with_its_function_and_its_guard(embedded):
    setup = (
        "x, calls = torch.ones(4), 0\n"
        "@torch.compile(backend='eager')\ndef scale(t, word):\n    return t * len(word)"
    )
    result = embedded.result(setup=setup, stmt="calls += 1\nscale(x, str(calls))", **QUICK)
    [finding] = [one for one in result["findings"] if one["kind"] == "recompile"]
    assert (finding["line"], finding["count"]) == (2, 7)
    assert all(words in finding["message"] for words in ("scale()", "word", "gave up"))
    assert "unobserved" not in [note["kind"] for note in result["notes"]]


def test_what_a_hook_calls_is_hidden_from_the_compiler_and_what_a_wrapper_calls_is_not(embedded):
    setup = f"""{COUNTING}
from syncpoint.measure.compiler_guard import hide_from_compiler, hide_wrapper_from_compiler
class Hook:
    def run(self, t):
        return (lambda t: t.sin())(t.sin()) + helper(t)
def helper(t):
    return t.tan()
def wrapper(t):
    return wrapped(t.sin())
def wrapped(t):
    return t.cos()
hide_from_compiler(Hook)
hide_wrapper_from_compiler(wrapper)
torch.compile(Hook().run, backend=counting)(torch.ones(2))
torch.compile(wrapper, backend=counting)(torch.ones(2))
compiled = [node.target for one in graphs for node in one.graph.nodes if node.op == "call_method"]
assert compiled == ["cos"], compiled
"""
    assert embedded.result(setup=setup, stmt="pass", **QUICK)["error"] is None


def test_the_reason_for_skipping_cuda_graphs_is_heard_and_still_printed(embedded):
    setup = """\
from syncpoint.measure.profile.recompiles import SkippedGraphLog, detach_all
log = SkippedGraphLog()
from torch._inductor.cudagraph_utils import log_cudagraph_skip_and_bump_counter as skip
skip("skipping cudagraphs due to one thing")
detach_all()
skip("skipping cudagraphs due to another")
assert log.messages == ["skipping cudagraphs due to one thing"], log.messages
"""
    job = embedded.run({"setup": setup, "stmt": "pass", **QUICK})
    assert job["status"] == "succeeded" and "due to one thing" in job["output"], job["error"]


def test_a_diagnosis_of_compiled_code_has_its_own_graph_break_and_compiles_nothing_more(tmp_path):
    setup = f"""{COUNTING}{BLIND_TO_THE_QUEUE}
launch = torch.compiler.disable(gpu.launch)
class Model:
    def block(self, t):
        t = t.sin()
        launch("work", 0.001)
        return t.cos()
    def step(self):
        gpu.read_back()
model, x = Model(), torch.ones(4)
block = torch.compile(model.block, backend=counting)
"""
    stmt = "block(x)\nmodel.step()\nassert len(graphs) == 2"
    result, _, _ = simulated_gpu.measure(tmp_path, setup=setup, stmt=stmt, budget=0.1)
    found = {one.kind: one for one in result.findings}
    assert not result.undiagnosed and "recompile" not in found
    assert [frame.code for frame in found["graph_break"].stack] == ['launch("work", 0.001)']
    assert "Model.step" in [frame.function for frame in found["stall"].stack]
    assert not any("queue" in note.message for note in result.notes)


def test_a_profiler_that_cannot_see_a_full_queue_is_mentioned_if_the_call_could_fill_it(tmp_path):
    stmt = "for _ in range(1000): gpu.launch('work', 1e-6)"
    result, _, _ = simulated_gpu.measure(tmp_path, setup=BLIND_TO_THE_QUEUE, stmt=stmt, budget=0.05)
    assert any("leaves that out, since this torch is old" in note.message for note in result.notes)


def test_a_torch_that_is_too_old_is_refused_before_any_of_it_is_used(tmp_path):
    (tmp_path / "torch.py").write_text("__version__ = '2.5.1+cu124'")
    job = {
        "project": "p",
        "benchmarks": [{"name": "b", "stmt": "pass", "env": {"PYTHONPATH": str(tmp_path)}}],
    }
    ran = run_cli("measure", "--cpu", "--json", "-", stdin=json.dumps(job))
    error = json.loads(ran.stdout)["error"]
    assert ran.returncode and "needs torch 2.6 or later, and this is 2.5.1+cu124" in error
    assert "pip install --upgrade torch" in error
