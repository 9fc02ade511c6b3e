import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from syncpoint.contract.benchmark import BenchmarkSpec
from syncpoint.contract.parsing import InvalidInputError, parse_job, validate_job
from syncpoint.contract.spec import JobSpec


def job(benchmark=None, **fields):
    return {"project": "p", "benchmarks": [{"name": "b", "stmt": "pass"} | (benchmark or {})]} | fields


def model(**fields):
    return job({"stmt": None, "model": "torchvision:resnet18"} | fields)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_a_file_reads_the_same_in_each_encoding(encoding):
    text = json.dumps(job({"name": "größe"}), indent="\t", ensure_ascii=False).replace("\n", "\r\n")
    assert parse_job(text.encode(encoding)).benchmarks[0].name == "größe"


@pytest.mark.parametrize("path", sorted((Path(__file__).parents[2] / "examples").glob("*.json")), ids=str)
def test_the_example_files_are_valid(path):
    assert parse_job(path.read_bytes()).cases()


def test_a_grid_is_every_combination_in_order():
    cases = validate_job(job({"params": {"n": [1, 2], "kind": ["a", "b"], "one": 5}})).cases()
    assert [tuple(case.params.values()) for case in cases] == [
        (1, "a", 5),
        (1, "b", 5),
        (2, "a", 5),
        (2, "b", 5),
    ]


def test_a_cases_identity_keeps_its_stored_form():
    [case] = validate_job(
        job({"params": {"n": 1, "a": 2}, "l2": "cold", "budget": 3, "env": {"A": 1}})
    ).cases()
    assert case.identity() == '["b",{"a":2,"n":1},{"l2":"cold"},{"A":"1"}]'


@pytest.mark.parametrize(
    ("document", "field", "cause"),
    [
        ([], "job", "JSON object"),
        ({"benchmarks": job()["benchmarks"]}, "project", "required"),
        (job(project="a/b"), "project", '"/"'),
        (job(timeout=0), "timeout", "greater than 0"),
        (job(timeout=True), "timeout", "number"),
        (job(timout=5), "timout", "did you mean timeout"),
        (job(commit_time="yesterday"), "commit_time", "datetime"),
        (job(commit_time="20261201"), "commit_time", "2026-12-01T09:30:00Z"),
        (job(benchmarks=job()["benchmarks"] * 2), "benchmarks", "two are named 'b'"),
        (job({"name": "a\nb"}), "benchmarks[0].name", "one line"),
        (job({"stmt": " \n"}), "benchmarks[0].stmt", "required"),
        (job({"stmt": "\ud800"}), "benchmarks[0].stmt", "unicode"),
        (job({"model": "timm:x"}), "benchmarks[0].stmt", "one or the other"),
        (job({"mode": "train"}), "benchmarks[0].mode", "with a model"),
        (job({"against": {"stmt": " "}}), "benchmarks[0].against", "stmt is required"),
        (job({"against": {"stmts": "pass"}}), "benchmarks[0].against.stmts", "did you mean stmt"),
        (job({"against": {"params": {"n": [1, 2]}}}), "benchmarks[0].against.params", "exactly one value"),
        (job({"thresholds": {"wall": 0.1}}), "benchmarks[0].thresholds.wall", 'like "5%"'),
        ({"project": "p", "suite": {"source": "abc"}}, "suite.source", "POST /api/v1/sources"),
        ({"project": "p", "suite": {"source": "a" * 64, "paths": ["../up"]}}, "suite.paths[0]", "within"),
        ({"project": "p", "suite": {"source": "a" * 64, "filter": "a b"}}, "suite.filter", "before 'b'"),
        (job({"params": {"n": []}}), "benchmarks[0].params", "at least one"),
        (job({"params": {"n": [1, 1]}}), "benchmarks[0].params", "twice"),
        (job({"params": {"a b": [1]}}), "benchmarks[0].params", "Python name"),
        (job({"params": {"device": ["cpu"]}}), "benchmarks[0].params", "already in scope"),
        (job({"params": {"n": [float("nan")]}}), "benchmarks[0].params", "finite"),
        (
            job({"params": {name: list(range(10)) for name in "abcdefghijkl"}}),
            "benchmarks[0].params",
            "1,000",
        ),
        (job({"env": {"CUDA_VISIBLE_DEVICES": "1"}}), "benchmarks[0].env", "pins"),
        (job({"env": {"A=B": "1"}}), "benchmarks[0].env", "not the name"),
        (model(model="resnet18"), "benchmarks[0].model", "library:name"),
        (model(mode="generate"), "benchmarks[0].mode", "transformers"),
        (model(batch=8), "benchmarks[0].batch", "belongs in params"),
        (model(params={"dtype": ["fp8"]}), "benchmarks[0].params", "bfloat16"),
        (model(params={"batch": [0]}), "benchmarks[0].params", "above 0"),
    ],
)
def test_an_error_names_the_field_and_the_cause(document, field, cause):
    with pytest.raises(InvalidInputError) as raised:
        parse_job(json.dumps(document).encode())
    [error] = raised.value.fields
    assert error.field.startswith(field) and cause in error.message


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{\n"project": }', "line 2"),
        (b'{"a": "\xe9"}', "UTF-8"),
        (b"[" * 10**5, "nested"),
        (b'{"a":1,"a":2}', "twice"),
    ],
    ids=["syntax", "encoding", "nesting", "repeat"],
)
def test_a_file_that_is_not_json_says_why(data, cause):
    with pytest.raises(InvalidInputError, match=cause):
        parse_job(data)


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["n", "batch", ""]), inner),
    max_leaves=5,
)


@given(
    st.dictionaries(st.sampled_from(list(BenchmarkSpec.model_fields)), anything, max_size=2),
    st.dictionaries(st.sampled_from(list(JobSpec.model_fields)), anything, max_size=1),
)
def test_any_job_is_refused_clearly_or_survives_storage(benchmark, fields):
    try:
        spec = validate_job(job(benchmark, **fields))
    except InvalidInputError as error:
        assert all(problem.field and problem.message for problem in error.fields)
    else:
        assert parse_job(json.dumps(spec.document()).encode()) == spec


@pytest.mark.parametrize(
    "fields",
    [
        {"commit_time": "1980-01-01T00:00:00+01:00"},
        {"commit_time": "0001-01-01T00:00:00+01:00"},
        {"repository": "https://.git"},
    ],
)
def test_what_would_be_invalid_as_it_is_stored_is_refused(fields):
    with pytest.raises(InvalidInputError, match=next(iter(fields))):
        parse_job(
            json.dumps({"project": "p", "benchmarks": [{"name": "b", "stmt": "pass"}], **fields}).encode()
        )


def test_a_misspelt_parameter_of_a_baseline_is_refused_but_a_stored_job_still_opens():
    benchmark = {"name": "a", "stmt": "torch.ones(size) * k", "params": {"size": 8}}
    job = {"project": "p", "benchmarks": [benchmark | {"against": {"params": {"Sise": 4}}}]}
    with pytest.raises(InvalidInputError, match=r"against: has the parameter Sise, .* did you mean size\?"):
        validate_job(job)
    assert JobSpec.model_validate(job).cases()[0].baseline.params == {"size": 8, "Sise": 4}
    assert validate_job(job | {"benchmarks": [benchmark | {"against": {"params": {"size": 4, "k": 2}}}]})


@pytest.mark.parametrize(
    ("stmt", "against"),
    [
        ("torch.ones(n).size()  # its size", {"params": {"size": 4}}),
        ("torch.ones(size=(n,))", {"params": {"size": 4}}),
        ("torch.ones(n)", {"params": {"nn": 4}, "inherit_params": False}),
    ],
)
def test_a_baselines_parameter_must_be_a_variable_of_its_code(stmt, against):
    benchmark = {"name": "a", "stmt": stmt, "params": {"n": 8}, "against": against}
    with pytest.raises(InvalidInputError, match="not in the grid and not in its code"):
        validate_job({"project": "p", "benchmarks": [benchmark]})
