import json

import pytest

from tests.support.service import kinds, medians

TINY_GPT2 = {
    "model_type": "gpt2",
    "n_layer": 1,
    "n_head": 1,
    "n_embd": 8,
    "n_positions": 16,
    "vocab_size": 50,
}


@pytest.fixture
def model(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(TINY_GPT2 | {"bos_token_id": 1, "eos_token_id": 1}))
    return {"model": f"transformers:{tmp_path}", "budget": 0.01}


@pytest.mark.parametrize(
    ("choice", "items"),
    [
        ({"params": {"batch": 2, "dtype": "bfloat16"}}, {"count": 2 * 16, "name": "tokens"}),
        (
            {
                "mode": "train",
                "params": {"size": 8},
                "items": "batch * size / (4 if device.type == 'cpu' else 8)",
            },
            {"count": 2, "name": "items"},
        ),
        (
            {"mode": "generate", "params": {"batch": 3, "size": 4, "tokens": 2}},
            {"count": 6, "name": "generated tokens"},
        ),
    ],
    ids=["inference", "train", "generate"],
)
def test_a_local_folder_is_measured(embedded, model, choice, items):
    result = embedded.result(**model, **choice)
    assert result["metrics"]["wall"]["median"] > 0 and "transformers" in result["environment"]["libraries"]
    found = medians(result)
    assert result["items"] == items and found["throughput"] == pytest.approx(items["count"] / found["loop"])


def test_an_input_that_the_model_cannot_take_is_explained(embedded, model):
    assert "at most 16 tokens" in embedded.run(model | {"params": {"size": 17}})["error"]


def test_a_missing_folder_is_named(embedded):
    assert "no config.json in /nowhere" in embedded.run({"model": "transformers:/nowhere"})["error"]


def test_a_lower_precision_that_was_asked_for_is_no_mismatch(embedded, model):
    step = {"mode": "train", "params": {"size": 8, "dtype": "bfloat16"}, "thresholds": {"wall": "off"}}
    job = embedded.run(model | step | {"against": {"params": {"dtype": "float32"}}})
    assert job["gate"] == "passed" and "model (" in job["results"][0]["comparison"]["outputs"]["message"]


def test_generation_gives_the_time_to_the_first_token_and_the_rate_after_it(embedded, model):
    job = embedded.run(model | {"mode": "generate", "params": {"batch": 2, "size": 4, "tokens": [1, 8]}})
    one, eight = job["results"]
    found = medians(eight)
    assert found["next_token"] > 0 and 0 < found["first_token"] < found["wall"]
    assert found["decode_rate"] == pytest.approx(2 / found["next_token"])
    assert (
        "first_token" in one["metrics"] and one["unmeasured"]["decode_rate"] == "Only one token is generated."
    )


def test_a_models_memory_formats_are_ranked_and_one_without_convolutions_says_so(embedded, model, tmp_path):
    (folder := tmp_path / "resnet").mkdir()
    config = {"model_type": "resnet", "embedding_size": 4, "hidden_sizes": [8], "depths": [1]}
    (folder / "config.json").write_text(json.dumps(config))
    entries = [
        {"params": {"channels_last": True}},
        model | {"name": "text", "params": {"channels_last": True}},
    ]
    entries[1].pop("budget")
    images = {"model": f"transformers:{folder}", "params": {"size": 16}, "against": entries}
    result = embedded.result(**model | images)
    own, converted, text = result["ranking"]["places"]
    assert own["reference"] == converted["name"] == "channels_last=true" and own["outputs"]["agree"]
    assert "differ in model or mode" in text["outputs"]["message"]
    assert ["no_channels" in kinds(one["notes"]) for one in result["baselines"]] == [False, True]
