"""The ways in which a team's CI reaches the gate: workflows, curl, a restart and its own Python."""

import importlib.util
import sys
import venv
import zipfile
from pathlib import Path

import pytest
import yaml

from syncpoint.sources.archive import MAX_ARCHIVE_BYTES, File, Tree
from tests.support.repository import SLEEPER, Repository
from tests.support.service import Program, Service, run_cli, wait_for
from tests.support.shell import bash

ROOT = Path(__file__).parents[2]


def test_init_writes_an_example_and_a_workflow_that_work(embedded, tmp_path):
    team = Repository(tmp_path / "fresh")
    assert run_cli("init", cwd=team.root).returncode == 0
    team.commit()
    workflow = yaml.safe_load((team.root / ".github/workflows/syncpoint.yml").read_text())
    *_, install, measure = workflow["jobs"]["benchmarks"]["steps"]
    done = bash(measure["run"], team.root / measure["working-directory"], BASE="", **embedded.client_settings)
    assert done.returncode == 0 and "Passed: 2 measured." in done.stdout, done.stderr

    client = tmp_path / "client"
    done = bash(install["run"], tmp_path, PIP_TARGET=str(client), PIP_NO_DEPS="1", **embedded.client_settings)
    assert done.returncode == 0, done.stderr
    assert zipfile.ZipFile(next(tmp_path.glob("syncpoint-*.whl"))).testzip() is None
    assert (client / "bin/syncpoint").exists() and (client / "syncpoint/ci/templates/github.yml").exists()


def test_the_nightly_workflow_measures_main_and_then_looks_for_alerts(embedded, tmp_path):
    team = Repository(tmp_path, SLEEPER)
    assert "--nightly" in run_cli("init", cwd=team.root).stdout
    run_cli("init", "--nightly", cwd=team.root)
    team.commit()
    workflow = yaml.safe_load((team.root / ".github/workflows/syncpoint-nightly.yml").read_text())
    checkout, *_, measure, bisect = workflow["jobs"]["nightly"]["steps"]
    assert checkout["with"] == {"ref": "main", "fetch-depth": 0} and "--open-alerts" in bisect["run"]
    for step in (measure, bisect):
        done = bash(
            f"{step['run']} -k pause", team.root / step["working-directory"], **embedded.client_settings
        )
        assert done.returncode == 0, done.stderr


def test_the_client_imports_neither_torch_nor_the_servers_packages(embedded, tmp_path):
    done = Repository(tmp_path, SLEEPER).ci(embedded, PYTHONPROFILEIMPORTTIME="1")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and "httpx2" in imported
    assert not imported & {"torch", "numpy", "sqlalchemy", "celery", "fastapi", "jinja2", "pynvml"}


def test_the_action_passes_its_inputs_as_text(embedded, tmp_path):
    team = Repository(
        tmp_path / "team", SLEEPER | {"my $(perf)/bench_b.py": SLEEPER["benchmarks/bench_work.py"]}
    )
    step = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]
    (tmp_path / "syncpoint").symlink_to(sys.prefix)
    inputs = dict.fromkeys(step["env"], "") | {"PATHS": "my $(perf)\n", "PROJECT": "a; b"}
    done = bash(step["run"], team.root, **inputs | embedded.client_settings, RUNNER_TEMP=str(tmp_path))
    assert done.returncode == 0, done.stderr
    assert '<testsuite name="a; b"' in (report := (tmp_path / "syncpoint.xml").read_text())
    assert 'file="my $(perf)/bench_b.py"' in report


def test_the_curl_recipe_finds_a_regression(embedded, tmp_path):
    team = Repository(tmp_path, SLEEPER)
    team.edit("src/work/pace.py", "0.002", "0.01")
    team.commit()
    done = bash(f"{ROOT}/examples/gate-with-curl.sh 'a \"b\\' HEAD~", team.root, **embedded.client_settings)
    assert done.returncode == 1 and "Regression: 1 slower." in done.stdout, done.stderr


def test_a_source_is_stored_once_and_a_bad_one_not_at_all(service):
    tree = Tree([("a.py", File(b"x = 1"))])
    answers = [service.http.post("/api/v1/sources", content=tree.to_archive()).json() for _ in range(2)]
    assert answers == [tree.describe().model_dump()] * 2
    assert service.http.get(f"/api/v1/sources/{answers[0]['id']}").json() == answers[0]
    for content, status, words in [
        (b"text", 422, "not a whole tar"),
        (bytes(MAX_ARCHIVE_BYTES + 1), 413, "50 MB"),
    ]:
        refused = service.http.post("/api/v1/sources", content=content)
        assert refused.status_code == status and words in refused.json()["message"]
    unknown = service.http.post("/api/v1/jobs", json={"project": "p", "suite": {"source": "0" * 64}})
    assert unknown.json()["message"].startswith("suite.source: has not been uploaded")
    both = {"project": "p", "suite": {"source": "0" * 64, "base": "0" * 64}}
    assert service.http.post("/api/v1/jobs", json=both).json() == unknown.json()


@pytest.fixture
def teams_python(tmp_path):
    """It has torch, a package of its own, and no Syncpoint."""
    venv.create(folder := tmp_path / "environment", symlinks=True)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "torch.pth").write_text(str(Path(importlib.util.find_spec("torch").origin).parents[1]))
    (packages / "teams_own.py").write_text("")
    return folder


def test_the_client_survives_a_restart_and_the_worker_uses_the_teams_python(tmp_path, teams_python):
    team = Repository(tmp_path / "team", SLEEPER | {"src/work/__init__.py": "import teams_own"})
    with Service(tmp_path, "server") as first:
        reports = ("ci", "--markdown", tmp_path / "report.md")
        client = Program(team.root, *reports, **first.client_settings)
        client.wait_for_log("Waiting for a worker")
    with client, Program(tmp_path, "worker", "--cpu", "--python", teams_python):
        client.wait_for_log("not answering")
        with Service(tmp_path, "server", port=first.url.rpartition(":")[2]) as second:
            wait_for(lambda: client.process.poll() is not None, "the client to end")
            assert client.process.returncode == 0, client.log()
            assert len(second.http.get("/api/v1/jobs").json()["items"]) == 1


def test_a_python_without_torch_says_what_to_install(tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    done = run_cli("worker", "--cpu", "--python", "bare", cwd=tmp_path)
    assert done.returncode == 2 and f"{tmp_path}/bare/bin/python -m pip install torch" in done.stderr
