"""What 1 GB of data costs: the server's memory, other writers' wait, and the time that it adds to a job.

    python -m benchmarks.data_files [--megabytes 1000] [--pairs 5] [--postgres]

Targets: the server grows by at most 100 MB, and cached data adds at most 2 s to a job. It needs no GPU.
"""

import argparse
import contextlib
import os
import statistics
import tempfile
import threading
import time
from pathlib import Path

import psutil

from benchmarks.common import print_table, server_on
from tests.support import servers
from tests.support.repository import SLEEPER, Repository
from tests.support.service import Program

BENCHMARK = """
    import os
    from syncpoint.suite import benchmark
    from work import pace

    @benchmark
    def pause():
        assert not os.environ["SIZE"] or os.path.getsize("weights.bin") == int(os.environ["SIZE"])
        return pace.pause
    """


def repository(folder, megabytes):
    settings = (
        f"\nenv.SIZE = '{megabytes * 10**6}'\ndata = ['weights.bin']" if megabytes else "\nenv.SIZE = ''"
    )
    own = {"pyproject.toml": SLEEPER["pyproject.toml"] + settings, "benchmarks/bench_work.py": BENCHMARK}
    team = Repository(folder, SLEEPER | own | {".gitignore": "*.bin\n*.log"})
    with (folder / "weights.bin").open("wb") as file:
        for _ in range(megabytes):
            file.write(os.urandom(10**6))
    return team


def peak_megabytes(pid):
    """The kernel's own high-water mark, which misses no brief peak."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1e3


@contextlib.contextmanager
def growth(program):
    """Yields a function that returns how far the peak has risen above the memory at the start, in MB."""
    pid = program.process.pid
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    before = psutil.Process(pid).memory_info().rss / 1024e3
    yield lambda: peak_megabytes(pid) - before


def run(folder, *arguments, **settings):
    """Returns a command's seconds, and its peak memory in MB."""
    started, peak = time.monotonic(), 0
    with Program(folder, *arguments, **settings) as program:
        while program.process.poll() is None:
            with contextlib.suppress(OSError, IndexError):
                peak = peak_megabytes(program.process.pid)
            time.sleep(0.02)
        assert program.process.returncode == 0, program.log()
    return time.monotonic() - started, peak


@contextlib.contextmanager
def other_writer(server):
    """Yields the seconds that each of its requests took."""
    waits, done = [], threading.Event()

    def write():
        while not done.wait(0.1):
            started = time.monotonic()
            server.api("PATCH", "projects/team", json={"description": str(started)})
            waits.append(time.monotonic() - started)

    (thread := threading.Thread(target=write)).start()
    try:
        yield waits
    finally:
        done.set()
        thread.join()


def measure(folder, database, megabytes, pairs):
    plain, heavy = repository(folder / "plain", 0), repository(folder / "heavy", megabytes)
    with (
        server_on(database) as server,
        Program(folder, "worker", "--cpu", TMPDIR=str(folder), **server.urls) as worker,
    ):
        worker.wait_for_log("Worker ready")

        def ci(team):
            return run(team.root, "ci", XDG_CACHE_HOME=str(folder), **server.client_settings)

        _, plain_peak = ci(plain)
        with growth(server) as server_growth, growth(worker) as worker_growth, other_writer(server) as waits:
            first_seconds, first_peak = ci(heavy)
            rows = [
                ("The server's memory grows by", f"{server_growth():.0f} MB"),
                ("The worker's memory grows by", f"{worker_growth():.0f} MB"),
                ("The client's memory grows by", f"{first_peak - plain_peak:.0f} MB"),
            ]
        times = [(ci(plain)[0], ci(heavy)[0]) for _ in range(pairs)]
        added = [with_data - without for without, with_data in times]
        usual = statistics.median(without for without, _ in times)
        rows += [
            ("Another writer's longest request meanwhile", f"{max(waits):.2f} s"),
            ("Hashing, uploading and fetching add", f"{first_seconds - usual:.1f} s"),
            ("`syncpoint ci` without data takes", f"{usual:.2f} s"),
            ("Cached data adds", f"{statistics.median(added):.2f} s ({min(added):.2f} to {max(added):.2f})"),
        ]
        return rows + (move(folder, server) if database == "sqlite" else [])


def move(folder, server):
    with servers.postgres() as url:
        steps = {
            "Backing up": run(folder, "backup", "last.db", **server.urls),
            "Restoring into Postgres": run(
                folder, "restore", "last.db", SYNCPOINT_DATABASE_URL=f"{url}/postgres"
            ),
        }
    return [
        (f"{step} takes", f"{took:.0f} s, and {peak:.0f} MB in all") for step, (took, peak) in steps.items()
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1_000)
    parser.add_argument("--pairs", type=int, default=5, help="of jobs, without data and with it")
    parser.add_argument("--postgres", action="store_true")
    options = parser.parse_args()
    database = "postgres" if options.postgres else "sqlite"
    with tempfile.TemporaryDirectory() as folder:
        rows = measure(Path(folder), database, options.megabytes, options.pairs)
    print_table([f"{options.megabytes:,} MB of data", database], rows)


if __name__ == "__main__":
    main()
