"""`--html` and `--project`, and `syncpoint measure` on a benchmark file."""

import json
import secrets
import shlex

import pytest

from tests.support import accounts
from tests.support.repository import SLEEPER, Repository
from tests.support.service import Program, medians, run_cli

BENCHMARK = "benchmarks/bench_work.py"
SNIPPET = {"project": "in-the-file", "benchmarks": [{"name": "sum", "stmt": "1 + 1", "budget": 0.02}]}
LOOSE_FILES = {
    "clock.py": SLEEPER["src/work/clock.py"],
    "data/milliseconds.txt": "3",
    "bench_loose.py": """
from pathlib import Path
from clock import sleep
from syncpoint.suite import benchmark

@benchmark(params={"n": [1, 2]}, budget=0.02)
def read(n):
    milliseconds = n * int(Path("data/milliseconds.txt").read_text())
    return lambda: sleep(milliseconds / 1000)

@benchmark
def other():
    raise AssertionError("it was not asked for")
""",
}


@pytest.fixture
def project():
    return f"shared {secrets.token_hex(4)}"


@pytest.fixture
def folder(tmp_path):
    """Is in no repository, and has a job file."""
    for name, text in (LOOSE_FILES | {"job.json": json.dumps(SNIPPET)}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def measure(folder, *arguments, **settings):
    return run_cli("measure", "--cpu", *arguments, cwd=folder, **settings)


def files_in(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_a_benchmark_file_is_measured_with_its_neighbours_and_its_data_and_no_git(folder):
    before = files_in(folder)
    done = measure(folder, "bench_loose.py::read", "--json", "--html", "report.html", PATH="")
    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads(done.stdout)["results"]
    assert [medians(one)["wall"] for one in results] == pytest.approx([0.003, 0.006], rel=0.01)
    assert {(one["file"], one["benchmark"]) for one in results} == {("bench_loose.py", "read")}
    assert files_in(folder) == before | {"report.html"}
    assert "6.00 ms" in (folder / "report.html").read_text()


def test_any_other_python_file_is_pointed_to_profile_and_is_not_run(folder):
    (folder / "my train.py").write_text("open('ran', 'w')")
    done = measure(folder, "my train.py")
    assert done.returncode == 2 and "syncpoint profile 'my train.py'" in done.stderr
    assert not (folder / "ran").exists()


def test_a_script_that_is_only_named_like_a_benchmark_file_is_pointed_to_profile_too(folder):
    (folder / "bench_script.py").write_text("x = 1")
    done = measure(folder, "bench_script.py")
    assert done.returncode == 1 and "There is no benchmark in bench_script.py" in done.stdout
    assert "syncpoint profile bench_script.py" in done.stderr


def test_what_is_bound_to_fail_is_refused_before_anything_is_measured(folder, sqlite_server):
    ours = sqlite_server.client_settings
    viewer = accounts.new_token(sqlite_server.http, role="viewer")["secret"]
    submitter = accounts.new_token(sqlite_server.http, role="submitter")["secret"]
    for arguments, settings, words in (
        (["--html", "absent/report.html"], {}, "there is no folder absent"),
        (["--html", "clock.py"], {}, "would replace clock.py"),
        (["--project", "a/b"], ours, 'cannot contain "/"'),
        (["--project", "p"], {"SYNCPOINT_URL": sqlite_server.url}, "Set SYNCPOINT_TOKEN"),
        (["--project", "p"], ours | {"SYNCPOINT_TOKEN": viewer}, "Only a submitter"),
        (["--project", "mistyped"], ours | {"SYNCPOINT_TOKEN": submitter}, "no project named 'mistyped'"),
    ):
        done = measure(folder, "job.json", *arguments, **settings)
        assert (done.returncode, done.stdout) == (2, "") and words in done.stderr, done.stderr


def test_a_committed_benchmark_is_stored_under_its_commit_and_an_edited_one_under_none(
    tmp_path, sqlite_server, project
):
    repository = Repository(tmp_path, SLEEPER)

    def stored():
        done = measure(tmp_path, BENCHMARK, "--json", "--project", project, **sqlite_server.client_settings)
        assert done.returncode == 0, done.stdout + done.stderr
        job_id = json.loads(done.stdout)["id"]
        assert f"{sqlite_server.url}/jobs/{job_id}" in done.stderr
        return sqlite_server.job(job_id), done.stderr

    commit, (clean, _) = repository.git("rev-parse", "HEAD"), stored()
    assert (clean["commit"], clean["project"], clean["measured_elsewhere"]) == (commit, project, True)
    assert repository.git("status", "--porcelain") == ""
    repository.edit("src/work/pace.py", "0.002", "0.004")
    edited, said = stored()
    assert edited["commit"] is None and "src/work/pace.py is not committed" in said
    assert medians(edited["results"][0])["wall"] == pytest.approx(0.004, rel=0.01)
    [point] = sqlite_server.items(project, "history", metric="wall")
    assert (point["commit"], point["job"]) == (commit, clean["id"])

    def page():
        return sqlite_server.http.get(f"/jobs/{edited['id']}").raise_for_status().text

    assert "cannot be run again here" in page() and "Run again" not in page()
    repository.git("add", "--all")
    archive = tmp_path.with_suffix(".tar")
    repository.git("archive", f"--output={archive}", repository.git("write-tree"))
    sqlite_server.http.post("/api/v1/sources", content=archive.read_bytes()).raise_for_status()
    assert "Run again" in page()


def test_a_result_outlives_a_failed_upload_and_is_sent_later_once(folder, sqlite_server, project):
    waits = "import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)"
    job = SNIPPET | {"benchmarks": [SNIPPET["benchmarks"][0] | {"setup": waits}]}
    (folder / "job.json").write_text(json.dumps(job))
    token = accounts.new_token(sqlite_server.http, role="admin")
    settings = sqlite_server.client_settings | {"SYNCPOINT_TOKEN": token["secret"]}
    arguments = ("measure", "job.json", "--cpu", "--project", project, "--html", "report.html")
    with Program(folder, *arguments, **settings) as measuring:
        measuring.wait_for_log("running the set-up")
        sqlite_server.api("DELETE", f"tokens/{token['id']}", 204)
        (folder / "go").touch()
        assert measuring.process.wait(120) == 2
    assert "Job succeeded" in measuring.log() and (folder / "report.html").exists()
    later = shlex.split(measuring.wait_for_log("To send it later: syncpoint (.*)")[1])
    for _ in range(2):
        done = run_cli(*later, "--json", cwd=folder, **sqlite_server.client_settings)
        assert done.returncode == 0, done.stderr
    [stored] = sqlite_server.api("GET", "jobs", params={"project": project})["items"]
    assert stored["id"] == json.loads(done.stdout)["id"] and stored["measured_elsewhere"]
    assert len(sqlite_server.items(project, "history", metric="wall")) == 1


def test_what_json_printed_can_be_stored_afterwards(folder, sqlite_server):
    printed = measure(folder, "job.json", "--json").stdout
    done = run_cli("submit", "-", stdin=printed, **sqlite_server.client_settings)
    assert done.returncode == 0, done.stderr
    stored = sqlite_server.job(json.loads(printed)["id"])
    assert stored["measured_elsewhere"] and stored["project"] == SNIPPET["project"]


def test_submit_saves_the_workers_result_as_a_page(folder, embedded):
    done = run_cli("submit", "job.json", "--json", "--html", "r.html", cwd=folder, **embedded.client_settings)
    assert done.returncode == 0, done.stderr
    page = (folder / "r.html").read_text()
    assert json.loads(done.stdout)["id"] in page and "Measured elsewhere" not in page
