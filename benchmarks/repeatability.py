"""How far the figures move between separate jobs: python -m benchmarks.repeatability [JOBS [WORD]]

With a word, only the workloads that have it in their name are run.
"""

import statistics
import sys

from benchmarks.common import idle_service, print_hardware, print_table, succeeded
from benchmarks.workloads import GPT2, MLP
from tests.support.service import medians

BUDGET_SECONDS = 1
BENCHMARKS = {
    "MLP, 10 × (Linear 256, GELU)": {"setup": MLP[0], "stmt": MLP[1]},
    "ResNet-18, batch 1": {"model": "torchvision:resnet18"},
    **GPT2,
}


def variation(runs, metric):
    values = [run[metric] for run in runs]
    return f"{statistics.stdev(values) / statistics.mean(values):.2%}"


def distinct(runs, metric):
    return ", ".join(f"{value:,}" for value in sorted({run[metric] for run in runs}))


def main(jobs=10, word=""):
    names = [name for name in BENCHMARKS if word in name]
    benchmarks = [
        {"name": name, "budget": BUDGET_SECONDS, "diagnose": False, **BENCHMARKS[name]} for name in names
    ]
    with idle_service() as service:
        results = [succeeded(service.run(*benchmarks, project="repeatability")) for _ in range(int(jobs))]
    print_hardware(results[0][0])
    rows = []
    for index, name in enumerate(names):
        runs = [medians(job[index]) for job in results]
        rows.append(
            [
                name,
                f"{statistics.median(run['busy'] for run in runs) * 1e6:,.1f} µs",
                *(variation(runs, metric) for metric in ("busy", "gpu", "wall")),
                *(distinct(runs, metric) for metric in ("launches", "stalls", "memory")),
            ]
        )
    print_table(
        ["Workload", "busy", "busy CV", "gpu CV", "wall CV", "launches", "stalls", "memory (bytes)"], rows
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
