"""A service to measure through, and tables to print."""

import contextlib
import os
import tempfile
from pathlib import Path

from tests.support.service import Service


@contextlib.contextmanager
def idle_service():
    """Embedded, with its worker ready. Set BENCHMARK_DATA to a folder to keep the jobs."""
    with tempfile.TemporaryDirectory() as folder:
        data = Path(os.environ.get("BENCHMARK_DATA", folder)).absolute()
        with Service(Path(folder), "up", "--data", data) as service:
            service.wait_for_log("Worker ready")
            yield service


def succeeded(job):
    assert job["status"] == "succeeded", job["error"]
    return job["results"]


def print_hardware(result):
    facts = result["environment"]
    print(
        f"{result['device']}, driver {facts.get('driver')}, CUDA {facts.get('cuda')}, "
        f"torch {facts['torch']}, Python {facts['python']}, {facts['cpu']}\n"
    )


def print_table(headings, rows):
    for row in (headings, ["---", *["---:"] * (len(headings) - 1)], *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)
