"""`gpu` and the other timers, against a kernel trace from another process: python -m benchmarks.accuracy"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import idle_service, print_hardware, print_table, succeeded
from benchmarks.workloads import KERNELS, WORKLOADS

# Each timer is held to the trace with the same cache state: do_bench and nvbench flush L2.
GROUPS = {
    "trace": ("Syncpoint", "event pair", "torch.utils.benchmark", "do_bench_cudagraph"),
    "cold trace": ("Syncpoint, cold", "do_bench", "nvbench"),
}
SMALL_MICROSECONDS = 100


def measure(peers):
    figures = {name: {} for name in WORKLOADS}
    with idle_service() as service:
        for timer, l2 in (("Syncpoint", "warm"), ("Syncpoint, cold", "cold")):
            benchmarks = [
                {"name": name, "setup": setup, "stmt": stmt, "l2": l2}
                for name, (setup, stmt) in WORKLOADS.items()
            ]
            for result in succeeded(service.run(*benchmarks, project="accuracy")):
                figures[result["benchmark"]][timer] = result["metrics"]["gpu"]["median"] * 1e6
                figures[result["benchmark"]]["launches"] = result["metrics"]["launches"]["median"]
    print_hardware(result)
    for kind in ("trace", *peers):
        with tempfile.NamedTemporaryFile() as file:
            command = [sys.executable, "-m", "benchmarks.peers", kind, file.name]
            peer = subprocess.run(command, capture_output=True, text=True)
            assert kind != "trace" or not peer.returncode, (peer.stderr, figures)
            if peer.returncode:
                print(f"{kind} did not run: {peer.stderr.strip()[-500:]}\n")
                continue
            for name, found in json.loads(Path(file.name).read_text()).items():
                figures[name] |= found
    return figures


def microseconds(value):
    return "–" if value is None else f"{value:,.{2 if value < 100 else 0}f}"


def mean_error(rows, timer, reference):
    if not all(timer in row for row in rows):
        return "–"
    absolute = statistics.mean(abs(row[timer] - row[reference]) for row in rows)
    relative = statistics.mean(abs(row[timer] / row[reference] - 1) for row in rows)
    return f"{absolute:.2f} ({relative:.1%})"


def misses(figures):
    for name, row in figures.items():
        for reference, (ours, *_) in GROUPS.items():
            allowed = max(0.4, 0.03 * row[reference]) if name in KERNELS else 0.06 * row[reference]
            if abs(row[ours] - row[reference]) > allowed:
                yield f"{name} ({ours}): {row[ours]:.2f} µs against {row[reference]:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peers", action="store_true", help="leave out the other timers")
    figures = measure(() if parser.parse_args().no_peers else ("timers", "nvbench"))
    small = [figures[name] for name in KERNELS if figures[name]["trace"] < SMALL_MICROSECONDS]
    means = {
        f"Mean error, single kernels under {SMALL_MICROSECONDS} µs": [
            row for row in small if row["launches"] == 1
        ],
        f"Mean error, all under {SMALL_MICROSECONDS} µs": small,
    }
    for reference, timers in GROUPS.items():
        extra = ["added by tracing"] if reference == "trace" else []
        columns = (reference, *extra, *timers)
        rows = [
            [name, *(microseconds(row.get(column)) for column in columns)] for name, row in figures.items()
        ]
        for label, chosen in means.items():
            rows.append(
                [label, "", *[""] * len(extra), *(mean_error(chosen, timer, reference) for timer in timers)]
            )
        print_table(["Workload", *columns], rows)
    print("Not single kernels:", "; ".join(name for name in KERNELS if figures[name]["launches"] > 1))
    print("Outside the target:", "; ".join(misses(figures)) or "none")


if __name__ == "__main__":
    main()
