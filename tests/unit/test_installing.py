"""The real uv, on a small Python that stands for a worker's. Its torch is a wheel of one line."""

import hashlib
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import uv

from syncpoint.runner.environments.installer import InstallerError, building, installing
from syncpoint.runner.environments.installer.cache import KEY_LENGTH, Cache
from syncpoint.runner.environments.messages import Build, Install
from syncpoint.runner.environments.package_index import PackageIndex
from syncpoint.settings import Settings, StartupError
from tests.support import wheels

UV = uv.find_uv_bin()
WORKERS = {"torch": "2.0+cpu", "pace": "2.0", "audio": "2.0"}
PROJECT = "[project]\nname = 'mine'\nversion = '1'\nrequires-python = '>=3.10'\n"


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with wheels.index(tmp_path_factory.mktemp("index")) as served:
        served.add("nvidia_cublas", "0.5")
        served.add("nvidia_cublas", "1")
        for version in ("2.0", "3.0"):
            served.add("torch", version, requires=["nvidia-cublas"])
            served.add("vision", version, requires=[f"torch=={version}"])
            served.add("audio", version, requires=[f"torch=={version}"])
            served.add("pace", version)
        served.add("mine", "9")
        served.add("plugin", "1", requires=["mine"])
        yield served


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("worker")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    own = [wheels.wheel(folder, "torch", "2.0+cpu"), wheels.wheel(folder, "pace", "2.0")]
    own.append(wheels.wheel(folder, "audio", "2.0", requires=["torch==2.0"]))
    subprocess.run([UV, "pip", "install", "-n", "--no-index", "-p", folder, *own], check=True)
    return str(folder / "bin/python")


@pytest.fixture
def install(index, python, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://{index.address}")
    monkeypatch.setattr(os, "nice", lambda _: None)

    def run(files, tree="head", below=python, here="."):
        """Takes the first file for `requirements`."""
        write(root := tmp_path / tree, files)
        file = str(root / next(iter(files)))
        request = Install(below, UV, str(root), str(root / here), file, str(tmp_path / "cache"), 10**9)
        prepared, lock = installing.install(request)
        os.close(lock)
        return prepared

    return run


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if text is not None:
            (root / name).write_text(textwrap.dedent(text))


def imported(prepared, name):
    code = f"import {name}; print({name}.__version__)"
    return subprocess.check_output([prepared.python, "-c", code], text=True).strip()


def test_a_package_that_needs_torch_gets_the_workers(install):
    prepared = install({"requirements.txt": "vision\npace>=3"})
    assert prepared.packages == WORKERS | {"vision": "2.0", "pace": "3.0"}
    assert [imported(prepared, name) for name in ("torch", "pace")] == ["2.0+cpu", "3.0"]
    assert not list(Path(prepared.python).parents[1].rglob("torch*"))


def test_a_pinned_torch_that_the_worker_has_brings_no_cuda_libraries(install):
    prepared = install({"requirements.txt": "nvidia-cublas==1\ntorch==2.0"})
    assert (prepared.python, prepared.own_packages) == (None, ["torch"])


def test_another_torch_is_installed_with_its_libraries_and_what_is_built_for_it(install):
    prepared = install({"requirements.txt": "torch>=3"})
    assert imported(prepared, "torch") == "3.0"
    assert prepared.packages == WORKERS | {"torch": "3.0", "audio": "3.0", "nvidia-cublas": "1"}


def test_includes_and_constraints_are_part_of_the_key_and_comments_are_not(install):
    files = {
        "deps/all.txt": "-r base.txt  # shared\n--constraint=../pins.txt",
        "deps/base.txt": "vision\npace",
    }
    first = install(files | {"pins.txt": "pace==3.0"}, "one")
    assert install(files | {"pins.txt": "\ufeff# Pins.\r\npace==3.0\r\n"}, "two").python == first.python
    assert install(files | {"pins.txt": "pace==2.0"}, "three").packages["pace"] == "2.0"
    assert (first.packages["pace"], first.files) == ("3.0", ["deps/all.txt", "deps/base.txt", "pins.txt"])


def test_hashes_are_checked(install, index):
    digest = hashlib.sha256(next(index.folder.rglob("pace-3.0*")).read_bytes()).hexdigest()
    text = "pace==3.0 \\\n    --hash=sha256:{}\n    # via mine\n"
    assert install({"requirements.txt": text.format(digest)}).packages["pace"] == "3.0"
    with pytest.raises(InstallerError, match="uv failed"):
        install({"requirements.txt": text.format("0" * 64)})


@pytest.mark.parametrize("line", ["-e .[fast]", "mine[all] @ file://${PROJECT_ROOT}"])
def test_the_project_gives_its_dependencies_and_is_never_installed(install, line):
    extras = "dependencies = ['plugin']\noptional-dependencies = {fast = ['pace>=3'], all = ['mine[fast]']}"
    prepared = install({"requirements.txt": line, "pyproject.toml": PROJECT + extras})
    assert prepared.packages == WORKERS | {"plugin": "1", "pace": "3.0"}


def test_a_setup_py_that_needs_torch_gives_its_dependencies(install):
    setup = "import importlib.util, setuptools\nassert importlib.util.find_spec('torch')\n"
    setup += "setuptools.setup(name='mine', install_requires=['pace==3.0'])"
    prepared = install({"requirements.txt": "-e .", "setup.py": setup}, below=sys.executable)
    assert prepared.own_packages == ["pace"]


def test_a_workspaces_member_is_imported_from_the_tree(install):
    workspace = (
        "dependencies = ['lib']\n[tool.uv]\nworkspace.members = ['libs/*']\nsources.lib.workspace = true"
    )
    member = PROJECT.replace("mine", "lib") + "dependencies = ['pace>=3']"
    files = {"pyproject.toml": PROJECT + workspace, "libs/a/pyproject.toml": member, "libs/a/src/lib.py": ""}
    prepared = install(files)
    assert (prepared.import_roots, prepared.own_packages) == (["libs/a/src"], ["pace"])


def test_only_what_is_installed_from_a_pyproject_is_part_of_the_key(install):
    text = PROJECT + "dependencies = ['pace>=3']\n"
    first = install({"pyproject.toml": text}, "one")
    second = install({"pyproject.toml": text + "optional-dependencies.a = ['vision']\n[tool.ruff]"}, "two")
    assert second.python == first.python


def test_a_lock_is_followed_to_its_own_index(install, index, tmp_path, monkeypatch):
    write(tmp_path / "head", {"pyproject.toml": PROJECT + "dependencies = ['vision<3', 'pace']"})
    subprocess.run([UV, "lock", "-n", "-p", sys.executable], cwd=tmp_path / "head", check=True)
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://{index.address}/empty")
    assert install({"uv.lock": None}).packages == WORKERS | {"vision": "2.0", "pace": "3.0"}


@pytest.mark.parametrize("text", ["-f wheels\nlocal", "wheels/local-1-py3-none-any.whl"])
def test_a_wheel_in_the_tree_is_cached_by_its_contents(install, tmp_path, text):
    for tree, code in {"one": "", "two": "", "three": "__version__ = 'edited'"}.items():
        wheels.wheel(tmp_path / tree / "wheels", "local", "1", code)
    one, two, three = (install({"requirements.txt": text}, tree) for tree in ("one", "two", "three"))
    assert (one.python, imported(three, "local")) == (two.python, "edited")


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "-f ${PROJECT_ROOT}/wheels/local\nlocal"},
        {"requirements.txt": "-f file://${PROJECT_ROOT}/wheels/local\nlocal"},
        {"requirements.txt": "--extra-index-url ./wheels\nlocal"},
        {"requirements.txt": "-i wheels\nlocal"},
        {"requirements.txt": "local", "pyproject.toml": "[tool.uv.pip]\nfind-links = ['wheels/local']"},
        {"requirements.txt": "local", "uv.toml": "extra-index-url = ['./wheels']"},
    ],
)
def test_a_wheel_that_is_added_to_the_tree_is_found_however_its_folder_is_named(install, tmp_path, files):
    for version in ("1", "2"):
        for listed in {"1", version}:
            folder = wheels.wheel(tmp_path / version / "wheels/local", "local", listed).parent
        links = [f'<a href="{file.name}"></a>' for file in folder.iterdir()]
        (folder / "index.html").write_text("".join(links))
        assert imported(install(files, version), "local") == version


def test_a_setup_py_may_take_its_dependencies_from_any_file(install):
    setup = "import setuptools\nlisted = [open('deps/base').read()]\n"
    setup += "setuptools.setup(name='mine', packages=[], install_requires=listed)"
    files = {"requirements.txt": "-e .", "setup.py": setup, "deps/base": "pace==2.0", "model.py": "1"}
    changes = {"one": {}, "two": {"deps/base": "pace==3.0"}, "three": {"model.py": "2"}}
    one, two, three = (install(files | changed, tree, sys.executable) for tree, changed in changes.items())
    assert [imported(prepared, "pace") for prepared in (one, two)] == ["2.0", "3.0"]
    assert three.python == one.python


def test_a_folder_that_is_built_from_sources_outside_it_is_cached_by_those_too(install):
    setup = "import setuptools, shutil\nshutil.copy('../csrc/kernel.c', 'kernel.py')\n"
    setup += "setuptools.setup(name='kernel', version='1', py_modules=['kernel'])"
    files = {"requirements.txt": "./kernels", "kernels/setup.py": setup}
    files["uv.toml"] = "no-build-isolation = true"
    one, two = (
        install(files | {"csrc/kernel.c": f"__version__ = {tree!r}"}, tree, sys.executable)
        for tree in ("one", "two")
    )
    assert (imported(one, "kernel"), imported(two, "kernel")) == ("one", "two")
    assert one.contents != two.contents


def test_the_workers_pythonpath_hides_nothing_that_was_installed(install, tmp_path, monkeypatch):
    write(tmp_path / "modules", dict.fromkeys(("pace.py", "audio.py"), "__version__ = 'module'"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "modules"))
    cached = install({"requirements.txt": "pace==3.0"})
    command = "uv pip install --no-cache nvidia-cublas"
    built = building.build(Build(cached.python, UV, str(tmp_path), command, str(tmp_path / "own")))
    for prepared in (cached, built):
        assert [imported(prepared, name) for name in ("pace", "audio")] == ["3.0", "module"]


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("requirements.txt", "--index-url {}\npace==3.0", "theirs"),
        ("uv.toml", "[[index]]\nurl = '{}'\ndefault = true", "theirs"),
        ("requirements.txt", "-i https://pypi.org/simple\npace==3.0", "3.0"),
    ],
)
def test_the_operators_index_replaces_only_pypi(install, tmp_path, file, text, expected):
    with wheels.index(tmp_path / "theirs") as theirs:
        theirs.add("pace", "3.0", "__version__ = 'theirs'")
        prepared = install({"requirements.txt": "pace==3.0", file: text.format(f"http://{theirs.address}")})
    assert imported(prepared, "pace") == expected


def test_a_cuda_library_that_the_workers_torch_would_not_load_is_not_reported(install):
    with_cuda = install({"requirements.txt": "torch==3.0"}, "worker").python
    override = "dependencies = ['torch']\n[tool.uv]\noverride-dependencies = ['nvidia-cublas==0.5']"
    prepared = install({"pyproject.toml": PROJECT + override}, below=with_cuda)
    assert (prepared.packages["nvidia-cublas"], prepared.python) == ("1", None)


def test_an_editable_project_above_the_settings_is_imported_from_the_tree(install):
    files = {"perf/requirements.txt": "-e ..", "pyproject.toml": PROJECT, "src/mine.py": ""}
    assert install(files, here="perf").import_roots == ["src"]


def test_an_environment_that_a_benchmark_has_changed_is_made_again(install):
    first = install({"requirements.txt": "pace==3.0"})
    next(Path(first.python).parents[1].rglob("pace.py")).write_text("__version__ = 'edited'")
    assert imported(install({"requirements.txt": "pace==3.0"}), "pace") == "3.0"
    assert not Path(first.python).exists()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"requirements.txt": "-r requirements.txt"}, "requirements.txt includes itself"),
        ({"requirements.txt": "-r other.txt"}, "other.txt cannot be read"),
        ({"requirements.txt": "-e ./vendor"}, "./vendor, which is not in the uploaded tree"),
        ({"poetry.lock": ""}, "should be a requirements file, a uv.lock or a pyproject.toml"),
        ({"pyproject.toml": "[project"}, "pyproject.toml is not valid TOML"),
        ({"pyproject.toml": PROJECT + "dependencies = 1"}, "has the wrong form"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(install, files, cause):
    with pytest.raises(InstallerError, match=cause):
        install(files)


def test_what_a_build_installs_stays_in_its_own_environment(install, tmp_path):
    cached = install({"requirements.txt": "pace==3.0"})
    command = "python -c 'import pace, torch'\nuv pip install --no-cache pace==2.0"
    built = building.build(Build(cached.python, UV, str(tmp_path), command, str(tmp_path / "own")))
    assert (imported(built, "pace"), imported(cached, "pace")) == ("2.0", "3.0")
    assert built.packages == cached.packages | {"pace": "2.0"}


def fill(folder, downloads):
    (folder / "package").write_bytes(bytes(1_000))


def test_the_least_recently_used_is_evicted_unless_it_is_in_use(tmp_path):
    cache, found = Cache(tmp_path, 3_500), {}
    for letter in "abcbd":
        found[letter], lock = cache.get(letter * KEY_LENGTH, fill)
        if letter != "a":
            os.close(lock)
    assert [letter for letter, folder in found.items() if folder.exists()] == ["a", "b", "d"]


def test_workers_that_want_one_environment_make_it_once(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda _: Cache(tmp_path, 1).get("a" * KEY_LENGTH, fill)[0], range(8)))
    assert len(set(found)) == 1 and (found[0] / "package").exists()


def test_what_a_killed_worker_left_is_removed_and_never_used(tmp_path):
    code = f"""
        import os, pathlib
        from syncpoint.runner.environments.installer.cache import Cache
        cache = Cache(pathlib.Path({str(tmp_path)!r}), 10**9)
        cache.get("a" * {KEY_LENGTH}, lambda *_: os.kill(os.getpid(), 9))
        """
    subprocess.run([sys.executable, "-c", textwrap.dedent(code)])
    [left] = tmp_path.glob("a*-*")
    assert (Cache(tmp_path, 10**9).get("a" * KEY_LENGTH, fill)[0] / "package").exists() and not left.exists()


def test_a_password_is_masked_wherever_the_output_is_cut():
    index, text = PackageIndex("https://ci:s3%2Fcret@index.invalid/simple"), "a s3/cret, s3%2Fcret s3"
    for cut in range(len(text)):
        first, held = index.split(text[:cut])
        assert first + "".join(index.split(held + text[cut:])) == "a ****, **** s3"


@pytest.mark.parametrize("url", ["ci:s3cret@index.invalid", "https://ci:s3cret/x@index.invalid"])
def test_a_wrong_index_is_refused_and_not_shown(monkeypatch, url):
    monkeypatch.setenv("SYNCPOINT_INDEX_URL", url)
    with pytest.raises(StartupError, match="SYNCPOINT_INDEX_URL should look like") as raised:
        Settings.from_environment()
    assert "s3cret" not in str(raised.value)
