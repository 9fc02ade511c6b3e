import pytest

from tests.support.repository import Repository

pytestmark = pytest.mark.gpu

BENCHMARK = """
    import torch
    from syncpoint.suite import benchmark

    @benchmark(params={"n": [1024]}, budget=0.2)
    def product(device, n):
        x = torch.randn(n, n, device=device)
        def call():
            y = x @ x
            return y
        return call
    """


def test_a_commit_that_adds_a_stall_is_found_explained_and_confirmed(gpu, tmp_path):
    team = Repository(tmp_path, {"benchmarks/bench_a.py": BENCHMARK})
    commits = []
    for number in range(11):
        if number == 6:
            team.edit("benchmarks/bench_a.py", "return y", "return y.exp().sum().item()")
        team.commit({"version": str(number)})
        commits.append(team.job(gpu, "--project=alerts")[1]["commit"])
    alerts = {alert["metric"]: alert for alert in gpu.items("alerts", "alerts")}
    assert {alerts[metric]["commit"] for metric in ("busy", "launches", "stalls")} == {commits[6]}
    assert (
        f"bench_a.py:{team.line_of('benchmarks/bench_a.py', 'item')}"
        in alerts["busy"]["explanation"]["summary"]
    )
    gpu.wait(gpu.api("POST", f"alerts/{alerts['busy']['id']}/confirm", 202)["confirmation"]["job"])
    for metric in ("busy", "launches", "stalls"):
        assert gpu.api("GET", f"alerts/{alerts[metric]['id']}")["confirmation"]["verdict"] == "code"
