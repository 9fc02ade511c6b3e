"""benchmarks/bisection.py has the figures for a small step in GPU work."""

import json

import pytest

from tests.support.repository import Repository
from tests.support.service import run_cli

pytestmark = pytest.mark.gpu

BENCHMARK = """
    import torch, work
    from syncpoint.suite import benchmark

    @benchmark(thresholds={"wall": "off", "busy": "off"})
    def call(device):
        x = torch.randn(2**24, device=device)
        return lambda: work.call(x)
    """
CALL = "def call(x):\n    y = x * 2\n{}    return y\n"
STALL, MEMORY = "    y[0].item()\n", "    spare = x.new_empty(2**24)\n"


def test_a_new_stall_and_more_memory_are_each_traced_to_their_commit_and_line(gpu, tmp_path):
    team = Repository(tmp_path)
    team.write({"benchmarks/bench_work.py": BENCHMARK})
    commits = [team.commit({"work.py": CALL.format(lines)}) for lines in ("", STALL, STALL + MEMORY)]
    arguments = ("bisect", "--json", "--project=bisected", "--good", commits[0])
    done = run_cli(*arguments, cwd=team.root, **gpu.client_settings)
    stall, memory = json.loads(done.stdout)["culprits"]
    assert [(one["commit"], one["metric"]) for one in (stall, memory)] == [
        (commits[1], "stalls"),
        (commits[2], "memory"),
    ]
    assert "work.py:3" in stall["evidence"][0] and "work.py:4" in " ".join(memory["evidence"])
