"""`syncpoint ci` on a real repository, through a running service."""

import json
from pathlib import Path
from xml.etree import ElementTree

import iniconfig
import pytest

from tests.support.github import stand_in
from tests.support.repository import SLEEPER, Repository


@pytest.fixture
def team(tmp_path):
    return Repository(tmp_path / "team", SLEEPER)


def history(service, project):
    items = service.http.get(f"/api/v1/projects/{project}/history", params={"metric": "wall"}).json()["items"]
    return [(item["benchmark"], item["branch"], item["commit"]) for item in items]


def test_a_harmful_change_fails_the_gate_and_is_reported_everywhere(networked, team, tmp_path):
    team.git("checkout", "-b", "topic")
    team.edit("src/work/pace.py", "0.002", "0.004")
    commit, files = team.commit(), {name: tmp_path / name for name in ("junit", "markdown", "summary")}
    with stand_in() as github:
        reports = ("--junit", files["junit"], "--markdown", files["markdown"])
        done = team.ci(
            networked, "--base=main", *reports, **github.variables, GITHUB_STEP_SUMMARY=str(files["summary"])
        )
    assert done.returncode == 1, done.stderr
    assert (
        "Regression: 1 slower." in done.stdout
        and "::error file=benchmarks/bench_work.py,line=" in done.stdout
    )
    assert (
        ElementTree.parse(files["junit"])
        .find("testsuite/testcase/failure")
        .get("message")
        .startswith("Slower: wall +")
    )
    for text in (files["markdown"].read_text(), files["summary"].read_text(), github.comments[0]["body"]):
        assert "| `pause` | ▲ slower |" in text
    assert history(networked, "team") == [("pause", "topic", commit)]


def test_a_harmless_change_passes_with_its_new_and_removed_benchmarks_listed(embedded, team):
    body = "from syncpoint.suite import benchmark\n\n@benchmark\ndef {}():\n    return int"
    team.commit({"benchmarks/old_bench.py": body.format("old")})
    team.git("mv", "benchmarks/bench_work.py", "benchmarks/bench_moved.py")
    team.write({"benchmarks/old_bench.py": body.format("fresh"), "benchmarks/helper.py": "raise SystemExit"})
    status, job = team.job(embedded, "--base=main", "--project=harmless")
    assert (status, job["gate"]) == (0, "passed"), job["error"]
    moved, fresh = job["results"]
    assert (moved["comparison"]["verdict"], moved["comparison"]["method"]) == ("same", "turns")
    assert moved["comparison"]["metrics"]["wall"]["ratio"] == pytest.approx(1)
    assert fresh["comparison"] is None and fresh["metrics"]
    assert [[case["name"] for case in job[kind]] for kind in ("new", "removed")] == [["fresh"], ["old"]]
    assert history(embedded, "harmless") == []


def test_benchmarks_are_found_and_chosen_as_pytest_would(embedded, team):
    text = """
        import torch
        from syncpoint.suite import benchmark
        from . import sizes

        @benchmark(params={"shape": sizes.ALL, "dtype": [torch.float16, torch.int8]}, seed=9)
        def zeros(shape, dtype, device):
            assert isinstance(shape, tuple) and open("pyproject.toml")
            return torch.zeros(shape, dtype=dtype, device=device).clone
        """
    package = {
        "__init__.py": "",
        "sizes.py": "ALL = [(1, 2), (3, 4)]",
        "bench_a.py": text,
        "bench_b.py": text,
    }
    team.commit({f"benchmarks/deep/{name}": content for name, content in package.items()})
    status, job = team.job(embedded, "-k", "zeros and int8 and not 3", "--project=found")
    assert status == 0, job["error"]
    assert [(one["file"], one["line"], one["params"]) for one in job["results"]] == [
        (f"benchmarks/deep/bench_{name}.py", 5, {"shape": [1, 2], "dtype": "int8"}) for name in "ab"
    ]
    assert len({one["series"] for one in job["results"]}) == 2
    assert job["found"][0]["settings"]["seed"] == 9
    assert (
        "zeros (shape=[1, 2], dtype=int8) in benchmarks/deep/bench_b.py"
        in embedded.http.get(f"/jobs/{job['id']}").text
    )
    nothing = team.ci(
        embedded, "benchmarks/deep", "benchmarks/bench_work.py::other", PYTHONIOENCODING="ascii"
    )
    assert nothing.returncode == 2 and "There is no benchmark" in nothing.stdout
    assert "bench_*.py or *_bench.py" in nothing.stdout


BROKEN = {
    "missing": (
        "import sklearn_like.linear",
        "-m pip install sklearn_like. Or list it in the file that `requirements` names",
    ),
    "unrooted": ("import tucked_away", 'add "lib" to import-roots'),
    "syntax": ("\ndef f(:", "(benchmarks/bench_syntax.py:3)"),
    "segfault": (
        "@benchmark\ndef f():\n    import ctypes\n    return lambda: ctypes.string_at(0)",
        "(SIGSEGV) (benchmarks/bench_segfault.py:5)",
    ),
    "unreturned": ("@benchmark\ndef f():\n    pass", "must return the call to time"),
    "arguments": ("@benchmark\ndef f(batch):\n    pass", "missing a required argument: 'batch'"),
    "setting": ("@benchmark(threshold=1)\ndef f():\n    pass", "did you mean thresholds"),
    "method": ("class A:\n    @benchmark\n    def f(self):\n        pass", "would not be run"),
    "replaced": ("@benchmark\ndef f():\n    pass\n" * 2, "bench_replaced.py:2 would not be run"),
    "lazy": ("@benchmark\ndef f():\n    return lambda: (x for x in [1])", "only makes a generator"),
    "elsewhere": (
        "import sys\nsys.path.insert(0, 'CHECKOUT/lib')\nimport tucked_away\n"
        "@benchmark\ndef f():\n    return int",
        "lib/tucked_away.py, so the repository's own would not be measured",
    ),
    "installed": (
        "@benchmark\ndef f():\n    import iniconfig\n    return int",
        'Add "vendor" to import-roots',
    ),
}


def test_whatever_cannot_be_measured_is_status_2_with_its_cause_and_costs_no_other_result(embedded, team):

    head = "from syncpoint.suite import benchmark\n"
    team.write(
        {
            f"benchmarks/bench_{name}.py": head + text.replace("CHECKOUT", str(team.root))
            for name, (text, _) in BROKEN.items()
        }
    )
    own_copy = {f"vendor/iniconfig/{file.name}": "" for file in Path(iniconfig.__path__[0]).glob("*.py")}
    team.write({"lib/tucked_away.py": "", **own_copy})
    status, job = team.job(embedded)
    errors = {one["file"].removeprefix("benchmarks/bench_")[:-3]: one["error"] for one in job["results"]}
    assert (status, errors.pop("work")) == (2, None)
    assert {
        name: words if words in errors[name] else errors[name] for name, (_, words) in BROKEN.items()
    } == {name: words for name, (_, words) in BROKEN.items()}
    assert "syncpoint-" not in json.dumps([one["traceback"] for one in job["results"]])


def test_the_base_runs_with_its_own_folders_and_variables(embedded, team):
    team.edit("src/work/pace.py", "0.002", "float(__import__('os').environ['PAUSE'])")
    team.commit({"pyproject.toml": SLEEPER["pyproject.toml"] + "\nenv.PAUSE = 0.002"})
    team.git("mv", "src", "lib")
    team.git("mv", "benchmarks", "perf")
    team.edit("pyproject.toml", "0.002", "0.006\npaths = 'perf'\nimport-roots = 'lib'")
    done = team.ci(embedded, "--base=HEAD", "-k", "perf", PYTHONIOENCODING="cp1252")
    assert done.returncode == 1 and "Regression: 1 slower." in done.stdout, done.stdout + done.stderr


def test_a_base_that_crashes_is_never_a_pass(embedded, team):
    team.commit({"src/work/pace.py": "def pause():\n    raise KeyError('old')"})
    team.write(SLEEPER)
    status, job = team.job(embedded, "--base=HEAD")
    [result] = job["results"]
    assert (status, job["status"], result["error"]) == (2, "failed", None)
    assert result["comparison"]["error"] == "The baseline failed: KeyError: 'old' (src/work/pace.py:2)"


def test_a_job_waits_for_its_kind_of_device_while_others_pass_it(embedded, team):
    waiting = embedded.submit({"stmt": "pass"}, device="100%")
    assert embedded.run({"stmt": "pass", "budget": 0.01}, device="CPU")["status"] == "succeeded"
    assert embedded.job(waiting)["status"] == "queued"
    embedded.http.post(f"/api/v1/jobs/{waiting}/cancel")
    done = team.ci(embedded, "--device=gpu", "--queue-timeout=0.5", "--junit=report.xml")
    assert "No worker took the job" in (team.root / "report.xml").read_text()
    assert done.returncode == 2 and "It waits for one with the device 'gpu'; there is only CPU" in done.stderr


def test_a_gate_on_several_devices_reports_each_and_passes_only_if_all_do(embedded, team):
    done = team.ci(embedded, "--device=cpu", "--device=H100", "--queue-timeout=3", "--junit=report.xml")
    assert done.returncode == 2 and "It waits for one with the device 'H100'" in done.stdout
    suites = ElementTree.parse(team.root / "report.xml").getroot()
    assert [(one.get("name").rpartition(" ")[2], one.get("tests"), one.get("errors")) for one in suites] == [
        ("cpu", "1", "0"),
        ("H100", "1", "1"),
    ]
    assert (suites.get("tests"), suites.get("errors")) == ("2", "1")
