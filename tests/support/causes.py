"""Slowdowns whose cause is known, and the judging of a result against that."""

import json
from pathlib import Path

from tests.fixtures.further_causes import CASES as FURTHER
from tests.fixtures.further_causes import OUT_OF_MEMORY
from tests.fixtures.tuned_workloads import COUNTED, TUNED

REPORTED = json.loads((Path(__file__).parents[1] / "fixtures/causes.json").read_text())["cases"]
BY_NAME = {case["name"]: case for case in REPORTED + FURTHER}
FIXABLE = [case for case in BY_NAME.values() if any(key.startswith("fixed_") for key in case)]


def benchmark(case, fixed=False):
    def part(name, default=None):
        return case.get(f"fixed_{name}" if fixed else name, case.get(name, default))

    return {
        "name": case["name"] + (", fixed" if fixed else ""),
        "setup": part("setup"),
        "stmt": part("stmt"),
        "budget": 1.0 if case["finding"] in ("gc_pauses", "input_bound") else 0.3,
        **part("work", {}),
    }


def faults(case, result):
    if not result.diagnosis:
        return [result.error or result.undiagnosed]
    if not case["finding"]:
        return []
    first = result.findings[0] if result.findings else None
    if not first or first.kind != case["finding"]:
        return [f"the findings are {[one.kind for one in result.findings]}, not {case['finding']} first"]
    found = [] if first.line in case["lines"] else [f"line {first.line}, not one of {case['lines']}"]
    return found + ([] if first.fix else ["no fix"])


def faults_of_fix(case, result):
    if not result.diagnosis:
        return [result.error or result.undiagnosed]
    return [f"still: {finding.message}" for finding in result.findings if finding.kind == case["finding"]]


def is_fixture(name):
    """Says whether the tests use the recording of that name."""
    models = [*TUNED, *(benchmark["name"] for benchmark, _ in COUNTED)]
    return (
        name.removesuffix(", fixed") in BY_NAME
        or name in (*OUT_OF_MEMORY, *models)
        or name.endswith(", cold")
    )
