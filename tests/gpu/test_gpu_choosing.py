"""What only a card can show of a ranking, of a sweep that runs out of memory, and of a model's options."""

import pytest

from tests.support.service import medians

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("metric", ["wall", "busy"])
def test_kernels_are_ranked_with_their_rates_and_a_wrong_one_is_rejected(gpu, metric):
    entries = [
        {"name": "same", "stmt": "torch.mm(x, x)"},
        {"name": "twice", "stmt": "x @ x\nx @ x"},
        {"name": "wrong", "stmt": "x * x"},
    ]
    setup = "x = torch.randn(2048, 2048, device=device)"
    result = gpu.result(name="matmul", setup=setup, stmt="x @ x", rank_by=metric, against=entries)
    places = result["ranking"]["places"]
    assert result["ranking"]["metric"] == metric and [place["rank"] for place in places] == [1, 1, 3, None]
    assert places[2]["ratio"] == pytest.approx(2, rel=0.1)
    assert medians(result["baselines"][0])["flop_rate"] == pytest.approx(
        medians(result)["flop_rate"], rel=0.05
    )


def test_implementations_that_do_not_fit_together_are_still_ranked_and_checked(gpu):
    setup = (
        "held = torch.empty(torch.cuda.mem_get_info()[1] * 6 // 10, dtype=torch.uint8, device=device)\n"
        "del held\nx = torch.ones(1024, device=device)"
    )
    found = gpu.result(setup=setup, stmt="x + x", against=[{"stmt": "x.add(x)"}])["ranking"]
    assert found["method"] == "apart" and found["places"][0]["outputs"]["agree"]
    assert "do not fit in the GPU's memory together" in found["warnings"][-1]


def test_the_largest_batch_that_fits_is_found_and_the_job_succeeds(gpu):
    setup = "x = torch.ones(batch, 2**20, device=device)"
    job = gpu.run({"setup": setup, "stmt": "x * 2", "items": "batch", "params": {"batch": [2**20, 1, 64]}})
    [fit] = job["frontiers"][0]["fits"]
    assert (job["status"], fit["largest"], fit["too_large"]) == ("succeeded", 64, 2**20)


def test_the_first_token_and_the_later_ones_add_up_to_the_call(gpu):
    pytest.importorskip("transformers")
    found = medians(gpu.result(model="transformers:gpt2", mode="generate", params={"tokens": 16}, budget=2))
    assert found["first_token"] + 15 * found["next_token"] == pytest.approx(found["wall"], rel=0.3)


def test_channels_last_changes_a_models_kernels_and_not_its_outputs(gpu):
    pytest.importorskip("torchvision")
    model = {"model": "torchvision:resnet18", "params": {"batch": 32, "dtype": "float16"}}
    result = gpu.result(**model, against=[{"params": {"channels_last": True}}])
    assert result["ranking"]["places"][0]["outputs"]["agree"]
    assert medians(result["baselines"][0])["launches"] < medians(result)["launches"]
