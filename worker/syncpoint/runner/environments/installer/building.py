"""Runs a tree's build, in an environment that only that tree uses.

A build often installs, as `pip install -e .` does. In a shared environment, both sides would then import the
extension that was built last, and so would later jobs.
"""

import os
import shlex
import subprocess
from pathlib import Path

from syncpoint.runner.environments.installer import InstallerError
from syncpoint.runner.environments.installer.packages import Python, VirtualEnvironment, versions
from syncpoint.runner.environments.messages import Build, Prepared

# Another worker of this host may be measuring meanwhile.
NICENESS = 10


def build(request: Build) -> Prepared:
    below, own = Python.ask(request.python), VirtualEnvironment(Path(request.folder))
    own.create(request.uv, below)
    # The `pip` further down the PATH would install into the worker's environment.
    pip = [str(own.python), "-m", "pip"]
    programs = {"pip": pip, "pip3": pip, "uv": [request.uv]}
    for name, command in programs.items():
        (file := own.python.with_name(name)).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        file.chmod(0o755)
    variables = os.environ | {
        "PATH": os.pathsep.join([str(own.python.parent), *os.get_exec_path()]),
        "VIRTUAL_ENV": str(own.folder),
    }
    # A base commit may be older than its suite's working directory.
    Path(request.working_directory).mkdir(parents=True, exist_ok=True)
    os.nice(NICENESS)
    # With -e, a command of several lines fails if any of them does.
    done = subprocess.run(["sh", "-ec", request.command], cwd=request.working_directory, env=variables)
    if status := done.returncode:
        how = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
        raise InstallerError(f"the command {how}")
    added = versions(own.installed())
    return Prepared(str(own.python) if own.was_added_to() else None, below.versions() | added, list(added))
