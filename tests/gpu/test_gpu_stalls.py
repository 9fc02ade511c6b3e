"""The count of stalls against snippets whose behaviour is known. In one process, for speed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_stalls_are_counted_in_exactly_the_snippets_that_have_them():
    counted = subprocess.run([sys.executable, FIXTURES / "trace_stalls.py"], capture_output=True, text=True)
    assert counted.returncode == 0, counted.stderr
    counts = json.loads(counted.stdout.splitlines()[-1])
    cases = [
        case for case in json.loads((FIXTURES / "stalls.json").read_text())["cases"] if case["name"] in counts
    ]
    assert len(cases) >= 45
    assert {case["name"]: counts[case["name"]] > 0 for case in cases} == {
        case["name"]: bool(case["stall_lines"]) for case in cases
    }
