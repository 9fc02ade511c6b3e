"""What `make run` asks of pip. A script that notes its arguments stands in for pip."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
INDEX = "https://download.pytorch.org/whl/cu126"


@pytest.fixture
def make(tmp_path):
    shutil.copy(ROOT / "Makefile", tmp_path)
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name, script in {
        "pip": 'echo "$@" >>asked; case "$*" in *typo*) exit 1; esac',
        "syncpoint": "",
        "pytest": 'echo "$SYNCPOINT_TESTS_PYTHON" "$@" >>asked',
    }.items():
        (tmp_path / ".venv/bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / ".venv/bin" / name).chmod(0o755)

    def run(*arguments):
        (tmp_path / "asked").write_text("")
        subprocess.run(
            ["make", *arguments], cwd=tmp_path, env={"PATH": os.environ["PATH"]}, capture_output=True
        )
        return [
            line.removeprefix("install --quiet ") for line in (tmp_path / "asked").read_text().splitlines()
        ]

    return run


@pytest.mark.parametrize("choice", [f"TORCH_INDEX={INDEX}", f"TORCH=torch==2.13.0 --index-url {INDEX}"])
def test_another_build_replaces_the_installed_one_and_is_remembered(make, choice):
    assert make("run") == ["torch==2.13.0 --editable .[server,worker]"]
    assert make("run", choice)[0] == f"--force-reinstall torch==2.13.0 --index-url {INDEX}"
    assert make("run", choice) == make("run") == []
    assert INDEX in make("models")[0]
    assert make("run", "TORCH_INDEX=")[0] == "--force-reinstall torch==2.13.0"


def test_torchvision_is_replaced_with_torch_and_a_choice_that_fails_is_not_kept(make, tmp_path):
    (tmp_path / ".venv/lib/python3.11/site-packages/torchvision").mkdir(parents=True)
    assert make("run", "TORCH=torch>=2.11,<2.12")[0] == "--force-reinstall torch>=2.11,<2.12 torchvision"
    assert len(make("run", "TORCH=typo")) == 1
    assert make("run") == []


def test_the_measuring_tests_exist_and_run_only_with_a_python_to_measure_in(make, tmp_path):
    make("test")
    assert make("test-measuring") == make("test-measuring", "MEASURING_PYTHON=missing") == []
    [asked] = make("test-measuring", "MEASURING_PYTHON=.venv/bin/pip")
    python, *arguments = asked.split()
    files = [ROOT / one for one in arguments if one.endswith(".py")]
    assert python == f"{tmp_path}/.venv/bin/pip" and files and all(map(Path.is_file, files))
