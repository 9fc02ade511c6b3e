"""Which commit a local job is filed under, and which files a local benchmark runs among."""

import os

import pytest

from syncpoint.ci import CiError, local_checkout, local_suite
from syncpoint.contract.spec import JobSpec
from tests.support.repository import SLEEPER, Repository
from tests.support.service import environment

BENCHMARK = "benchmarks/bench_work.py"


@pytest.fixture(autouse=True)
def outside_ci(monkeypatch):
    for name in os.environ.keys() - environment().keys():
        monkeypatch.delenv(name)


@pytest.fixture
def repository(tmp_path, monkeypatch):
    made = Repository(tmp_path / "repository", SLEEPER | {".gitignore": "ignored*", "config.yaml": "a: 1"})
    monkeypatch.chdir(made.root)
    return made


def filed(file, **fields):
    notices = []
    spec = JobSpec(project="p", benchmarks=[{"name": "a", "stmt": "1"}], **fields)
    return local_checkout.with_revision(spec, file, notices.append), " ".join(notices)


def test_logs_and_checkpoints_leave_a_checkout_clean(repository):
    repository.write({"out/checkpoint.pt": "", "report.html": ""})
    spec, said = filed(repository.root / BENCHMARK)
    assert (spec.commit, spec.branch, spec.track) == (repository.git("rev-parse", "HEAD"), "main", True)
    assert spec.commit_time and not said


@pytest.mark.parametrize(
    "written, measured",
    [
        ("config.yaml", BENCHMARK),
        ("src/work/new.py", BENCHMARK),
        ("job.json", "job.json"),
        ("ignored.py", "ignored.py"),
    ],
)
def test_uncommitted_code_has_no_commit_and_no_history(repository, written, measured):
    repository.write({written: "changed"})
    spec, said = filed(repository.root / measured)
    assert (spec.commit, spec.track) == (None, False) and f"{written} is not committed" in said


def test_a_detached_head_keeps_its_commit_and_stays_out_of_the_history(repository):
    repository.git("switch", "--detach")
    spec, said = filed(None)
    assert spec.commit and not spec.track and "on no branch" in said


def test_a_jobs_own_commit_is_kept(repository):
    repository.write({"config.yaml": "changed"})
    spec, said = filed(None, commit="abc")
    assert (spec.commit, spec.track, said) == ("abc", True, "")


def test_a_script_outside_the_current_checkout_does_not_get_its_commit(repository, tmp_path):
    spec, said = filed(tmp_path / "train.py")
    assert (spec.commit, spec.track, said) == (None, True, "")


def test_a_file_has_its_repositorys_paths_and_settings_from_any_folder(repository, monkeypatch):
    monkeypatch.chdir("src")
    spec, _ = local_suite.of_file(repository.root / "src/.." / BENCHMARK, "pause")
    assert (spec.project, spec.suite.paths, spec.suite.budget) == ("team", [f"{BENCHMARK}::pause"], 0.02)


def test_ignored_files_are_linked_and_excluded_ones_are_absent(repository, tmp_path):
    settings = f"{SLEEPER['pyproject.toml']}\nexclude = 'vendored'"
    repository.write({"ignored_data/a.txt": "1", "vendored/b.py": "", "pyproject.toml": settings})
    local_suite.of_file(repository.root / BENCHMARK)[1].unpack(copy := tmp_path / "copy")
    assert (copy / "ignored_data/a.txt").read_text() == "1" and not (copy / BENCHMARK).is_symlink()
    assert not (copy / "vendored").exists() and not (copy / ".git").exists()


def test_without_git_environments_are_not_copied(tmp_path, monkeypatch):
    for name in ("bench_a.py", "lib/b.py", "env/pyvenv.cfg", "env/lib/c.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    assert set(local_suite.of_file(tmp_path / "bench_a.py")[1].files) == {"bench_a.py", "lib/b.py"}


def test_an_import_root_outside_the_folder_is_named(repository):
    repository.write({"pyproject.toml": "[tool.syncpoint]\nimport-roots = '../other'"})
    with pytest.raises(CiError, match=r"\.\./other, which \[tool.syncpoint\] names, is outside"):
        local_suite.of_file(repository.root / BENCHMARK)
