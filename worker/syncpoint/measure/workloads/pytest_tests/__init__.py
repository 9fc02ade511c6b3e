"""Makes a workload of a pytest-benchmark test.

search:   tells from their text which files have such tests. The worker and the client use it too
session:  runs pytest on one file, to list its benchmarks or to run one
settings: keeps the repository's options and plugins from disturbing that
names:    names each test for its history
fixture:  stands in for the `benchmark` fixture, with `stats`
calls:    makes the workload of what the fixture is given

A test cannot return its call, as a `@benchmark` does, because it may have opened blocks around it:

    with torch.no_grad(), torch.autocast("cuda"):
        benchmark(model, x)

Those apply to one thread, and end when the test goes on. So the fixture calls back: the whole task, with
its timing and its diagnosis, runs within `benchmark(...)`, on the test's own thread.
"""

import importlib.util
import sys

from syncpoint.protocol.failures import BenchmarkError


def require_pytest(file: str) -> None:
    """Call it before importing `session`."""
    if not importlib.util.find_spec("pytest"):
        raise BenchmarkError(
            f"{file} has pytest-benchmark tests, and pytest is not installed. Add it to the requirements, or "
            f"install it on the worker's host with: {sys.executable} -m pip install pytest"
        )
