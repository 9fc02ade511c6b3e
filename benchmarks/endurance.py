"""What a worker holds after many jobs: python -m benchmarks.endurance [postgres | sqlite] [--jobs N]

It needs root, since a worker hides its descriptors from its own user.
"""

import argparse

import psutil

from benchmarks.common import print_table, server_on
from tests.support.service import Program

STEPS = 5
WARM_UP_JOBS = 20
QUICK = {"name": "b", "stmt": "x + 1", "setup": "x = torch.ones(8)\nprint(x)", "budget": 0.005}
# A tenth of the jobs raise, and a tenth crash.
MIX = [QUICK] * 8 + [QUICK | {"stmt": "1 / 0"}, QUICK | {"stmt": "import os; os._exit(1)"}]


def holdings(worker):
    process = psutil.Process(worker.process.pid)
    [launcher] = process.children(recursive=True)
    each = [(f"{one.memory_info().rss / 1e6:.1f} MB", str(one.num_fds())) for one in (process, launcher)]
    return [*each[0], str(process.num_threads()), *each[1]]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("database", nargs="?", default="postgres")
    parser.add_argument("--jobs", type=int, default=1_000)
    options = parser.parse_args()
    rows, done = [], 0
    with (
        server_on(options.database) as server,
        Program(server.folder, "worker", "--cpu", **server.urls) as worker,
    ):
        for goal in (WARM_UP_JOBS, *(options.jobs * step // STEPS for step in range(1, STEPS + 1))):
            job_ids = [
                server.submit(MIX[number % len(MIX)], commit=f"c{number}") for number in range(done, goal)
            ]
            worker.wait_for_log(f"job {job_ids[-1]}: (succeeded|failed)", seconds=3_600, pause=1)
            rows.append([f"{(done := goal):,}", *holdings(worker)])
        succeeded = len(server.api("GET", "jobs", params={"status": "succeeded", "export": "json"})["items"])
    print(f"{succeeded:,} of {done:,} jobs succeeded\n")
    print_table(
        ["After jobs", "Worker's memory", "Descriptors", "Threads", "Fork server's memory", "Descriptors"],
        rows,
    )


if __name__ == "__main__":
    main()
