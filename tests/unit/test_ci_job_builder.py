"""The job that `syncpoint ci` makes of a real git repository."""

import json
import os

import pytest

from syncpoint.ci import CiError, revision, scaffold
from syncpoint.ci.git import Git
from syncpoint.ci.job_builder import CiOptions, JobBuilder
from tests.support.repository import Repository
from tests.support.service import environment

FILES = {"benchmarks/bench_a.py": "", "src/a.py": "old", ".gitignore": "*.log"}


@pytest.fixture
def repository(tmp_path, monkeypatch):
    for name in os.environ.keys() - environment():
        monkeypatch.delenv(name)
    made = Repository(tmp_path / "team", FILES)
    monkeypatch.chdir(made.root)
    return made


def build(options, notice):
    return JobBuilder(options, notice).job()


def built(**options):
    notices = []
    spec, trees = build(CiOptions(**{"project": "p"} | options), notices.append)
    return (
        spec,
        [{path: file.content.decode() for path, file in tree.files.items()} for tree in trees],
        notices,
    )


def test_with_the_same_benchmarks_the_base_keeps_its_requirements_and_the_rest_is_said(repository):
    lists = ["benchmarks/deps.txt", "benchmarks/requirements/gpu.txt"]
    others = ["benchmarks/bench_a.py", "benchmarks/model.py"]
    settings = {"pyproject.toml": f"[tool.syncpoint]\nrequirements = {lists[0]!r}"}
    repository.commit(settings | dict.fromkeys(lists + others, "old"))
    repository.write(dict.fromkeys(lists + others, "new"))
    _, (_, base), notices = built(base="main", same_benchmarks=True)
    assert [base[name] for name in lists + others] == ["old", "old", "new", "new"]
    assert any("the change to benchmarks/bench_a.py and benchmarks/model.py is not" in one for one in notices)


def test_the_working_tree_is_compared_with_the_commit_at_which_it_left_the_base(repository):
    fork = repository.commit({".gitattributes": "src export-ignore", "gone.py": ""})
    repository.commit({"src/later.py": ""})
    repository.git("checkout", "-b", "topic", fork)
    repository.write(
        {"src/a.py": "new", "new é.py": "", "run.log": "", "env/pyvenv.cfg": "", "env/lib/x.py": ""}
    )
    (repository.root / "gone.py").unlink()
    (repository.root / "data").symlink_to("/mnt/data")
    spec, (working, base), notices = built(base="main")
    assert working.keys() == {*FILES, ".gitattributes", "new é.py"} and working["src/a.py"] == "new"
    assert base == FILES | {".gitattributes": "src export-ignore", "gone.py": ""}
    assert (spec.suite.base_commit, spec.branch, spec.track) == (fork, "topic", False)
    assert (
        fork[:7] in notices[0] and "not uploaded: data" in notices[1] and "not all is committed" in notices[2]
    )
    assert "M src/a.py" in repository.git("status", "--short")


def test_a_clean_branch_is_tracked_and_a_detached_head_is_not(repository):
    head = repository.git("rev-parse", "HEAD")
    repository.write({"report.xml": "", "src/__pycache__/a.pyc": ""})
    spec, _, notices = built(reports=[repository.root / "report.xml"])
    assert (spec.commit, spec.branch, spec.track, notices) == (head, "main", True, [])
    assert spec.commit_time.timestamp() == int(repository.git("log", "--format=%ct"))
    repository.git("checkout", "--detach")
    spec, _, [notice] = built(reports=[repository.root / "report.xml"])
    assert (spec.commit, spec.track) == (head, False) and "--branch" in notice


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"GITHUB_SHA": "HEAD", "GITHUB_REF": "refs/heads/fix/x"}, ("HEAD", "fix/x", None)),
        (
            {"GITHUB_SHA": "HEAD", "GITHUB_REF": "refs/pull/7/merge", "GITHUB_HEAD_REF": "t"},
            ("HEAD~", "t", 7),
        ),
        ({"GITHUB_SHA": "HEAD~", "GITHUB_REF": "refs/heads/main"}, ("HEAD", "detached", None)),
        ({"CI_COMMIT_SHA": "HEAD", "CI_COMMIT_BRANCH": "dev"}, ("HEAD", "dev", None)),
        (
            {
                "CI_COMMIT_SHA": "HEAD",
                "CI_MERGE_REQUEST_IID": "3",
                "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME": "t",
            },
            ("HEAD", "t", 3),
        ),
    ],
)
def test_a_ci_services_variables_say_what_is_measured(repository, monkeypatch, tmp_path, variables, expected):
    commits = {"HEAD~": repository.git("rev-parse", "HEAD"), "HEAD": repository.commit()}
    repository.git("checkout", "--detach")
    (event := tmp_path / "event.json").write_text(
        json.dumps({"pull_request": {"head": {"sha": commits["HEAD~"]}}})
    )
    for name, value in (variables | {"GITHUB_EVENT_PATH": str(event)}).items():
        monkeypatch.setenv(name, commits.get(value, value))
    spec = built()[0]
    assert (spec.commit, spec.branch, spec.pull_request) == (commits[expected[0]], *expected[1:])


def test_a_local_branch_that_lags_behind_the_remotes_is_not_the_base(repository):
    repository.git("checkout", "-b", "topic")
    repository.git("update-ref", "refs/remotes/origin/main", upstream := repository.commit())
    repository.commit()
    assert built(base="main")[0].suite.base_commit == upstream


def test_a_shallow_clone_is_told_how_to_deepen(repository, tmp_path, monkeypatch):
    repository.git("checkout", "-b", "topic")
    repository.commit()
    repository.git("clone", "--depth=1", "--no-single-branch", repository.root.as_uri(), tmp_path / "shallow")
    monkeypatch.chdir(tmp_path / "shallow")
    with pytest.raises(CiError, match=r"git fetch --unshallow.*fetch-depth: 0"):
        built(base="main")
    Repository(tmp_path / "shallow").git("fetch", "--unshallow")
    assert built(base="main")[0].suite.base_commit == repository.git("rev-parse", "main")


def test_a_submodule_is_uploaded_as_each_side_pins_it(repository, tmp_path):
    repository.git("submodule", "add", Repository(tmp_path / "library", {"k.py": "1"}).root, "lib")
    repository.commit()
    Repository(repository.root / "lib").commit({"k.py": "2"})
    assert [tree["lib/k.py"] for tree in built(base="HEAD")[1]] == ["2", "1"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_are_relative_to_their_file(repository, monkeypatch, encoding):
    repository.write({"app/perf/bench_b.py": "", "app/lib/data/big.bin": "", "data/kept.txt": ""})
    settings = '[tool.syncpoint]\r\nproject = "é"\r\npaths = "perf"\r\n'
    settings += 'import_roots = ["lib", "../src"]\r\nexclude = ["data/"]\r\n'
    (repository.root / "app/pyproject.toml").write_bytes(
        f'{settings}thresholds.wall = "7,5 %"'.encode(encoding)
    )
    monkeypatch.chdir(repository.root / "app/perf")
    spec, [tree] = build(CiOptions(), print)
    assert (spec.project, spec.suite.paths, spec.suite.import_roots) == (
        "é",
        ["app/perf"],
        ["app/lib", "src"],
    )
    assert (spec.suite.working_directory, spec.suite.thresholds.fraction("wall")) == ("app", 0.075)
    assert [path for path in tree.files if "data" in path] == ["data/kept.txt"]
    monkeypatch.chdir(repository.root)
    spec, _ = build(CiOptions(paths=["app/perf/bench_b.py::x"]), print)
    assert (spec.project, spec.suite.paths) == ("é", ["app/perf/bench_b.py::x"])


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ("[tool.syncpoint]\nimport-root = 'x'", "did you mean import-roots"),
        ("[tool.syncpoint]\nthresholds.wall = 5", 'thresholds.wall: should be a percentage.*"5%"'),
        ("[tool.syncpoint]\npaths = ['nowhere']", "nothing to upload in nowhere"),
        ("[tool.syncpoint]\npaths = ['..']", "outside the repository"),
        ("[tool.syncpoint", "cannot be read"),
    ],
)
def test_bad_settings_name_the_cause(repository, settings, problem):
    repository.write({"pyproject.toml": settings})
    with pytest.raises(CiError, match=problem):
        built()


def test_init_adds_to_what_is_there_and_overwrites_nothing(repository):
    repository.write({"pyproject.toml": "[project]\nname = 'x'", "benchmarks/bench_example.py": "mine"})
    for _ in range(2):
        list(scaffold.write(repository.root, repository.root, 'a "b"', "gitlab", "main"))
    assert build(CiOptions(), print)[0].project == 'a "b"'
    assert (
        (repository.root / "pyproject.toml")
        .read_text()
        .startswith("[project]\nname = 'x'\n\n[tool.syncpoint]")
    )
    assert (repository.root / "benchmarks/bench_example.py").read_text() == "mine"


@pytest.mark.parametrize(
    ("remote", "address"),
    [
        ("git@git.test:team/code.git", "https://git.test/team/code.git"),
        ("ssh://git@git.test:2222/team/code", "https://git.test/team/code"),
        ("https://ci:secret@git.test:8443/team/code", "https://git.test:8443/team/code"),
        ("/srv/code.git", None),
    ],
)
def test_the_repositorys_address_comes_from_its_remote_without_a_password(tmp_path, remote, address):
    Repository(tmp_path / "remote", {"a": ""}).git("remote", "add", "origin", remote)
    found = revision.find(Git(tmp_path / "remote"), {"GITHUB_ACTOR": "ci"})
    assert (found.repository, found.submitter) == (address, "ci")
