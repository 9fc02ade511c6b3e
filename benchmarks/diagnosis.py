"""Checks the diagnosis on known cases, and times it: python -m benchmarks.diagnosis [--help]"""

import argparse
import json
import statistics
import subprocess
import sys
from contextlib import closing

from benchmarks.common import print_hardware, print_table
from benchmarks.recorder import Recorder
from benchmarks.workloads import GPT2, KERNELS
from syncpoint.report.units import seconds
from syncpoint.runner.executor import Executor
from syncpoint.runner.gpu import usable_device
from tests.support import cases, recordings

WORKLOADS = {
    "add, 1k floats": dict(zip(("setup", "stmt"), KERNELS["add, 1k floats"], strict=True)),
    "ResNet-18 step in float16, batch 32": {
        "model": "torchvision:resnet18",
        "mode": "train",
        "params": {"batch": 32, "dtype": "float16"},
    },
    "Faster R-CNN, batch 1": {"model": "torchvision:fasterrcnn_resnet50_fpn"},
    **GPT2,
}


def judged(title, chosen, found, judge, warned=None):
    faults = [judge(case, result) for case, result in zip(chosen, found, strict=True)]
    for case, wrong in zip(chosen, faults, strict=True):
        if wrong:
            print(f"{title}: {case['name']}: {'; '.join(wrong)}", flush=True)
    right = f"{sum(not wrong for wrong in faults)} of {len(chosen)}"
    if warned is None:
        return [title, right, "", "", ""]
    pairs = [
        (case, result) for case, result in zip(chosen, found, strict=True) if case["stall_lines"] is not None
    ]
    stalling = [
        cases.stall_lines(result) == case["stall_lines"] for case, result in pairs if case["stall_lines"]
    ]
    false = sum(len(set(cases.stall_lines(result)) - set(case["stall_lines"])) for case, result in pairs)
    peer = [warned[case["name"]] for case in chosen if case["name"] in warned]
    return [title, right, f"{sum(stalling)} of {len(stalling)}", str(false), f"{sum(peer)} of {len(peer)}"]


def line_sum_error(result, total):
    return abs(sum(line.gpu for line in result.diagnosis.lines) / total - 1)


def run_cases(recorder, runs):
    peer = subprocess.run([sys.executable, "-m", "benchmarks.debug_mode"], stdout=subprocess.PIPE, check=True)
    warned, rows, everything = json.loads(peer.stdout.splitlines()[-1]), [], []
    for title, chosen in [
        *((f"stalls.json, run {run + 1}", cases.KNOWN) for run in range(runs)),
        ("Harder cases", cases.HARDER),
    ]:
        everything += (found := recorder.measure([cases.benchmark(case) for case in chosen]))
        rows.append(judged(title, chosen, found, cases.faults, warned))
    fixable = [case for case in cases.BY_NAME.values() if "fixed_stmt" in case]
    fixed = recorder.measure([cases.benchmark(case, fixed=True) for case in fixable])
    rows.append(judged("Fixes that remove their finding", fixable, fixed, cases.faults_of_fix))
    print_hardware(fixed[0].model_dump())
    print_table(
        ["Cases", "Right", "Stalls found, with their lines", "False stalls", "Debug mode warns"], rows
    )

    diagnosed = [result for result in everything if result.diagnosis]
    print_sums(diagnosed)
    before = {result.benchmark: result for result in diagnosed}
    print_savings(
        [
            (before[case["name"]], after)
            for case, after in zip(fixable, fixed, strict=True)
            if case["stall_lines"] and case["name"] in before and after.metrics
        ]
    )


def print_sums(diagnosed):
    own = [line_sum_error(result, result.diagnosis.total.gpu) for result in diagnosed]
    busy = sorted(
        (line_sum_error(result, result.metrics["busy"].median), result.benchmark) for result in diagnosed
    )
    beyond = ", ".join(f"{name} {error:.1%}" for error, name in busy if error > 0.02)
    print(f"The lines' GPU times in {len(own)} results: at most {max(own):.2%} from the call's own total.")
    print(
        f"From busy, which other calls gave: {busy[len(busy) // 2][0]:.2%} in the median. Over 2%: "
        f"{beyond or 'none'}.\n"
    )


def print_savings(pairs):
    rows, errors = [], []
    for before, after in pairs:
        loop, stalls = before.metrics["loop"].median, cases.stalls(before)
        predicted, measured = sum(stall.saving for stall in stalls), loop - after.metrics["loop"].median
        errors.append(abs(predicted - measured) / loop)
        times = (sum(stall.wait for stall in stalls), predicted, measured)
        rows.append([before.benchmark, seconds(loop), *(f"{time * 1e6:,.0f}" for time in times)])
    print_table(["Stall", "loop", "Wait (µs)", "Saving predicted (µs)", "Saved by the fix (µs)"], rows)
    print(f"Median error of the saving: {statistics.median(errors):.1%} of loop, over {len(errors)} fixes.\n")


def run_workloads(recorder):
    found = recorder.measure([{"name": name, "budget": 0.5, **spec} for name, spec in WORKLOADS.items()])
    print_hardware(found[0].model_dump())
    rows = []
    for result in found:
        assert result.diagnosis, result.error or result.undiagnosed
        rows.append(
            [
                result.benchmark,
                f"{result.diagnosis.total.launches:,}",
                f"{recorder.added_seconds[result.benchmark]:.2f} s",
                f"{line_sum_error(result, result.metrics['busy'].median):.1%}",
                f"{result.diagnosis.total.host / result.metrics['host'].median:.2f}",
            ]
        )
    print_table(
        ["Workload", "Launches", "Time added", "Lines' GPU times against busy", "Host, observed over timed"],
        rows,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2, help="of stalls.json; 0 leaves out all the snippets")
    parser.add_argument("--record", metavar="FILE", help="save what was observed, as in tests/fixtures")
    options = parser.parse_args()
    with closing(Executor(usable_device(None, False))) as executor:
        recorder = Recorder(executor)
        try:
            run_workloads(recorder)
            if options.runs:
                run_cases(recorder, options.runs)
        finally:
            if options.record:
                kept = (one for name, one in recorder.recorded.items() if name not in GPT2)
                recordings.save(kept, options.record)


if __name__ == "__main__":
    main()
