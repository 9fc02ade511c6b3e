"""`requirements` and `build`, from a repository to the reports."""

import json
from urllib.parse import quote

import pytest

from tests.support import wheels
from tests.support.repository import SLEEPER, Repository
from tests.support.service import Program, Service, is_gone, wait_for

PASSWORD = 'open "se/same#17'
SETTINGS = SLEEPER["pyproject.toml"] + "\n"
FROM_A_PACKAGE = SLEEPER | {
    "src/work/pace.py": """
        import delay
        from work.clock import sleep

        def pause():
            sleep(delay.SECONDS)
        """,
    "requirements.txt": "delay==1.0\ntorch",
}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environments")
    with wheels.index(folder / "index", f"ci:{PASSWORD}") as index:
        for version, seconds in {"1.0": 0.002, "2.0": 0.004}.items():
            index.add("delay", version, f"SECONDS = {seconds}", requires=["torch"])
        settings = {
            "SYNCPOINT_INDEX_URL": f"http://ci:{quote(PASSWORD, safe='')}@{index.address}",
            "SYNCPOINT_ENVIRONMENTS_DIR": str(folder / "cache"),
        }
        with Service(folder, "up", "--cpu", **settings) as started:
            yield started


def report(service, job, kind):
    return service.http.get(f"/api/v1/jobs/{job['id']}/report", params={"format": kind}).text


def test_a_slower_version_fails_the_gate_even_in_the_change_that_adds_the_setting(service, tmp_path):
    team = Repository(tmp_path, FROM_A_PACKAGE)
    team.write({"pyproject.toml": SETTINGS + "requirements = 'requirements.txt'"})
    team.edit("requirements.txt", "1.0", "2.0")
    done = team.ci(service, "--base=main", "--json")
    job = json.loads(done.stdout)
    assert (done.returncode, job["unmeasured_changes"]) == (1, None), job["error"]
    compared = job["results"][0]["comparison"]
    assert compared["packages"] == [{"name": "delay", "baseline": "1.0", "candidate": "2.0"}]
    assert compared["method"] == "turns" and compared["metrics"]["wall"]["ratio"] == pytest.approx(
        2, rel=0.01
    )
    for text in (done.stderr, report(service, job, "markdown"), report(service, job, "junit")):
        assert "Packages that differ: delay 1.0 → 2.0." in text
    assert "<code>delay</code></th><td>1.0</td><td>2.0</td>" in service.http.get(f"/jobs/{job['id']}").text


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("torch<3", "torch<4"),
        ("einops==1 ; python_version >= '3.99'", "einops==2 ; python_version >= '3.99'"),
    ],
)
def test_a_change_that_leaves_both_sides_the_same_packages_is_not_measured(service, tmp_path, old, new):
    settings = {"pyproject.toml": SETTINGS + "requirements = 'requirements.txt'"}
    team = Repository(tmp_path, FROM_A_PACKAGE | settings | {"requirements.txt": f"delay==1.0\n{old}"})
    team.edit("requirements.txt", old, new)
    status, job = team.job(service, "--base=main")
    assert (status, job["unmeasured_changes"]) == (0, ["requirements.txt"]), job["error"]


def test_each_side_imports_its_own_build(service, tmp_path):
    build = "build = 'sed s,//,, csrc/delay.c > src/delay.py'"
    team = Repository(tmp_path, FROM_A_PACKAGE | {"pyproject.toml": SETTINGS + build})
    team.commit({"csrc/delay.c": "//SECONDS = 0.002", "csrc/unused.c": "// 1"})
    team.write({"csrc/delay.c": "//SECONDS = 0.004", "csrc/unused.c": "// 2"})
    status, job = team.job(service, "--base=main")
    assert (status, job["unmeasured_changes"]) == (1, ["csrc/unused.c"]), job["error"]
    assert job["results"][0]["comparison"]["build"]["sources"] == ["csrc/delay.c"]
    assert "Each side was built with `sed s,//,, csrc/delay.c" in report(service, job, "markdown")
    assert "<dt>Files that differ</dt><dd>csrc/delay.c</dd>" in service.http.get(f"/jobs/{job['id']}").text


def test_a_base_that_has_nothing_to_build_runs_unbuilt_and_says_so(service, tmp_path):
    team = Repository(tmp_path, SLEEPER | {"old.c": "// 1"})
    team.write({"pyproject.toml": SETTINGS + "build = 'cat old.c new.c'", "old.c": "// 2", "new.c": ""})
    done = team.ci(service, "--base=main")
    assert done.returncode == 0 and "the new one failed there, so it ran unbuilt." in done.stdout
    assert "Not measured: the change to old.c." in done.stdout


@pytest.mark.parametrize(
    ("old", "new", "start", "logged"),
    [
        (
            "build = 'echo no compiler; exit 3'",
            "",
            "The base could not be built: the command exited",
            "no compiler",
        ),
        (
            "",
            "requirements = 'requirements.txt'",
            "The new code could not install requirements.txt",
            "delay==7",
        ),
    ],
)
def test_a_failure_names_its_side_and_ends_with_the_log(service, tmp_path, old, new, start, logged):
    team = Repository(tmp_path, SLEEPER | {"pyproject.toml": SETTINGS + old, "requirements.txt": "delay==7"})
    team.write({"pyproject.toml": SETTINGS + new})
    status, job = team.job(service, "--base=main")
    assert status == 2 and job["error"].startswith(start) and logged in job["error"]


def test_the_password_reaches_neither_the_output_nor_the_benchmark(service, tmp_path):
    settings = "requirements = 'requirements.txt'\nbuild = 'env; cat $NETRC'"
    team = Repository(tmp_path, FROM_A_PACKAGE | {"pyproject.toml": SETTINGS + settings})
    check = "import os\nassert not [one for one in os.environ.items() if '17@' in one[1] or 'NETRC' in one]\n"
    team.edit("src/work/pace.py", "import delay", check + "import delay")
    status, job = team.job(service)
    assert status == 0 and 'password "****"' in job["output"], job["error"]
    assert job["results"][0]["environment"]["packages"]["delay"] == "1.0"
    assert "same%2317" not in (everything := json.dumps(job) + service.log()) and "same#17" not in everything


def test_a_build_shows_its_output_as_it_runs_and_can_be_cancelled(service, tmp_path):
    build = "build = 'setsid sleep 600 & echo daemon $!.; wait'"
    team = Repository(tmp_path / "team", SLEEPER | {"pyproject.toml": SETTINGS + build})
    with Program(team.root, "ci", "--project=cancelled", **service.client_settings) as client:
        [job] = wait_for(lambda: service.api("GET", "jobs", params={"status": "running"})["items"], "the job")
        daemon = int(service.wait_for_output(job["id"], r"daemon (\d+)\.")[1])
        client.stop()
    assert service.wait(job["id"])["status"] == "cancelled" and is_gone(daemon)
