"""Makes a new job from a stored one: to run it again, edit it, try a fix, tune, confirm or repeat it.

Each function copies the stored job and names only what it changes, so a new field is carried over by default.
"""

from collections.abc import Sequence
from typing import Any

from syncpoint.contract.benchmark import Against, BenchmarkSpec, Case
from syncpoint.contract.gate import Thresholds
from syncpoint.contract.narrowing import device_of, listing, narrowed
from syncpoint.contract.result import Result
from syncpoint.contract.spec import DEFAULT_TIMEOUT_SECONDS, JobSpec
from syncpoint.contract.suite import Layout
from syncpoint.contract.work import WORK_FIELDS

_NO_COMMIT = {"commit": None, "commit_time": None}
_UNTUNED = {"tune": False}
_NO_BASE = {"base": None, "base_commit": None, "base_layout": None}
# Spelled out in a model's baseline, so that the form and the result show what a fix is measured against.
_MODEL_DEFAULTS: dict[str, Any] = {"batch": 1, "dtype": "float32", "compile": False}


def again(spec: JobSpec, results: Sequence[Result]) -> JobSpec:
    """The same job, on the GPU model that measured it.

    One that fell to a CPU worker, or measured nothing, asks for what it did before: it may get a GPU now.
    """
    return _derived(spec, [one for one in results if one.device_type == "cuda" and one.metrics])


def edit(spec: JobSpec, benchmark: BenchmarkSpec, results: Sequence[Result]) -> JobSpec:
    """One of the job's benchmarks, without the commit, since edited code is no longer that commit's."""
    return again(spec.model_copy(update=_NO_COMMIT | {"benchmarks": [benchmark]}), results)


def fix(spec: JobSpec, case: Case, results: Sequence[Result]) -> JobSpec:
    """One combination of a snippet, a script or a model against itself, ready for one side to be edited."""
    benchmark = _against(case, case) | {"check_outputs": None}
    return _derived(spec, results, **_NO_COMMIT, track=False, benchmarks=[benchmark])


def fix_in_suite(
    spec: JobSpec, case: Case, results: Sequence[Result], edited_source: str, moved_step: str | None = None
) -> JobSpec:
    """One combination in an edited copy of the suite's tree, against the tree as it was.

    `moved_step` is a script's `step` after the edit.
    """
    assert spec.suite
    suite = narrowed(spec.suite, case) | _NO_BASE | _UNTUNED
    suite |= {"source": edited_source, "base": suite["source"], "check_outputs": True}
    if moved_step:
        suite["base_layout"] = {name: suite[name] for name in Layout.model_fields}
        suite["scripts"] = [script | {"step": moved_step} for script in listing(spec.suite, case)["scripts"]]
    return _derived(spec, results, **_NO_COMMIT, track=False, suite=suite)


def tune(spec: JobSpec, case: Case, results: Sequence[Result]) -> JobSpec:
    """One combination, with no baseline, and with the time that a search needs."""
    job: dict[str, Any] = {"track": False, "timeout": max(spec.timeout, DEFAULT_TIMEOUT_SECONDS)}
    if spec.suite:
        return _derived(spec, results, **job, suite=narrowed(spec.suite, case) | _NO_BASE | {"tune": True})
    changes = {"params": _grid(case.params), "against": None, "tune": True}
    return _derived(spec, results, **job, benchmarks=[case.benchmark.model_dump() | changes])


def confirm(
    spec: JobSpec,
    case: Case,
    results: Sequence[Result],
    old_spec: JobSpec,
    old_case: Case,
    thresholds: Thresholds,
) -> JobSpec:
    """One combination, against the same one in an earlier job. Their outputs may rightly differ."""
    # A job that timed one side once now starts several processes of each.
    job: dict[str, Any] = {"track": False, "timeout": max(spec.timeout, DEFAULT_TIMEOUT_SECONDS)}
    gate = {"thresholds": thresholds.model_dump(), "check_outputs": False}
    if not spec.suite:
        return _derived(spec, results, **job, benchmarks=[_against(case, old_case) | gate])
    old = old_spec.suite
    assert old, "a series' options name its file, so all of its results come from suites"
    base = {
        "base": old.source,
        "base_commit": old_spec.commit,
        "base_layout": old.model_dump(include=set(Layout.model_fields)) | listing(old, old_case),
    }
    return _derived(spec, results, **job, suite=narrowed(spec.suite, case) | base | gate | _UNTUNED)


def scheduled(spec: JobSpec, device: str | None) -> JobSpec:
    """Tracked, and without the baselines, which would only cost time."""
    return _derived(
        spec,
        [],
        device=device or spec.device,
        track=True,
        suite=spec.suite and spec.suite.model_dump() | _NO_BASE | _UNTUNED,
        benchmarks=[one.model_dump(exclude={"against", "tune"}) for one in spec.benchmarks],
    )


def _derived(spec: JobSpec, results: Sequence[Result], **changes: Any) -> JobSpec:
    """Belongs to whoever submits it, and asks for the device that gave `results`, if there are any."""
    job = spec.model_dump() | {"submitter": None, "background": False} | changes
    job["device"] = device_of(results) or job["device"]
    return JobSpec.model_validate(job)


def _against(case: Case, baseline: Case) -> dict[str, Any]:
    """The baseline states all that it can, so that it inherits no later edit of the benchmark."""
    old = baseline.benchmark
    not_its_kind = {"setup", "stmt"} if old.model or old.script else set()
    not_its_kind |= set() if old.model else {"model", "mode", "pretrained"}
    against = old.model_dump(include=Against.model_fields.keys() - not_its_kind) | {
        "params": _grid(_MODEL_DEFAULTS | baseline.params if old.model else baseline.params),
        "inherit_params": False,
        **{name: getattr(old, name) or "" for name in WORK_FIELDS},
    }
    return case.benchmark.model_dump() | _UNTUNED | {"params": _grid(case.params), "against": against}


def _grid(params: dict[str, Any]) -> dict[str, list[Any]]:
    return {name: [value] for name, value in params.items()}
