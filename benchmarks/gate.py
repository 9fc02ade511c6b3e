"""Whether the gate raises the right alarms: python -m benchmarks.gate RESULTS.jsonl [--seconds N] [CHANGE...]

Each trial edits the repository in `gated/` and runs `syncpoint ci` against its last commit. Trials that
the results file has are not run again, so the work can be split. The tables are of all that it has.
"""

import argparse
import itertools
import json
import multiprocessing
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from benchmarks.common import idle_service, print_hardware, print_table
from tests.support.repository import Repository

HARNESS, PLAIN = "src/harness.py", "benchmarks/bench_plain.py"
PEER_THRESHOLDS = (0.01, 0.05)
_STEP = "        output = step()\n"
_SLOWER_HOST = """\
        started = time.perf_counter()
        output = step()
        until = started + (time.perf_counter() - started) * 1.15
        while time.perf_counter() < until:
            pass
"""


class Change(NamedTuple):
    title: str
    trials: int
    workloads: tuple[str, ...]
    edits: tuple[tuple[str, str, str], ...]


CHANGES = {
    "none": Change(
        "None",
        30,
        ("small_mlp", "matmuls", "resnet18", "layer_norm", "training", "deep_mlp"),
        ((HARNESS, "def timed(", "# A comment, which moves every line.\ndef timed("),),
    ),
    "gpu": Change(
        "2% more GPU work", 10, ("deep_mlp", "matmuls", "layer_norm"), ((PLAIN, "WORK = 50", "WORK = 51"),)
    ),
    "host": Change(
        "15% more host time",
        10,
        ("small_mlp", "training", "resnet18", "deep_mlp"),
        ((HARNESS, _STEP, _SLOWER_HOST), (HARNESS, "def timed(", "import time\n\n\ndef timed(")),
    ),
    "item": Change(
        "One added `.item()`",
        6,
        ("small_mlp", "matmuls", "training", "layer_norm", "deep_mlp", "resnet18"),
        ((HARNESS, _STEP, _STEP + "        output.view(-1)[0].item()\n"),),
    ),
}


def file_of(workload):
    return "benchmarks/bench_vision.py" if workload == "resnet18" else PLAIN


def peer_median(root, workload):
    """Runs in a fresh process."""
    import runpy

    import torch
    from torch.utils.benchmark import Timer

    sys.dont_write_bytecode = True
    sys.path.insert(0, f"{root}/src")
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    call = runpy.run_path(f"{root}/{file_of(workload)}")[workload](device)
    return Timer("call()", globals={"call": call}).blocked_autorange().median


def run_trial(service, processes, repository, change, workload):
    def peer():
        with processes.Pool(1) as pool:
            return pool.apply(peer_median, (repository.root, workload))

    repository.git("checkout", "--", ".")
    before = peer()
    for edit in change.edits:
        repository.edit(*edit)
    peer_ratio = peer() / before
    started = time.perf_counter()
    _, job = repository.job(service, "--project=gate", "--base=HEAD", f"{file_of(workload)}::{workload}")
    seconds = time.perf_counter() - started
    assert job["status"] == "succeeded", job["error"]
    [result] = job["results"]
    gained = [stall["finding"] for stall in result["comparison"]["stalls"] if stall["change"] == "gained"]
    is_added = ".item()" in (repository.root / HARNESS).read_text()
    expected = [[HARNESS, repository.line_of(HARNESS, ".item()")]] if is_added else []
    return {
        "workload": workload,
        "seconds": seconds,
        "peer_ratio": peer_ratio,
        "has_right_stalls": [[finding["file"], finding["line"]] for finding in gained] == expected,
        **{name: result[name] for name in ("comparison", "device", "environment")},
    }


def measure(file, names, seconds):
    done = Counter(trial["change"] for trial in read(file))
    planned = [
        (number / CHANGES[name].trials, name, workload)
        for name in names
        for number, workload in zip(range(CHANGES[name].trials), itertools.cycle(CHANGES[name].workloads))
        if number >= done[name]
    ]
    if not planned or not seconds:
        return
    processes = multiprocessing.get_context("forkserver")
    # Not torch.utils.benchmark itself, which looks for CUDA as it is imported and so spoils every fork.
    processes.set_forkserver_preload(["benchmarks.common", "setuptools", "torchvision"])
    with idle_service() as service, tempfile.TemporaryDirectory() as folder:
        repository = Repository(shutil.copytree(Path(__file__).with_name("gated"), Path(folder, "gated")))
        repository.commit()
        deadline = time.monotonic() + seconds
        # Interleaved, so that a part of the work has some of each.
        for _, name, workload in sorted(planned):
            if time.monotonic() > deadline:
                break
            trial = {"change": name} | run_trial(service, processes, repository, CHANGES[name], workload)
            with file.open("a") as results:
                print(json.dumps(trial), file=results)
            print(
                f"{name}, {workload}: {trial['comparison']['verdict']} in {trial['seconds']:.1f} s",
                flush=True,
            )


def read(file):
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def tally(verdicts):
    return ", ".join(f"{count} {verdict}" for verdict, count in Counter(verdicts).most_common())


def peer_verdict(ratio, threshold):
    return "slower" if ratio > 1 + threshold else "faster" if ratio < 1 / (1 + threshold) else "same"


def span(ratios):
    return f"{min(ratios) - 1:+.1%} to {max(ratios) - 1:+.1%}" if ratios else "–"


def metrics(trials, name):
    return [
        trial["comparison"]["metrics"][name] for trial in trials if name in trial["comparison"]["metrics"]
    ]


def report(trials):
    print_hardware(trials[0])
    groups = {
        change.title: [trial for trial in trials if trial["change"] == name]
        for name, change in CHANGES.items()
    }
    print_table(
        [
            "Change",
            "Syncpoint",
            "`busy`",
            "`wall`",
            "Stalls right",
            "Peer's time",
            "Peer at 1%",
            "Peer at 5%",
        ],
        [
            [
                title,
                tally(trial["comparison"]["verdict"] for trial in group),
                *(span([metric["ratio"] for metric in metrics(group, name)]) for name in ("busy", "wall")),
                f"{sum(trial['has_right_stalls'] for trial in group)} of {len(group)}",
                span([trial["peer_ratio"] for trial in group]),
                *(
                    tally(peer_verdict(trial["peer_ratio"], limit) for trial in group)
                    for limit in PEER_THRESHOLDS
                ),
            ]
            for title, group in groups.items()
            if group
        ],
    )
    rows = []
    for workload in dict.fromkeys(trial["workload"] for trial in trials):
        own = [trial for trial in trials if trial["workload"] == workload]
        levels = [metrics(own, name) for name in ("busy", "wall")]
        times = [
            [trial["seconds"] for trial in own if (trial["change"] == "none") == same]
            for same in (True, False)
        ]
        rows.append(
            [
                f"`{workload}`",
                *(
                    f"{statistics.median(one['baseline'] for one in found) * 1e6:,.0f} µs" if found else "–"
                    for found in levels
                ),
                *(
                    f"{statistics.median(found):.1f} s ({max(found):.1f})" if found else "–"
                    for found in times
                ),
            ]
        )
    print_table(["Workload", "`busy`", "`wall`", "Unchanged: median (longest)", "Changed"], rows)
    for name in ("busy", "wall", "host", "gpu", "loop"):
        found = metrics(groups["None"], name)
        covering = sum(one["low"] <= 1 <= one["high"] for one in found)
        print(f"{name}: {covering} of {len(found)} intervals hold no change")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument(
        "changes", nargs="*", metavar="CHANGE", help=f"of {', '.join(CHANGES)}; all by default"
    )
    parser.add_argument("--seconds", type=float, default=86_400, help="start no trial after this long")
    arguments = parser.parse_intermixed_args()
    measure(arguments.results, arguments.changes or CHANGES, arguments.seconds)
    report(read(arguments.results))


if __name__ == "__main__":
    main()
