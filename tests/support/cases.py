"""Snippets whose right diagnosis is known, and the judging of a result against that."""

import json
from pathlib import Path

from syncpoint.contract.findings import KINDS, Rank
from tests.fixtures.harder_cases import CASES as HARDER

KNOWN = json.loads((Path(__file__).parents[1] / "fixtures/stalls.json").read_text())["cases"]
BY_NAME = {case["name"]: case for case in KNOWN + HARDER}

# These are true or not by the host's speed and the card's state, so no case forbids them.
_CIRCUMSTANTIAL = {"throttled", "shared_gpu"}
# These cases are about stalls, and many keep the GPU or the host busy with work that could be faster.
_CIRCUMSTANTIAL |= {kind for kind, entry in KINDS.items() if entry.rank == Rank.SLOWDOWN}


def benchmark(case, fixed=False):
    return {
        "name": case["name"] + (", fixed" if fixed else ""),
        "setup": case["setup"],
        "stmt": case["fixed_stmt" if fixed else "stmt"],
        "env": case.get("env", {}),
        "budget": 0.15,
    }


def stalls(result):
    return [finding for finding in result.findings if finding.kind == "stall"]


def stall_lines(result):
    return sorted({finding.line or 0 for finding in stalls(result)})


def faults(case, result):
    if not result.diagnosis:
        return [result.error or result.undiagnosed]
    kinds, causes = {finding.kind for finding in result.findings}, {stall.cause for stall in stalls(result)}
    found = []
    if case["stall_lines"] not in (None, stall_lines(result)):
        found.append(f"stalls on lines {stall_lines(result)}, not {case['stall_lines']}")
    if case["finding"] not in {None, *kinds}:
        found.append(f"no {case['finding']}")
    if case.get("cause") and causes != {case["cause"]}:
        found.append(f"causes {causes}, not {case['cause']}")
    return found + [f"a false {kind}" for kind in kinds - _CIRCUMSTANTIAL - {case["finding"]}]


def faults_of_fix(case, result):
    if not result.diagnosis:
        return [result.error or result.undiagnosed]
    cured = "stall" if case["stall_lines"] else case["finding"]
    return [f"still: {finding.message}" for finding in result.findings if finding.kind == cured]
