"""Makes the job for a script that is named on the command line."""

import os
from collections.abc import Mapping
from pathlib import Path

from syncpoint.cli.common import CommandError
from syncpoint.contract.parsing import InvalidInputError, validate_job
from syncpoint.contract.spec import JobSpec
from syncpoint.protocol.script import LAUNCHERS, ONE_RANK

_DEFAULT_PROJECT = "local"
# A real start-up can download and compile for a long time, and Ctrl-C gives the report so far.
TIMEOUT_SECONDS = 3_600
_OPTIONS = {"step": "--step", "steps": "--steps", "timeout": "--timeout", "name": "--name", "module": "-m"}


def script_job(
    program: str, is_module: bool, settings: Mapping[str, object], name: str | None, timeout: float
) -> JobSpec:
    if not is_module:
        _check_file(program)
    script = {"module" if is_module else "file": program, **settings}
    name = name or (program if is_module else Path(program).name)[-200:]
    try:
        return validate_job(
            {
                "project": _DEFAULT_PROJECT,
                "timeout": timeout,
                "benchmarks": [{"name": name, "script": script}],
            }
        )
    except InvalidInputError as error:
        problem = error.fields[0]
        field = problem.field.rpartition(".")[2]
        raise CommandError(f"{_OPTIONS.get(field, field)} {problem.message}") from error


def _check_file(program: str) -> None:
    path = Path(program)
    if path.suffix == ".ipynb":
        raise CommandError("In a notebook, run %load_ext syncpoint.local, and start a cell with %%syncpoint.")
    if os.path.isdir(program):  # noqa: PTH112 (a Path raises for a name that is too long)
        raise CommandError(f"{program} is a folder. Name the script in it, or a package with -m.")
    if os.path.isfile(program):  # noqa: PTH113
        return
    if path.name.startswith("python"):
        raise CommandError(
            "Leave out python, as in: syncpoint profile train.py. Choose another with --python."
        )
    if path.name in LAUNCHERS:
        raise CommandError(f"{program} starts ranks in other processes. {ONE_RANK}")
    raise CommandError(f"There is no file named {program}.")
