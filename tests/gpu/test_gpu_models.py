"""torchvision and timm need a torch that they were built for, which the CPU tests do not have."""

import importlib.util

import pytest

from tests.support.service import medians

pytestmark = pytest.mark.gpu

QUICK = {"budget": 0.2}


@pytest.fixture(autouse=True)
def _models_extra():
    if not all(map(importlib.util.find_spec, ("torchvision", "timm", "transformers"))):
        pytest.skip("needs the models extra: make models")


def test_a_training_step_does_more_than_inference_and_half_precision_takes_less_memory(gpu):
    resnet = QUICK | {"model": "torchvision:resnet18", "params": {"batch": [8], "size": [64]}}
    half = resnet | {"params": resnet["params"] | {"dtype": ["bfloat16"]}}
    job = gpu.run(resnet, half, resnet | {"mode": "train"})
    assert job["error"] is None
    full, half, train = map(medians, job["results"])
    assert train["launches"] > 2 * full["launches"] and train["memory"] > 2 * full["memory"]
    assert half["memory"] < full["memory"]
    assert full["stalls"] == train["stalls"] == 0


@pytest.mark.parametrize(
    "spec",
    [
        {"model": "torchvision:ssdlite320_mobilenet_v3_large", "mode": "train", "params": {"batch": 2}},
        {"model": "timm:vit_tiny_patch16_224", "mode": "train", "params": {"size": 96, "dtype": "float16"}},
        {"model": "transformers:gpt2", "mode": "generate", "params": {"size": 8, "tokens": 3}},
    ],
    ids=lambda spec: spec["model"],
)
def test_a_model_is_measured_by_name(gpu, spec):
    result = gpu.result(**spec, **QUICK)
    assert medians(result)["launches"] > 100
    assert 0 < medians(result)["busy"] < medians(result)["wall"]
    assert spec["model"].split(":")[0] in result["environment"]["libraries"]


def test_compiling_with_cuda_graphs_stays_out_of_the_timings(gpu):
    result = gpu.result(model="timm:test_vit", params={"compile": "reduce-overhead"}, **QUICK)
    assert result["first_call"] > 1000 * medians(result)["wall"]
    assert result["metrics"]["wall"]["p90"] < 3 * medians(result)["wall"]
    assert medians(result)["launches"] > 10


def test_a_compiled_model_is_compared_with_the_eager_one(gpu):
    sides = {"params": {"compile": "reduce-overhead"}, "against": {"params": {"compile": False}}}
    compared = gpu.result(model="timm:test_vit", **sides, **QUICK, compare_budget=0.1)["comparison"]
    assert (compared["method"], compared["outputs"]["agree"]) == ("turns", True), compared["outputs"]
    assert compared["metrics"]["wall"]["verdict"] == "faster"


def test_a_misspelt_model_gets_a_suggestion(gpu):
    assert "Did you mean resnet50" in gpu.run({"model": "torchvision:resnet_50"})["error"]
