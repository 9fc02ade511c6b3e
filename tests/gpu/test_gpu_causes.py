"""One case for each kind of evidence, through a real service. benchmarks/causes.py runs them all."""

import pytest

from syncpoint.contract.result import Result
from tests.fixtures.further_causes import OUT_OF_MEMORY
from tests.support import causes

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    "name", ["accidental_float64", "losses_kept_in_a_list", "flattered_by_l2", "memoised_result"]
)
def test_a_known_cause_comes_first(gpu, name):
    case = causes.BY_NAME[name]
    assert causes.faults(case, Result.model_validate(gpu.result(**causes.benchmark(case)))) == []


def test_a_large_matmul_is_counted_and_near_the_peak_and_its_memory_adds_up(gpu):
    setup = "a, b = torch.randn(2, 4096, 4096, device=device, dtype=torch.float16)"
    result = Result.model_validate(gpu.result(setup=setup, stmt="c = a @ b", budget=0.2, l2="cold"))
    assert result.metrics["flops"].median == 2 * 4096**3
    assert 0.8 < result.metrics["efficiency"].median <= 1.05
    assert sum(line.bytes for line in result.diagnosis.memory.lines) == result.metrics["memory"].median


def test_running_out_of_memory_shows_what_was_held(gpu):
    [result] = gpu.run({"name": "too large", **OUT_OF_MEMORY["activations_do_not_fit"]})["results"]
    largest = result["memory_at_failure"]["lines"][0]
    assert (result["error_kind"], largest["file"], largest["line"]) == ("out_of_memory", "<stmt>", 2)
