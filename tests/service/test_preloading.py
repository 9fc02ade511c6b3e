"""Large libraries are imported before a job's processes fork, but only where that changes nothing."""

import pytest

from tests.support.repository import SLEEPER, Repository

LIBRARY = """
import importlib.util, os, threading
with open(__file__ + ".log", "a") as log:
    log.write("imported\\n")
print("The library warns")
# As pyarrow's allocator does.
(thread := threading.Timer(600, int)).start()
with open(f"/proc/self/task/{thread.native_id}/comm", "w") as name:
    name.write("jemalloc_bg_thd")
SEEN = os.environ.get("MODE"), bool(importlib.util.find_spec("timm_plugin"))
"""
BENCHMARK = """{start}
from syncpoint.suite import benchmark

@benchmark
def f():
    {line}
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
        assert "The library warns" in job["output"]


def test_what_a_library_sets_up_as_it_is_imported_is_there_in_the_measuring_process(embedded, team, tmp_path):
    libraries = {
        "thread": ("import threading; (it := threading.Timer(600, int)).start()", "it.is_alive()"),
        "pool": (
            "import torch; torch.set_num_threads(2); (it := torch.ones(1 << 20)).exp()",
            "it.exp().any()",
        ),
        "folder": ("import os; os.environ['CACHE'] = it = os.path.abspath('cache')", "'/head/' in it"),
        "cuda": ("import os; os.environ['CUDA_LATE'] = '1'; it = os.getpid()", "it == os.getpid()"),
        "garbage": ("it = []", "any(one is it for one in gc.get_objects()) and gc.isenabled()"),
    }
    (tmp_path / "timm").mkdir()
    (tmp_path / "timm/__init__.py").touch()
    for name, (library, condition) in libraries.items():
        (tmp_path / f"timm/{name}.py").write_text(library)
        text = BENCHMARK.format(
            start=f"import gc, os\nfrom timm.{name} import it", line=f"assert {condition}"
        )
        team.write({f"odd/bench_{name}.py": text})
    status, job = team.job(embedded, "--project=preloaded", "--timeout=60", "odd")
    assert (status, len(job["results"])) == (0, len(libraries)), job["error"]


def test_a_library_that_hangs_is_stopped_at_its_line_by_the_timeout(embedded, team, tmp_path):
    (tmp_path / "timm.py").write_text("import time; time.sleep(600)")
    team.edit("benchmarks/bench_work.py", "from syncpoint", "import timm\nfrom syncpoint")
    _, job = team.job(embedded, "--project=preloaded", "--timeout=1")
    assert "Timed out" in job["error"] and "benchmarks/bench_work.py:1" in job["error"]


def test_a_library_sees_what_it_would_have_in_a_process_of_its_own(embedded, team):
    starts = {
        "plain/bench_plain.py": "import timm",
        "plain/bench_variable.py": "import os\nos.environ['MODE'] = 'set'\nimport timm",
        "plugged/bench_plugin.py": "import timm",
        "plain/bench_missing.py": "import timm\nimport timm.absent",
    }
    for file, start in starts.items():
        team.write({file: BENCHMARK.format(start=start, line=f"print('{file} saw', *timm.SEEN)")})
    team.write({"plugged/timm_plugin.py": ""})
    _, job = team.job(embedded, "--project=preloaded", "plain", "plugged")
    assert [line for line in job["output"].splitlines() if " saw " in line] == [
        "plain/bench_plain.py saw None False",
        "plain/bench_variable.py saw set False",
        "plugged/bench_plugin.py saw None True",
    ]
    [error] = filter(None, (result["error"] for result in job["results"]))
    assert "timm.absent" in error and "plain/bench_missing.py:2" in error


def test_a_compared_snippet_imports_a_library_once_for_all_its_rounds(embedded, tmp_path):
    (tmp_path / "timm.py").write_text(LIBRARY)
    setup = "import os\nos.environ['MODE'] = 'set'\nimport timm\nassert timm.SEEN[0] == 'set'"
    result = embedded.result(
        setup=setup, stmt="1", against={}, env={"PYTHONPATH": str(tmp_path)}, budget=0.01, compare_budget=0.01
    )
    assert result["comparison"]["error"] is None and result["comparison"]["method"] == "turns"
    # Once in each side's first process, and once in the fork server of the rest.
    assert (tmp_path / "timm.py.log").read_text().count("imported") == 3
