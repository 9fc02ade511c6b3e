"""Data files, from `syncpoint ci` to the benchmark."""

import pytest

from tests.support import other_users
from tests.support.repository import SLEEPER, Repository
from tests.support.service import Service, run_cli

READER = """
    import os
    from pathlib import Path
    from syncpoint.suite import benchmark
    from work.clock import sleep

    @benchmark
    def pause():
        assert Path("weights/a.bin").read_text() == "weights"
        if os.path.exists("overwrite"):
            Path("weights/a.bin").chmod(0o644)
            Path("weights/a.bin").write_text("WEIGHTS")
        seconds = float(Path("pace.txt").read_text())
        return lambda: sleep(seconds)
    """


@pytest.fixture
def team(tmp_path):
    own = {"benchmarks/bench_work.py": READER, ".gitignore": "weights", "pace.txt": "0.002"}
    data = {"pyproject.toml": SLEEPER["pyproject.toml"] + "\ndata = ['weights', 'pace.txt']"}
    return Repository(tmp_path, SLEEPER | own | data | {"weights/a.bin": "weights"})


def test_a_change_to_tracked_data_is_measured_and_ignored_data_is_uploaded_once(embedded, team):
    team.write({"pace.txt": "0.004"})
    done = team.ci(embedded, "--base", "main")
    assert done.returncode == 1, done.stdout + done.stderr
    assert "Uploading 3 data files" in done.stderr and "Both sides get the same 1 data file" in done.stderr
    done = team.ci(embedded)
    assert done.returncode == 0 and "Uploading" not in done.stderr


def test_a_benchmark_that_writes_to_its_data_fails_and_harms_no_later_job(embedded, team):
    team.edit("benchmarks/bench_work.py", '"WEIGHTS")', '"WEIGHTS"); os.remove("overwrite")')
    team.write({"overwrite": ""})
    status, job = team.job(embedded)
    assert (status, job["results"]) == (2, []) and "weights/a.bin was changed while the job ran" in job[
        "error"
    ]
    (team.root / "overwrite").unlink()
    assert team.job(embedded)[0] == 0


def test_a_file_that_was_not_uploaded_is_named_in_every_report(embedded, team):
    team.edit("pyproject.toml", "'weights', ", "")
    done = team.ci(embedded, "--markdown", "report.md")
    assert done.returncode == 2 and 'data = ["weights/a.bin"]' in done.stdout
    assert "which was not uploaded" in (team.root / "report.md").read_text()


def test_a_remote_script_gets_data_and_the_same_advice(embedded, team):
    team.write({"train.py": "print(open('weights/a.bin').read())\nopen('more.bin')", "more.bin": ""})
    team.write({".gitignore": "weights\nmore.bin"})
    done = run_cli("profile", "--remote", "--cpu", "train.py", cwd=team.root, **embedded.client_settings)
    assert done.returncode == 1 and 'data = ["more.bin"]' in done.stdout, done.stdout + done.stderr


def test_measuring_here_reads_the_files_where_they_are(team):
    done = run_cli("measure", "--cpu", "benchmarks/bench_work.py", cwd=team.root)
    assert done.returncode == 0, done.stdout + done.stderr


def test_another_user_can_read_the_data_and_not_change_it(team):
    team.write({"overwrite": ""})
    with other_users.installation() as installed:
        settings = installed.settings | {"SYNCPOINT_RUN_AS": "nobody"}
        with Service(
            installed.folder / "up", "up", "--cpu", command=installed.command, **settings
        ) as service:
            status, job = team.job(service)
    assert (
        status == 2 and "PermissionError: [Errno 1] Operation not permitted: 'weights/a.bin'" in job["error"]
    )
