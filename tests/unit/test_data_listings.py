"""Which data files the client finds for each side, and what it says about those that it did not upload."""

import os

import pytest

from syncpoint.ci import CiError, data_files, file_hashes, missing_files, remote_script
from syncpoint.ci.job_builder import CiOptions, JobBuilder
from syncpoint.contract.benchmark import BenchmarkSpec
from syncpoint.jobs import derive
from tests.support.data_uploads import id_of
from tests.support.repository import Repository

IGNORED = [
    "w/a.pt",
    "w/b.log",
    "w/deep/c.pt",
    "top.pt",
    "odd [1].pt",
    "env/pyvenv.cfg",
    "env/x.pt",
    "w/.git/config",
]


@pytest.fixture
def team(tmp_path, monkeypatch):
    team = Repository(tmp_path / "team", {"benchmarks/bench_a.py": "", ".gitignore": "/w\n*.pt\nenv\n"})
    team.write({name: name for name in IGNORED})
    monkeypatch.chdir(team.root)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return team


def settings(*data, more=""):
    return {"pyproject.toml": f"[tool.syncpoint]\nproject = 'p'\ndata = {list(data)}\n{more}"}


def built(base=None):
    builder = JobBuilder(CiOptions(base=base), lambda message: None)
    return builder, *builder.job()


def contents(builder, listing):
    found = {}
    for path, file_id in listing.items():
        with builder.data.contents[file_id].on_disk() as file:
            found[path] = file.read_text()
        assert id_of(found[path].encode()) == file_id
    return found


@pytest.mark.parametrize(
    ("pattern", "paths"),
    [
        ("w/", ["w/a.pt", "w/deep/c.pt"]),
        ("./w/deep/../a.pt", ["w/a.pt"]),
        ("*.pt", ["odd [1].pt", "top.pt"]),
        ("odd [1].pt", ["odd [1].pt"]),
        ("w/**", ["w/a.pt", "w/deep/c.pt"]),
        ("**/?.pt", ["w/a.pt", "w/deep/c.pt"]),
    ],
)
def test_files_folders_and_patterns(team, pattern, paths):
    team.write(settings(pattern, more="exclude = '*.log'"))
    assert built()[1].suite.data == {path: id_of(path.encode()) for path in paths}


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("c.pt", "'c.pt', which matches no file"),
        (".git/config", "matches no file"),
        ("../elsewhere", "is outside"),
        ("~/weights", "name a link to it"),
        ("", "an empty path"),
    ],
)
def test_a_path_that_gives_nothing_is_named(team, pattern, cause):
    team.write(settings("top.pt", pattern))
    with pytest.raises(CiError, match=cause):
        built()


def test_only_links_that_git_does_not_track_are_followed(team, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "a.bin").write_text("a")
    (outside / "loop").symlink_to(outside)
    (team.root / "linked").symlink_to(outside)
    team.write(settings("linked"))
    assert list(built()[1].suite.data) == ["linked/a.bin"]
    team.commit()
    with pytest.raises(CiError, match="tracked links are not followed"):
        built()


def test_too_much_is_refused_before_anything_is_read(team, monkeypatch):
    team.write(settings("w"))
    os.truncate(team.root / "w/a.pt", 10**12)
    with pytest.raises(CiError, match=r"the limit is 10 GB. The largest: w/a.pt \(1,000.00 GB\)"):
        built()
    monkeypatch.setattr(data_files, "MAX_DATA_FILES", 2)
    with pytest.raises(CiError, match="more than the limit of 2 files"):
        built()


def test_the_base_has_its_own_tracked_files_and_the_same_ignored_ones(team):
    tracked = {"d/same": "same", "d/edited": "old", "d/removed": "gone", "d/make.py": "", "former": "former"}
    team.commit(settings("d", "former", "w/a.pt") | tracked | {"d/requirements.txt": ""})
    team.git("switch", "--create", "change")
    team.git("rm", "d/removed", "former")
    team.commit(settings("d", "top.pt") | {"d/edited": "new", "d/added": "added"})
    builder, spec, trees = built("main")
    shared = {"d/same": "same", "top.pt": "top.pt"}
    assert contents(builder, spec.suite.data) == shared | {"d/edited": "new", "d/added": "added"}
    own = {"d/edited": "old", "d/removed": "gone", "former": "former", "w/a.pt": "w/a.pt"}
    assert contents(builder, spec.suite.base_layout.data) == shared | own
    code = {".gitignore", "benchmarks/bench_a.py", "d/make.py", "d/requirements.txt", "pyproject.toml"}
    assert [set(tree.files) for tree in trees] == [code, code]
    assert derive.again(spec, []).suite == spec.suite
    assert derive.scheduled(spec, None).suite.data == spec.suite.data


def test_a_submodules_data_is_that_of_the_pinned_commit(team, tmp_path):
    models = Repository(tmp_path / "models", {"m.bin": "old"})
    team.git("submodule", "add", models.root, "models")
    team.commit(settings("models/*.bin"))
    Repository(team.root / "models").commit({"m.bin": "new"})
    builder, spec, trees = built("main")
    sides = [contents(builder, side.data) for side in (spec.suite, spec.suite.base_layout)]
    assert sides == [{"models/m.bin": "new"}, {"models/m.bin": "old"}]
    assert not any("models/m.bin" in tree.files for tree in trees)


def test_a_file_is_hashed_again_only_once_it_has_changed(team, monkeypatch):
    hashed, sha256 = [], file_hashes.sha256
    monkeypatch.setattr(file_hashes, "_SETTLED_SECONDS", -1)
    monkeypatch.setattr(file_hashes, "sha256", lambda file: hashed.append(file.name) or sha256(file))
    team.commit(settings("top.pt", "tracked.bin") | {"tracked.bin": "t"})
    assert built("main")[1] == built("main")[1] and hashed == ["top.pt", "tracked.bin"]
    before = (file := team.root / "top.pt").stat()
    file.write_text("TOP.PT")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert built()[1].suite.data["top.pt"] == id_of(b"TOP.PT")


def test_a_remote_script_gets_data_without_git(tmp_path, monkeypatch):
    for name, text in (settings("w.bin") | {"train.py": "", "w.bin": "w"}).items():
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    benchmark, said = BenchmarkSpec(name="t", script={"file": "train.py", "args": ["w.bin"]}), []
    spec, tree, _ = remote_script.job(benchmark, {}, [], said.append)
    assert spec.suite.data == {"w.bin": id_of(b"w")} and "w.bin" not in tree.files
    assert "a worker may lack it" not in " ".join(said)


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        ("FileNotFoundError: [Errno 2] No such file or directory: 'odd [1].pt' (a.py:3)", '["odd [1].pt"]'),
        ("FileNotFoundError: No such file or directory: w/a.pt (benchmarks/bench_a.py:3)", '["w/a.pt"]'),
        ("FileNotFoundError: benchmarks/../w/deep not found.", '["w/deep"]'),
        ("No such file or directory: '{root}/w/a.pt'", "an absolute path leads to the worker's own"),
        ("No such file or directory: 'w/absent.pt'", None),
        ("UnpicklingError: 'top.pt' is not a checkpoint", None),
        ("NameError: there is no env (benchmarks/bench_a.py:3)", None),
    ],
)
def test_a_file_that_was_not_uploaded_is_recognised_in_an_error(team, error, advice):
    team.write(settings("top.pt"))
    builder, spec, [tree] = built()
    job = builder.failure(None, error := error.format(root=team.root))
    job.spec = spec.document()
    missing_files.explain(job, team.root, tree)
    assert advice in job.error if advice else job.error == error


def test_a_past_commit_has_its_own_tracked_data_except_in_the_benchmarks_folder(team):
    old = team.commit({"m.bin": "old", "benchmarks/input.bin": "old"})
    team.commit(settings("**/*.bin", "top.pt") | {"m.bin": "new", "benchmarks/input.bin": "new"})
    builder, spec, [today] = built()
    tree, layout = builder.with_todays_benchmarks(old, today, dict(spec.suite))
    assert contents(builder, layout["data"]) == {
        "m.bin": "old",
        "benchmarks/input.bin": "new",
        "top.pt": "top.pt",
    }
    assert tree.files.keys().isdisjoint(layout["data"])
