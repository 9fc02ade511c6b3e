import pytest
from hypothesis import given
from hypothesis import strategies as st

from syncpoint.contract.fields import canonical_json
from syncpoint.contract.parsing import validate_job
from syncpoint.contract.spec import JobSpec
from syncpoint.web import grid_text
from syncpoint.web.job_form import FormError, JobForm

values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
    | st.just("torch.half"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(["n", "shape"]), st.lists(values, min_size=1, max_size=3)))
def test_parameters_survive_the_form(params):
    assert canonical_json(grid_text.read_params(grid_text.write_params(params))) == canonical_json(params)


@given(st.dictionaries(st.sampled_from(["A", "B_1"]), st.text(" \"'=a\\\n#")))
def test_variables_survive_the_form(env):
    assert grid_text.read_env(grid_text.write_env(env)) == env


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("128, 512,", [128, 512]),
        ("[128, 512]", [128, 512]),
        ("(2, 3), (4, 5)", [[2, 3], [4, 5]]),
        ("True, false, None, -1e-3", [True, False, None, -0.001]),
        ("float16, 'a, b', reduce-overhead", ["float16", "a, b", "reduce-overhead"]),
    ],
)
def test_values_are_read_as_people_type_them(typed, meant):
    assert canonical_json(grid_text.read_values(typed)) == canonical_json(meant)


@pytest.mark.parametrize(
    "spec",
    [
        {
            "setup": "\nx = 1",
            "stmt": "x",
            "params": {"n": [1, "a"]},
            "env": {"A": "b"},
            "l2": "cold",
            "seed": 3,
        },
        {
            "model": "timm:x",
            "pretrained": True,
            "params": {"batch": [1, 2], "compile": [False, "max-autotune"]},
        },
        {
            "model": "transformers:gpt2",
            "mode": "generate",
            "budget": 0.5,
            "params": {"dtype": ["float32"], "tokens": [4]},
        },
    ],
)
def test_edit_and_run_again_gives_the_same_job(spec):
    job = validate_job({"project": "p", "branch": "dev", "timeout": 30, "benchmarks": [spec | {"name": "b"}]})
    assert JobForm.from_spec(job, job.benchmarks[0]).to_spec() == job


@pytest.mark.parametrize(
    ("typed", "field", "cause"),
    [
        ({"name": " "}, "name", "This is required."),
        ({"stmt": ""}, "stmt", "required"),
        ({"setup": "a\r\nreturn"}, "setup", "line 2"),
        ({"params": "n = 1\nm 2"}, "params", "Line 2"),
        ({"params": "n = 1 2"}, "params", "commas"),
        ({"params": "n = 4,096"}, "params", "commas"),
        ({"params": "dtype = torch.float16"}, "params", "getattr"),
        ({"env": "A=1\nA=2"}, "env", "second time"),
        ({"timeout": "soon"}, "timeout", "number"),
        ({"kind": "model", "model": ""}, "model", "library:name"),
        ({"kind": "model", "model": "timm:x", "size": "big"}, "size", "whole number"),
    ],
)
def test_an_error_belongs_to_its_field(typed, field, cause):
    with pytest.raises(FormError) as raised:
        JobForm(**{"project": "p", "name": "b", "stmt": "pass"} | typed).to_spec()
    assert list(raised.value.by_field) == [field]
    assert cause in raised.value.by_field[field]


def test_several_devices_make_a_job_each():
    form = JobForm(project="p", name="b", stmt="pass", device="H100, A100,")
    assert [one.device for one in form.to_spec().for_each_device()] == ["H100", "A100"]
    with pytest.raises(FormError) as refused:
        form.model_copy(update={"device": "a10, A10"}).to_spec()
    assert refused.value.by_field == {"device": "This has the same device twice."}


def test_a_fix_for_a_model_changes_only_the_new_side():
    original = {"name": "m", "model": "timm:vit", "params": {"batch": [2, 4]}, "env": {"A": "1"}}
    job = JobSpec(project="p", benchmarks=[original])
    form = JobForm.for_a_fix(job, job.cases()[1]).model_copy(update={"compile": ["true"], "env": ""})
    trial = form.to_spec()
    [case] = trial.cases()
    assert (trial.track, case.params, case.benchmark.env) == (False, {"batch": 4, "compile": True}, {})
    assert case.baseline.params == {"batch": 4, "dtype": "float32", "compile": False}
    assert (case.baseline.benchmark.model, case.baseline.benchmark.env) == ("timm:vit", {"A": "1"})
