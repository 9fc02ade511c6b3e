"""The Python in which the tests measure. `make test-measuring` names another than the one that runs them."""

import functools
import os
import subprocess
import sys
from pathlib import Path

MEASURING_PYTHON = Path(given) if (given := os.environ.get("SYNCPOINT_TESTS_PYTHON")) else None


@functools.cache
def torch_release():
    code = "from importlib.metadata import version; print(version('torch'))"
    version = subprocess.check_output([MEASURING_PYTHON or sys.executable, "-c", code], text=True)
    return tuple(map(int, version.split(".")[:2]))
