"""No field is lost on the way from a stored job to a new one, unless it is listed here as changed on purpose.

A field that is added to a job fails the first test until `full_jobs` gives it a value.
"""

import pytest
from pydantic import BaseModel

from syncpoint.contract.benchmark import Against, BenchmarkSpec, Case, Implementation, SuiteBenchmark
from syncpoint.contract.gate import Thresholds
from syncpoint.contract.narrowing import device_of
from syncpoint.contract.result import Metric, Result
from syncpoint.contract.spec import JobSpec
from syncpoint.contract.suite import Suite
from syncpoint.jobs import derive
from syncpoint.web.job_form import JobForm
from tests.support.full_jobs import GATE, JOBS, MODEL, SCRIPT, SNIPPET, SUITE, WITH_A_SUITE, WITHOUT_A_SUITE

FOUND = Case(SuiteBenchmark(name="forward", file="bench/bench_a.py", function="make", line=1), {"n": 1})
WALL = {"wall": Metric(median=1, low=1, high=1, p90=1, p99=1, count=1)}
ON_A_GPU = Result(benchmark="b", params={}, device="NVIDIA H200", device_type="cuda", metrics=WALL)
ON_A_CPU = ON_A_GPU.model_copy(update={"device": "CPU (AMD EPYC 7B13)", "device_type": "cpu"})


def first_case(spec):
    return FOUND if spec.suite else spec.cases()[0]


def scheduled(spec, results):
    return derive.scheduled(spec, device_of(results))


def edit(spec, results):
    return JobForm.of(derive.edit(spec, spec.benchmarks[0], results)).to_spec()


def fix(spec, results):
    if spec.suite:
        return derive.fix_in_suite(spec, FOUND, results, "c" * 64)
    return JobForm.of(derive.fix(spec, first_case(spec), results)).to_spec()


def confirm(spec, results):
    return derive.confirm(spec, first_case(spec), results, spec, first_case(spec), Thresholds(wall="9%"))


def tune(spec, results):
    return derive.tune(spec, first_case(spec), results)


ALWAYS = {"submitter", "device", "background"}
TUNE = {"benchmarks.tune", "suite.tune"}
NARROWED = {
    "benchmarks.params",
    "benchmarks.against",
}
NARROWED |= {f"suite.{name}" for name in ("paths", "scripts", "filter", "params")}
BASE = {"suite.base", "suite.base_commit", "suite.base_layout"}
CHANGED_ON_PURPOSE = {
    derive.again: ALWAYS,
    edit: ALWAYS | {"commit", "commit_time"},
    tune: ALWAYS | NARROWED | BASE | TUNE | {"timeout"},
    fix: ALWAYS
    | TUNE
    | NARROWED
    | BASE
    | {"commit", "commit_time", "suite.source", "benchmarks.check_outputs"},
    confirm: ALWAYS
    | TUNE
    | NARROWED
    | BASE
    | {"timeout"}
    | {f"{part}.{name}" for part in ("benchmarks", "suite") for name in ("thresholds", "check_outputs")},
    scheduled: ALWAYS | TUNE | BASE | {"track", "benchmarks.against"},
}


def changed(old, new, path=""):
    if path == "benchmarks" and len(old) == len(new) == 1:
        old, new = old[0], new[0]
    if path in ("", "benchmarks", "suite") and isinstance(old, BaseModel) and new:
        inner = (
            changed(getattr(old, name), getattr(new, name), f"{path}.{name}".lstrip("."))
            for name in type(old).model_fields
        )
        return set().union(*inner)
    return set() if old == new else {path}


def fields_with_a_value(part):
    if isinstance(part, list):
        return set().union(*map(fields_with_a_value, part))
    if not isinstance(part, BaseModel):
        return set()
    own = {(type(part), name) for name in part.model_dump(exclude_defaults=True)}
    return own | fields_with_a_value([value for _, value in part])


def test_the_samples_give_every_field_a_value_other_than_its_default():
    models = (JobSpec, BenchmarkSpec, Against, Implementation, Suite, Thresholds)
    every = {(model, name) for model in models for name in model.model_fields}
    assert every - fields_with_a_value(list(JOBS.values())) == set()


@pytest.mark.parametrize("derivation", CHANGED_ON_PURPOSE, ids=lambda function: function.__name__)
def test_a_derived_job_differs_only_where_it_should(derivation):
    specs = [JOBS[name] for name in WITHOUT_A_SUITE + ([] if derivation is edit else WITH_A_SUITE)]
    differences = set().union(*(changed(spec, derivation(spec, [ON_A_GPU])) for spec in specs))
    assert differences == CHANGED_ON_PURPOSE[derivation]


@pytest.mark.parametrize("name", [*WITHOUT_A_SUITE, "several devices"])
def test_the_form_loses_nothing_but_who_sent_it_and_how_urgently(name):
    assert changed(JOBS[name], JobForm.of(JOBS[name]).to_spec()) <= {"submitter", "background"}


PLAIN = [{"stmt": "1"}, {"model": "transformers:bert"}, {"script": {"code": "1"}}]
# How both sides are measured and judged. Anything else is the baseline's own.
SHARED = {
    "name",
    "l2",
    "budget",
    "seed",
    "diagnose",
    *GATE,
    "check_outputs",
    "tune",
    "latency_limit",
    "rank_by",
}


@pytest.mark.parametrize("original", [*PLAIN, SNIPPET, MODEL, SCRIPT])
@pytest.mark.parametrize("edited", [*PLAIN, SNIPPET, MODEL, SCRIPT])
def test_nothing_of_a_fix_reaches_its_baseline(original, edited):
    spec, other = (JobSpec(project="p", benchmarks=[one | {"name": "b"}]) for one in (original, edited))
    typed = {name: value for name, value in JobForm.of(other) if not name.startswith(("against_", "compare"))}
    before = spec.cases()[0]
    trial = JobForm.of(derive.fix(spec, before, ())).model_copy(update=typed).to_spec().cases()[0]

    assert trial.identity() == other.cases()[0].identity()
    own = BenchmarkSpec.model_fields.keys() - SHARED - {"params", "against"}
    assert trial.baseline.benchmark.model_dump(include=own) == before.benchmark.model_dump(include=own)
    defaults = {"batch": 1, "dtype": "float32", "compile": False} if before.benchmark.model else {}
    assert trial.baseline.params == defaults | before.params


@pytest.mark.parametrize("derivation", CHANGED_ON_PURPOSE, ids=lambda function: function.__name__)
def test_a_derived_job_asks_for_the_device_that_measured_the_first(derivation):
    spec = JobSpec(project="p", benchmarks=[SNIPPET])
    devices = [derivation(spec, results).device for results in ([ON_A_GPU], [ON_A_CPU], [])]
    may_move_to_a_gpu = derivation in (derive.again, edit)
    assert devices == ["exactly NVIDIA H200", None if may_move_to_a_gpu else "cpu", None]


def test_a_job_that_measured_nothing_may_run_again_on_another_model():
    out_of_memory = ON_A_GPU.model_copy(update={"metrics": {}, "error": "Out of memory."})
    assert derive.again(JOBS["suite"], [out_of_memory]).device == "gpu"


@pytest.mark.parametrize("name", ["snippet", "suite"])
def test_a_fix_and_a_confirmation_stay_out_of_the_history_and_only_a_fix_fails_on_outputs(name):
    tracked = JOBS[name].model_copy(update={"track": True})
    trial, confirmation = fix(tracked, []), confirm(tracked, [])
    assert not (trial.track or confirmation.track)
    assert (trial.suite or trial.benchmarks[0]).check_outputs is not False
    assert (confirmation.suite or confirmation.benchmarks[0]).check_outputs is False


def test_a_suites_fix_is_one_combination_against_the_tree_as_it_was():
    suite = fix(JobSpec(project="p", suite=SUITE | {"check_outputs": False}), []).suite
    assert (suite.source, suite.base, suite.base_commit, suite.base_layout) == (
        "c" * 64,
        "a" * 64,
        None,
        None,
    )
    assert (suite.paths, suite.params, suite.check_outputs) == (["bench/bench_a.py::forward"], {"n": 1}, True)


def test_a_confirmation_runs_the_earlier_jobs_code_as_its_baseline():
    old, new = (
        JobSpec(project="p", benchmarks=[{"name": "b", "setup": setup, "stmt": stmt}])
        for setup, stmt in (("", "1"), ("x = 2", "x"))
    )
    [case] = derive.confirm(new, new.cases()[0], [], old, old.cases()[0], Thresholds()).cases()
    assert [(side.benchmark.setup, side.benchmark.stmt) for side in (case.baseline, case)] == [
        ("", "1"),
        ("x = 2", "x"),
    ]

    old = JobSpec(project="p", commit="old", suite={"source": "d" * 64, "import_roots": ["was"]})
    suite = derive.confirm(JOBS["suite"], FOUND, [], old, FOUND, Thresholds()).suite
    assert (suite.base, suite.base_commit, suite.as_in_the_base().import_roots) == ("d" * 64, "old", ["was"])


def test_a_listed_script_is_confirmed_and_fixed_alone_and_each_side_keeps_its_own_step():
    new = JOBS["suite"]
    listed = ["train.py --batch 8", {"name": "fit", "module": "pkg.fit", "step": "pkg/fit.py:9"}]
    old = JobSpec(project="p", suite={"source": "d" * 64, "scripts": listed})
    case, old_case = (
        Case(SuiteBenchmark.of_script(one.suite.scripts[1], "pkg/fit.py"), {}) for one in (new, old)
    )

    def steps(suite):
        sides = (suite.as_in_the_base(), suite)
        return [(side.paths, [script.step for script in side.scripts]) for side in sides]

    confirmation = derive.confirm(new, case, [], old, old_case, Thresholds()).suite
    assert steps(confirmation) == [([], ["pkg/fit.py:9"]), ([], ["pkg/fit.py:3"])]
    trial = derive.fix_in_suite(new, case, [], "c" * 64, "pkg/fit.py:5").suite
    assert steps(trial) == [([], ["pkg/fit.py:3"]), ([], ["pkg/fit.py:5"])]
    assert derive.fix_in_suite(new, FOUND, [], "c" * 64).suite.scripts == []
