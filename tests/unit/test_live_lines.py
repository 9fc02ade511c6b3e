"""Which lines count as the user's when the call is a live callable."""

import functools
import importlib
import json
import sys

import torch

from syncpoint.measure.profile.attribution import FrameTable
from syncpoint.measure.profile.lines import LineTracer
from syncpoint.measure.workloads import live
from tests.support.live import run_python


def lines_run(workload):
    tracer, table = LineTracer(workload.is_users, 1_000), FrameTable(workload)
    with tracer.installed():
        workload.call()
    frames = [table.convert(raw) for _, raw in tracer.events if raw]
    assert all(frame.is_users for frame in frames)
    return {str(frame.statement): frame.code for frame in frames}


def test_the_users_imported_modules_have_lines_and_libraries_have_none(tmp_path, monkeypatch):
    (tmp_path / "nets").mkdir()
    (tmp_path / "nets/own_block.py").write_text(
        "import json, torch\nlayer = torch.nn.Linear(2, 2)\ndef run():\n    json.dumps({1: 2}, indent=1)\n"
        "    return layer(torch.ones(2))\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "nets")
    module = importlib.import_module("own_block")
    del sys.modules["own_block"]
    workload = live.build(module.run, (__file__, 1))
    assert list(lines_run(workload)) == [f"nets/own_block.py:{line}" for line in (3, 4, 5)]
    assert workload.variables == {"layer": module.layer}
    assert workload.users_line(json.__file__, 5) is None


def test_a_librarys_callable_is_charged_to_the_line_that_asked():
    workload = live.build(functools.partial(torch.nn.ReLU(), torch.ones(2)), (__file__, 1))
    [(line, code)] = lines_run(workload).items()
    assert line.endswith("test_live_lines.py:1") and code.startswith('"""Which lines')


def test_pythons_own_prompt_has_lines_without_their_text():
    typed = (
        "from tests.unit.test_live_lines import lines_run, live\n"
        "def call():\n    a = 1\n    return a\n\n"
        "workload = live.build(call, ('<stdin>', 1))\n"
        "print(list(lines_run(workload)), len(workload.sources['<stdin>'].splitlines()))\n"
    )
    assert run_python("-i", input=typed) == "['<stdin>:1', '<stdin>:2', '<stdin>:3'] 3\n"
