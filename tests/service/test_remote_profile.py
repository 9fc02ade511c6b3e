"""`syncpoint profile --remote`, through a running service."""

import json

import pytest

from tests.support.repository import Repository
from tests.support.script_repository import TRAINER, settings
from tests.support.service import run_cli


def profile(service, folder, *arguments, **variables):
    return run_cli("profile", "--remote", *arguments, cwd=folder, **service.client_settings | variables)


@pytest.fixture
def folder(tmp_path):
    (root := tmp_path / "plain").mkdir()
    for name, text in TRAINER.items():
        (root / name).write_text(text)
    return root


def test_committed_code_joins_the_history_that_ci_keeps_and_an_edit_does_not(service, tmp_path):
    files = (
        TRAINER | settings("train.py --extra 0.01", project="remote") | {".gitignore": "data\n", "data/x": ""}
    )
    team = Repository(tmp_path / "team", files)
    done = profile(service, team.root, "--html", "page.html", team.root / "train.py", "--extra", "0.01")
    assert done.returncode == 0, done.stderr
    assert "A step takes 20.0 ms (loop" in done.stdout and "Descent.step() (train.py:10)" in done.stdout
    assert 'id="steps"' in (team.root / "page.html").read_text()
    (team.root / "page.html").unlink()
    assert team.ci(service).returncode == 0

    team.edit("train.py", "parse_args()", "parse_known_args()[0]")
    done = profile(service, team.root, "--json", "--steps=30", "-m", "train", "--data=data", "parts.py")
    [result] = json.loads(done.stdout)["results"]
    assert (result["series"], len(result["script"]["step_times"])) == (None, 30)
    assert "not all is committed: train.py" in done.stderr and "may lack it: data." in done.stderr
    [point] = service.items("remote", "history", metric="loop")
    assert (point["commit"], point["runs"]) == (team.git("rev-parse", "HEAD"), 2)


def test_without_git_the_folder_is_uploaded_but_for_what_is_hidden_or_installed(embedded, folder):
    (folder / ".env").write_text("KEY=secret")
    (folder / "env").mkdir()
    (folder / "env/pyvenv.cfg").write_text("")
    (folder / "outside").symlink_to("..")
    (folder / "list.py").write_text("import os\nprint(sorted(os.listdir()))")
    done = profile(embedded, folder, "--json", "list.py")
    job = json.loads(done.stdout)
    assert job["output"] == "['list.py', 'parts.py', 'timing.py', 'train.py']\n"
    assert (job["project"], job["results"][0]["series"]) == ("sandbox", None)


def test_a_script_that_fails_shows_its_traceback_and_exits_with_1(embedded, folder):
    (folder / "broken.py").write_text("x = 1\nx / 0")
    done = profile(embedded, folder, "broken.py")
    assert done.returncode == 1 and "ZeroDivisionError" in done.stdout and "x / 0" in done.stdout


def test_what_cannot_be_uploaded_is_refused_before_anything_is_sent(embedded, folder):
    def refusal(*arguments, **variables):
        done = profile(embedded, folder, *arguments, **variables)
        assert (done.returncode, "/jobs/" in done.stderr) == (2, False)
        return done.stderr

    (folder.parent / "other.py").write_text("")
    assert "is outside" in refusal("../other.py")
    assert "your home folder" in refusal("train.py", HOME=str(folder))
    assert "use --device or --worker" in refusal("--gpu=0", "train.py")
    with (folder / "weights.bin").open("wb") as sparse:
        sparse.truncate(10**11)
    assert "limit of 250 MB, which weights.bin passed" in refusal("train.py")


@pytest.mark.parametrize("arguments", [["train.py", "--lr", "3"], ["train.py", "a b"], ["-m", "train"]])
def test_measure_points_a_script_with_arguments_to_profile(folder, arguments):
    done = run_cli("measure", "--cpu", *arguments, cwd=folder)
    shown = " ".join(arguments).replace("a b", "'a b'")
    assert (done.returncode, f"run: syncpoint profile {shown}\n" in done.stderr) == (2, True)
