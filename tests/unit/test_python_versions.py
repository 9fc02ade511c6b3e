"""The measuring process runs on Python 3.10, which CI does not have. ruff checks its syntax."""

import argparse
import contextlib
import inspect
import os
import subprocess
import sys
from pathlib import Path
from types import CodeType

import pytest

from syncpoint.python_versions import qualified_name_from_source

PACKAGES = ("estimate", "measure", "protocol", "python_versions", "snippets", "suite")


def type_errors(python, cache):
    """Without the installed packages mypy takes seconds, but has errors of its own under any Python."""
    options = ["--config-file=", "--no-site-packages", "--ignore-missing-imports", "--check-untyped-defs"]
    options += ["--python-version", python, "--cache-dir", cache]
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *options, *(f"--package=syncpoint.{name}" for name in PACKAGES)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"MYPYPATH": "worker:backend"},
        capture_output=True,
        text=True,
    )
    assert done.returncode < 2, done.stdout + done.stderr
    return {line for line in done.stdout.splitlines() if ": error:" in line}


def test_the_measuring_process_uses_nothing_of_the_standard_library_that_came_after_3_10(tmp_path):
    assert type_errors("3.10", tmp_path) - type_errors("3.11", tmp_path) == set()


def functions_in(code):
    for one in code.co_consts:
        if isinstance(one, CodeType):
            if one.co_name.isidentifier():
                yield one
            yield from functions_in(one)


@pytest.mark.parametrize("module", [argparse, contextlib, inspect])
def test_qualified_names_from_the_source_are_those_that_python_gives(module):
    functions = list(functions_in(compile(inspect.getsource(module), module.__file__, "exec")))
    assert any("<locals>" in one.co_qualname for one in functions)
    assert list(map(qualified_name_from_source, functions)) == [one.co_qualname for one in functions]


def test_code_whose_file_is_gone_or_broken_keeps_its_plain_name(tmp_path):
    (tmp_path / "broken.py").write_text("class A(:")
    for file in ("gone.py", "broken.py"):
        _, method = functions_in(compile("class A:\n    def run(self): ...", str(tmp_path / file), "exec"))
        assert qualified_name_from_source(method) == "run"
