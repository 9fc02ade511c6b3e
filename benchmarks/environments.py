"""Whether the gate sees a slower dependency and a slower C++ extension, and what a cached environment costs.

    python -m benchmarks.environments [--runs N]

It needs a C++ compiler, and no network: the packages are wheels that it writes itself.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from datetime import datetime
from pathlib import Path

from benchmarks.common import idle_service, print_hardware, print_table, succeeded
from tests.support import wheels
from tests.support.repository import Repository
from tests.support.service import COMMAND, environment

SETTINGS = "[tool.syncpoint]\nproject = 'environments'\nbudget = 0.2\n"
REQUIREMENTS = "requirements = 'requirements.txt'\n"
BENCHMARK = """
    import torch
    from syncpoint.suite import benchmark

    import {module}

    @benchmark
    def work():
        x = torch.ones(64)
        return lambda: {module}.work(x)
    """
IN_PYTHON = "def work(x):\n    for _ in range({}):\n        y = x + 1\n    return y\n"
IN_CPP = """
    #include <torch/csrc/utils/pybind.h>
    #include <ATen/ops/add.h>

    PYBIND11_MODULE(native, module) {
      module.def("work", [](const at::Tensor& x) {
        at::Tensor y;
        for (int i = 0; i < 100; i++) y = at::add(x, 1);
        return y;
      });
    }
    """
SETUP = """
    from setuptools import setup
    from torch.utils.cpp_extension import BuildExtension, CppExtension

    native = CppExtension("native", ["native.cpp"])
    setup(ext_modules=[native], cmdclass={"build_ext": BuildExtension}, packages=[])
    """


def with_a_dependency(folder):
    for version, additions in {"1.0": 100, "1.1": 130, "1.2": 100}.items():
        wheels.wheel(folder / "wheels", "adder", version, IN_PYTHON.format(additions), requires=["torch"])
    files = {
        "pyproject.toml": SETTINGS + REQUIREMENTS,
        "requirements.txt": "--no-index\n--find-links wheels\nadder==1.0\n",
        "benchmarks/bench_work.py": BENCHMARK.format(module="adder"),
    }
    return Repository(folder, files)


def with_an_extension(folder):
    files = {
        "pyproject.toml": SETTINGS + "build = 'python setup.py build_ext --inplace'\n",
        "setup.py": SETUP,
        "native.cpp": IN_CPP,
        "benchmarks/bench_work.py": BENCHMARK.format(module="native"),
    }
    return Repository(folder, files)


def ci(service, team, *arguments):
    """`Repository.job` would give up before two C++ builds have ended."""
    command, variables = [*COMMAND, "ci", "--json", *arguments], environment(**service.client_settings)
    return json.loads(subprocess.run(command, cwd=team.root, env=variables, capture_output=True).stdout)


def gate(service, team, title, edit, runs):
    """Returns a row of the table: the jobs that failed the gate, and those whose report shows the change."""
    team.edit(*edit)
    jobs = [ci(service, team, "--base=main") for _ in range(runs)]
    team.git("checkout", ".")
    compared = [succeeded(job)[0]["comparison"] for job in jobs]
    shown = [one["packages"] or (one["build"] and one["build"]["sources"]) for one in compared]
    return [
        title,
        f"{sum(job['gate'] == 'regression' for job in jobs)} of {runs}",
        f"{sum(map(bool, shown))} of {runs}",
        ", ".join(f"{one['metrics']['wall']['ratio']:.2f}" for one in compared),
    ]


def seconds(service, team):
    job = ci(service, team)
    succeeded(job)
    started, finished = (datetime.fromisoformat(job[name]) for name in ("started_at", "finished_at"))
    return (finished - started).total_seconds()


def cached_cost(service, folder, runs):
    """Jobs with and without an environment take turns. Both time the same code."""
    plain = Repository(
        folder / "plain",
        {
            "pyproject.toml": SETTINGS,
            "adder.py": IN_PYTHON.format(100),
            "benchmarks/bench_work.py": BENCHMARK.format(module="adder"),
        },
    )
    teams = [with_a_dependency(folder / f"team-{number}") for number in range(3)]
    for number, team in enumerate(teams):
        team.edit("requirements.txt", "adder==1.0", f"adder==1.{number}")
        seconds(service, team)
    rows = []
    # A worker keeps the fork servers of two environments, so with three in turn it never has the right one.
    for title, turns in {"One of the worker's last two": teams[-1:], "Any other": teams}.items():
        added = [seconds(service, turns[run % len(turns)]) - seconds(service, plain) for run in range(runs)]
        rows.append([title, f"{statistics.median(added):.2f} s", f"{min(added):.2f} to {max(added):.2f} s"])
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
        with idle_service() as service:
            print_hardware(service.result(stmt="pass"))
            print_table(["A cached environment", "Adds", "Range"], cached_cost(service, folder, runs * 3))
            package, extension = (
                with_a_dependency(folder / "package"),
                with_an_extension(folder / "extension"),
            )
            changes = [
                (package, "A version with 30% more work", ("requirements.txt", "1.0", "1.1")),
                (package, "A version with the same code", ("requirements.txt", "1.0", "1.2")),
                (extension, "A C++ extension with 30% more work", ("native.cpp", "i < 100", "i < 130")),
            ]
            rows = [gate(service, *change, runs) for change in changes]
            print_table(["Change", "Failed the gate", "Named the package or the source", "wall ratios"], rows)


if __name__ == "__main__":
    main()
