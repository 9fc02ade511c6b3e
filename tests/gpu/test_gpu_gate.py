import sys

import pytest

from tests.support.repository import Repository
from tests.support.service import Service

pytestmark = pytest.mark.gpu

MODEL = """
    import torch

    class Net(torch.nn.Linear):
        def forward(self, x):
            y = super().forward(x)
            known = y[0, 0].item()
            return y
    """
BENCHMARK = """
    import torch
    from net import Net
    from syncpoint.suite import benchmark

    @benchmark(thresholds={"wall": "off"})
    def forward(device):
        model, x = Net(2048, 2048).to(device), torch.randn(2048, 2048, device=device)
        return lambda: model(x)
    """


def test_a_new_stall_and_more_memory_fail_while_a_known_and_an_allowed_stall_pass(gpu, tmp_path):
    team = Repository(tmp_path, {"src/net.py": MODEL, "benchmarks/bench_net.py": BENCHMARK})
    added = (
        "copies = y.repeat(2, 1)",
        "y[0].cpu()  # syncpoint: allow-stall",
        "copies[0].nonzero()",
        "known",
    )
    team.edit("src/net.py", "known", "\n        ".join(added))
    status, job = team.job(gpu, "--project=gate", "--base=HEAD")
    compared = job["results"][0]["comparison"]
    assert status == 1, job["error"]
    stalls = {(one["change"], one["finding"]["file"], one["finding"]["line"]) for one in compared["stalls"]}
    assert stalls == {
        ("allowed", "src/net.py", team.line_of("src/net.py", "cpu()")),
        ("gained", "src/net.py", team.line_of("src/net.py", "nonzero")),
    }
    assert compared["metrics"]["memory"]["verdict"] == "slower"
    assert compared["memory"]["lines"][0]["line"] == team.line_of("src/net.py", "repeat")
    assert "appeared" in [
        kernel["change"] for kernel in compared["kernels"] if kernel["operator"] == "aten::repeat"
    ]


def test_sides_that_do_not_fit_together_are_timed_apart(gpu):
    setup = (
        "ballast = torch.empty(int(torch.cuda.mem_get_info()[1] * 0.55), dtype=torch.uint8, device=device)\n"
        "x = torch.randn(1 << 27, device=device)"
    )
    compared = gpu.result(setup=setup, stmt="x + x", against={"stmt": "x * 2"}, compare_budget=0.1)[
        "comparison"
    ]
    assert (compared["method"], compared["outputs"]["agree"]) == ("apart", True)
    assert (
        compared["verdict"] in ("same", "unsure")
        and "do not fit in the GPU's memory" in compared["warnings"][-1]
    )


def test_a_library_that_starts_cuda_as_it_is_imported_spoils_no_process(tmp_path):
    (tmp_path / "timm.py").write_text("import torch\nassert torch.cuda.is_available()")
    files = {
        "pyproject.toml": f"[tool.syncpoint]\nproject = 'gate'\nenv.PYTHONPATH = '{tmp_path}'",
        "src/net.py": MODEL,
        "benchmarks/bench_net.py": BENCHMARK.replace("import torch", "import timm, torch"),
    }
    with Service(tmp_path / "service", "up", "--python", sys.executable) as service:
        status, job = Repository(tmp_path / "team", files).job(service, "--base=HEAD")
    assert status == 0, job["error"]
    assert job["results"][0]["comparison"]["metrics"]["busy"]["ratio"] == pytest.approx(1, abs=0.02)


def test_a_comparison_with_a_cold_cache_finds_twice_the_work(gpu):
    setup = "x = torch.randn(1 << 23, device=device); y = x.clone()"
    result = gpu.result(
        setup=setup, stmt="x + 1, y + 1", against={"stmt": "x + 1"}, l2="cold", compare_budget=0.1
    )
    busy = result["comparison"]["metrics"]["busy"]
    assert busy["verdict"] == "slower" and 1.7 < busy["ratio"] < 2.5
