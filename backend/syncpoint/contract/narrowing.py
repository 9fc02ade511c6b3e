"""Narrows a job to one combination of a suite, and to one model of device."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

from syncpoint.contract.benchmark import Case, SuiteBenchmark
from syncpoint.contract.result import Result
from syncpoint.contract.suite import Suite, SuiteScript

# Without this word in front, "NVIDIA H200" also fits an NVIDIA H200 NVL.
EXACTLY = "exactly"


def exactly(device: str) -> str:
    return f"{EXACTLY} {device}"


def device_of(results: Sequence[Result]) -> str | None:
    """A job's `device` that asks for the model that gave these results."""
    if not results:
        return None
    return exactly(results[0].device) if results[0].device_type == "cuda" else "cpu"


def narrowed(suite: Suite, case: Case) -> dict[str, Any]:
    """Returns the fields of a suite that has only this case."""
    benchmark = case.benchmark
    assert isinstance(benchmark, SuiteBenchmark)
    fields = suite.model_dump() | {"filter": None, "params": case.params} | listing(suite, case)
    if benchmark.script:
        return fields
    # One function can make several benchmarks. But a path would not keep a name such as hf://gpt2.
    by_name = PurePosixPath(benchmark.name).parts
    name = (
        benchmark.name if "/".join(by_name) == benchmark.name and ".." not in by_name else benchmark.function
    )
    return fields | {"paths": [f"{benchmark.file}::{name}"]}


def listing(suite: Suite, case: Case) -> dict[str, Any]:
    """Returns the fields that keep only the case's script, or no script if the case is a function."""
    if not (script := case.benchmark.script):
        return {"scripts": []}

    def is_it(listed: SuiteScript) -> bool:
        return (listed.benchmark_name, listed.command({})) == (case.benchmark.name, script.command({}))

    return {"paths": [], "scripts": [listed.model_dump() for listed in filter(is_it, suite.scripts)]}
