"""`%%syncpoint` and live results, in a real Jupyter kernel."""

import re

import pytest

from tests.support.jupyter import Kernel
from tests.support.virtual_clock import VIRTUAL_CLOCK


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("kernel")) as started:
        cell = started.run(f"%load_ext syncpoint.local\nimport itertools, torch\n{VIRTUAL_CLOCK}")
        assert not cell["traceback"]
        yield started


def uncoloured(text):
    return re.sub(r"\x1b\[[\d;]*m", "", text)


def test_a_cell_runs_with_the_notebooks_variables_and_leaves_them_as_after_one_run(kernel):
    kernel.run("x = torch.ones(8)")
    cell = kernel.run("%%syncpoint items=len(x)  # rows\nsleep(0.002)\nx = x * 2\ntotal = x.sum()")
    text = cell["value"]["text/plain"]
    assert text.startswith(f"In[{cell['number']}]\nA call takes 2.00 ms") and "value that x had" in text
    assert cell["value"]["text/html"].startswith("<iframe") and cell["printed"] == ""
    assert kernel.value("round(_.metrics['throughput'].median)") == "4000"
    assert kernel.value("int(total), [name for name in globals() if 'set_up' in name]") == "(16, [])"


def test_a_finding_has_the_line_that_the_editor_shows_in_this_cell_or_another(kernel):
    compile_ = (
        "torch._dynamo.reset()\ndouble = torch.compile(lambda x: x * 2, backend='eager', dynamic=False)"
    )
    defined = kernel.run(
        "import torch._dynamo\nsizes = itertools.cycle((2, 3))\n"
        f"def step():\n    double(torch.ones(next(sizes)))\n{compile_}"
    )
    kernel.run("%%syncpoint\nsleep(0.01)\nstep()")
    assert kernel.value("str(_.findings[0].where)") == f"'In[{defined['number']}]:4'"
    kernel.run(compile_)
    cell = kernel.run("%%syncpoint\n\nsleep(0.01)\n\ndouble(torch.ones(next(sizes)))")
    assert kernel.value("str(_.findings[0].where)") == f"'In[{cell['number']}]:5'"


def test_a_cell_that_prints_does_not_flood_the_notebook(kernel):
    lines = kernel.run("%%syncpoint\nsleep(0.001)\nprint('loss', 1)")["printed"].splitlines()
    assert lines[:-1] == ["loss 1"] * 10 and re.match(r"Not shown: [\d,]+ more lines", lines[-1])
    assert kernel.run("print('a\\n' * 20, end='')")["printed"] == "a\n" * 20


def test_an_exception_shows_the_cells_line_and_none_of_syncpoints_code(kernel):
    cell = kernel.run("%%syncpoint\nsleep(0.01)\ntorch.ones(2) + torch.ones(3)")
    traceback = uncoloured(cell["traceback"])
    assert f"Cell In[{cell['number']}], line 3" in traceback and "size of tensor a (2)" in traceback
    assert "syncpoint/" not in traceback


def test_an_interrupted_cell_leaves_the_kernel_as_it_was(kernel):
    kernel.run("import sys, time\nbefore = torch.get_rng_state(), sys.stdout")
    code = "%%syncpoint\ntorch.rand(1)\nprint('started', flush=True)\ntime.sleep(100)"
    assert "KeyboardInterrupt" in kernel.run(code, interrupt_on="started")["traceback"]
    assert kernel.value("torch.equal(before[0], torch.get_rng_state()) and before[1] is sys.stdout") == "True"
    assert "A call takes" in kernel.value("%%syncpoint\nsleep(0.01)")


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("%%syncpoint --budget 2\npass", "takes keyword arguments with commas"),
        ("%%syncpoint budget=2 items=3\npass", "takes keyword arguments with commas"),
        ("%%syncpoint buget=2\npass", "has no option buget. It has: name, device, budget"),
        ("%%syncpoint\n# nothing", "has no code to time"),
        ("%%syncpoint\na = 1\nb = = 2", "b = = 2"),
    ],
)
def test_a_mistake_is_named(kernel, code, said):
    cell = kernel.run(code)
    assert said in cell["printed"] + uncoloured(cell["traceback"]) and not cell["value"]
