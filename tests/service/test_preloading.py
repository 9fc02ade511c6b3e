"""Large libraries are imported before a job's processes fork, but only where that changes nothing."""

import pytest

from tests.support.repository import SLEEPER, Repository

LIBRARY = """
import importlib.util, os
with open(__file__ + ".log", "a") as log:
    log.write("imported\\n")
SEEN = os.environ.get("MODE"), bool(importlib.util.find_spec("timm_plugin"))
"""
BENCHMARK = """
from syncpoint.suite import benchmark

@benchmark(params={{"n": [1, 2]}})
def f(n):
    print("{name} saw", *timm.SEEN)
    return int
"""


@pytest.fixture
def team(tmp_path):
    (tmp_path / "timm.py").write_text(LIBRARY)
    settings = f"\nenv.PYTHONPATH = '{tmp_path}'\ncompare-budget = 0.01"
    return Repository(tmp_path / "team", SLEEPER | {"pyproject.toml": SLEEPER["pyproject.toml"] + settings})


def test_a_comparison_imports_a_library_once_and_the_next_job_imports_it_afresh(embedded, team, tmp_path):
    team.edit("benchmarks/bench_work.py", "from syncpoint", "import timm\nfrom syncpoint")
    team.commit()
    for imports, arguments in enumerate([["--base=HEAD"], []], 1):
        status, job = team.job(embedded, "--project=preloaded", *arguments)
        assert status == 0, job["error"]
        assert (tmp_path / "timm.py.log").read_text().count("imported") == imports


def test_a_librarys_thread_is_not_lost_to_a_fork(embedded, team, tmp_path):
    (tmp_path / "timm.py").write_text("import threading\nhelper = threading.Timer(600, int)\nhelper.start()")
    team.edit("benchmarks/bench_work.py", "from syncpoint", "import timm\nfrom syncpoint")
    team.edit("benchmarks/bench_work.py", "    return", "    assert timm.helper.is_alive()\n    return")
    team.commit()
    status, job = team.job(embedded, "--project=preloaded", "--base=HEAD")
    assert status == 0, job["error"]


def test_a_library_sees_what_it_would_have_in_a_process_of_its_own(embedded, team):
    starts = {
        "plain/bench_plain.py": "import timm",
        "plain/bench_variable.py": "import os\nos.environ['MODE'] = 'set'\nimport timm",
        "plugged/bench_plugin.py": "import timm",
        "plain/bench_missing.py": "import timm\nimport timm.absent",
    }
    team.write({file: start + BENCHMARK.format(name=file) for file, start in starts.items()})
    team.write({"plugged/timm_plugin.py": ""})
    _, job = team.job(embedded, "--project=preloaded", "plain", "plugged")
    assert [line for line in job["output"].splitlines() if " saw " in line] == [
        *["plain/bench_plain.py saw None False"] * 2,
        *["plain/bench_variable.py saw set False"] * 2,
        *["plugged/bench_plugin.py saw None True"] * 2,
    ]
    [error] = filter(None, (result["error"] for result in job["results"]))
    assert "timm.absent" in error and "plain/bench_missing.py:2" in error
