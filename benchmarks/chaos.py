"""Jobs under random faults: python -m benchmarks.chaos [postgres] [sqlite] [--seed N]

Filling the disk needs the right to mount a file system, and is left out without it.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.common import print_table
from tests.support import chaos
from tests.support.cluster import Cluster

WORKERS = 4


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("databases", nargs="*", default=["postgres", "sqlite"])
    parser.add_argument("--jobs", type=int, default=500)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seconds-between-faults", type=float, default=6)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    went_wrong = False
    for database in options.databases:
        folder, began = Path(tempfile.mkdtemp(prefix="syncpoint-chaos-")), time.monotonic()
        with Cluster(folder, database == "postgres", WORKERS) as cluster:
            account = chaos.run(
                cluster, options.jobs, options.faults, options.seconds_between_faults, options.seed
            )
        print(
            f"{database}, seed {options.seed}, {time.monotonic() - began:.0f} s. The logs are in {folder}\n"
        )
        rows = [[name.replace("_", " "), str(len(found))] for name, found in account.wrongs().items()]
        rows += [
            [name.replace("_", " "), str(count)] for name, count in (account.endings + account.faults).items()
        ]
        rows += [["run again", str(account.run_again)]]
        rows += [
            [
                "longest from a worker's last report to the next start",
                f"{account.longest_recovery_seconds:.1f} s",
            ]
        ]
        print_table(["What", "Count"], rows)
        if wrongs := {name: found for name, found in account.wrongs().items() if found}:
            print(wrongs)
            went_wrong = True
    sys.exit(went_wrong)


if __name__ == "__main__":
    main()
