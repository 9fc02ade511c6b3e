import pytest

from tests.support.repository import Repository
from tests.support.service import medians

pytestmark = pytest.mark.gpu

TESTS = """
    import pytest, torch

    @pytest.fixture
    def x():
        return torch.randn(2048, 2048, device="cuda", requires_grad=True)

    def test_plain(benchmark, x):
        with torch.no_grad():
            assert benchmark(torch.mm, x, x).shape == x.shape

    def test_with_a_slower_setup(benchmark, x):
        with torch.no_grad():
            benchmark.pedantic(torch.mm, setup=lambda: ((x @ x @ x @ x, x), {}), rounds=3)

    def test_backward(benchmark, x):
        benchmark.pedantic(torch.autograd.grad, setup=lambda: ((x.mm(x).sum(), x), {}))
    """


def test_a_setup_stays_out_of_every_timer(gpu, tmp_path):
    team = Repository(tmp_path, {"tests/test_speed.py": TESTS})
    status, job = team.job(gpu, "tests", "--project=pytest")
    assert status == 0, job["error"]
    plain, with_setup, backward = map(medians, job["results"])
    assert (with_setup["launches"], with_setup["stalls"]) == (plain["launches"], 0)
    for name in ("wall", "gpu", "busy"):
        assert with_setup[name] == pytest.approx(plain[name], rel=0.2)
    assert backward["busy"] == pytest.approx(2 * plain["busy"], rel=0.2)
