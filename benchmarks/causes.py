"""Checks named causes, FLOPs, efficiency and memory: python -m benchmarks.causes FILE [PART]...

What is observed is added to FILE, and whatever FILE has is not measured again. So a run can be resumed,
and the tables can be made anew without a GPU.
"""

import argparse
import json
import lzma
import re
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from functools import cached_property, partial
from pathlib import Path

from benchmarks.common import print_hardware, print_table
from benchmarks.recorder import Recorder
from benchmarks.workloads import GPT2, KERNELS, MLP, MODELS
from syncpoint.contract.findings import KINDS, LARGE_SAVING, Rank
from syncpoint.report.units import quantity, seconds
from syncpoint.runner.executor import Executor
from syncpoint.runner.gpu import usable_device
from tests.fixtures import further_causes, real_models, tuned_workloads
from tests.support import causes, recordings

SLOW_TO_IMPORT = ("torch._dynamo", "torchvision", "transformers")
NEEDS_THOSE = re.compile(r"compile|optim|torchvision|torch_geometric|transformers|timm")
# A model could give these too high an efficiency: their data stays in L2, or they only read or write.
TEMPTING = {
    "chain within L2": ("x = torch.randn(2**21, device=device)", "x.neg().abs().neg().abs().neg().abs()"),
    "chain of twice L2": ("x = torch.randn(2**23 + 2**22, device=device)", "x.neg().abs().neg().abs()"),
    "matmul of ones": ("a = torch.ones(8192, 8192, device=device, dtype=torch.bfloat16)", "a @ a"),
    "fill": ("x = torch.empty(2**28, device=device)", "x.fill_(1)"),
    "sum": ("x = torch.randn(2**28, device=device)", "x.sum()"),
    "a + b, 64M floats": ("a, b = torch.randn(2, 2**26, device=device)", "a + b"),
}
ALTERNATIONS = 3


class Measurements:
    def __init__(self, file, stack):
        self._file, self._stack = file, stack
        self.stored = json.loads(lzma.decompress(file.read_bytes())) if file.exists() else {}
        stack.callback(self._save)

    @cached_property
    def recorder(self):
        return Recorder(self._stack.enter_context(closing(Executor(usable_device(None, False)))))

    def results(self, benchmarks):
        missing = [one for one in benchmarks if one["name"] not in self.stored]
        for is_slow in (False, True):
            if chosen := [one for one in missing if bool(NEEDS_THOSE.search(str(one))) == is_slow]:
                self.recorder.measure(chosen, SLOW_TO_IMPORT if is_slow else ())
                self.stored |= self.recorder.recorded
        return [recordings.build(self.stored[one["name"]])[0] for one in benchmarks]

    def once(self, name, measure):
        if name not in self.stored:
            self.stored[name] = measure()
        return self.stored[name]

    def _save(self):
        if "recorder" in vars(self):
            self.stored |= self.recorder.recorded
        self._file.write_bytes(lzma.compress(json.dumps(self.stored).encode(), preset=2))


def snippets(table, suffix="", **options):
    return [
        {"name": name + suffix, "setup": setup, "stmt": stmt, "budget": 0.2, **options}
        for name, (setup, stmt) in table.items()
    ]


def loop(result):
    return result.metrics["loop"].median


def first_finding(result):
    return next((one for one in result.findings if KINDS[one.kind].rank != Rank.HARDWARE), None)


def check_causes(measured):
    chosen = list(causes.BY_NAME.values())
    wanted = [causes.benchmark(case, fixed) for case in chosen for fixed in {False, case in causes.FIXABLE}]
    results = {result.benchmark: result for result in measured.results(wanted)}
    print_hardware(results[chosen[0]["name"]].model_dump())
    rows = []
    for case in chosen:
        before, after = results[case["name"]], results.get(f"{case['name']}, fixed")
        first, faults = first_finding(before), causes.faults(case, before)
        faults += causes.faults_of_fix(case, after) if after else []
        has_saving = first and first.saving and after and after.metrics
        rows.append(
            [
                case["name"],
                f"`{first.kind}`" if first else "–",
                "; ".join(faults) or "yes",
                f"{first.saving / loop(before):.0%}" if has_saving else "–",
                f"{1 - loop(after) / loop(before):.0%}" if has_saving else "–",
            ]
        )
    print_table(["Case", "First finding", "Right, and gone once fixed", "Saving claimed", "Saved"], rows)
    failing = [{"name": name, "budget": 0.3, **one} for name, one in further_causes.OUT_OF_MEMORY.items()]
    for result in measured.results(failing):
        print(f"{result.benchmark}: {result.memory_at_failure and result.memory_at_failure.lines[0]}\n")
    print_memory_errors(results.values())


def print_memory_errors(results):
    errors = sorted(
        (
            abs(sum(line.bytes for line in one.diagnosis.memory.lines) / one.metrics["memory"].median - 1),
            one.benchmark,
        )
        for one in results
        if one.diagnosis and "memory_growth" not in one.kinds and one.metrics["memory"].median
    )
    beyond = ", ".join(f"{name} {error:.1%}" for error, name in errors if error > 0.01)
    print(f"Memory by line against the metric, in {len(errors)} results. Over 1%: {beyond or 'none'}.\n")


def check_tuned(measured):
    results = measured.results(snippets(tuned_workloads.TUNED))
    rows = []
    for result in results:
        efficiency = result.metrics.get("efficiency")
        claims = [
            f"`{one.kind}` {one.saving / loop(result):.0%}"
            for one in result.findings
            if (one.saving or 0) > LARGE_SAVING * loop(result)
        ]
        figures = [seconds(loop(result)), f"{efficiency.median:.0%}" if efficiency else "–"]
        rows.append([result.benchmark, *figures, ", ".join(claims) or "none"])
    print_table(["Workload", "`loop`", "`efficiency`", "Claims over 10%"], rows)
    print_memory_errors(results)


def check_flops(measured):
    def peers():
        done = subprocess.run(
            [sys.executable, "-m", "benchmarks.flop_peers"], stdout=subprocess.PIPE, check=True
        )
        return json.loads(done.stdout.splitlines()[-1])

    results = measured.results([one | {"budget": 0.2} for one, _ in tuned_workloads.COUNTED])
    others, rows = measured.once("torch's counters", peers), []
    for result, (_, expected) in zip(results, tuned_workloads.COUNTED, strict=True):
        total = result.diagnosis.total
        counts = (total.flops, *others[result.benchmark])
        errors = ["fails" if count is None else f"{count / expected - 1:+.1%}" for count in counts]
        rows.append(
            [result.benchmark, quantity(expected, "FLOP"), *errors, f"{1 - total.unmodelled / total.gpu:.1%}"]
        )
    print_table(
        [
            "Model",
            "From the architecture",
            "Syncpoint",
            "`FlopCounterMode`",
            "`with_flops`",
            "Time with a model",
        ],
        rows,
    )
    print_memory_errors(results)


def check_efficiency(measured):
    results = measured.results(snippets(KERNELS | TEMPTING | MODELS, ", cold", l2="cold"))
    print_table(
        ["Workload", "`efficiency`"],
        [[one.benchmark, f"{one.metrics['efficiency'].median:.1%}"] for one in results],
    )


def check_warnings(measured):
    """Lists the warnings in all that FILE has, other than the one that a case is about."""
    warnings = {
        "warm_l2",
        "zero_inputs",
        "non_finite",
        "cached_result",
        "impossible_rate",
        "memory_growth",
        "gc_pauses",
    }
    about = {name for name, case in causes.BY_NAME.items() if case["finding"] in warnings} | set(
        further_causes.OUT_OF_MEMORY
    )
    results = [
        recordings.build(one)[0]
        for name, one in measured.stored.items()
        if "outcome" in one and name.removesuffix(", fixed") not in about and name != "cost"
    ]
    warned = [f"{one.benchmark} {one.kinds & warnings}" for one in results if one.kinds & warnings]
    print(f"Warnings on {len(results)} other benchmarks: {'; '.join(warned) or 'none'}.\n")


def check_cost(measured):
    def alternate(benchmark):
        taken = {"true": [], "false": []}
        for _ in range(ALTERNATIONS):
            for diagnose in taken:
                started = time.perf_counter()
                [result] = measured.recorder.measure(
                    [benchmark | {"name": "cost", "diagnose": diagnose == "true"}]
                )
                figures = [result.metrics[name].median for name in ("wall", "busy")]
                taken[diagnose].append([time.perf_counter() - started, *figures])
        return taken

    rows = []
    for benchmark in snippets({"add, 1k floats": KERNELS["add, 1k floats"], "MLP": MLP}):
        taken = measured.once(f"cost of {benchmark['name']}", partial(alternate, benchmark))
        on, off = (
            [statistics.median(column) for column in zip(*runs, strict=True)] for runs in taken.values()
        )
        rows.append(
            [benchmark["name"], f"{on[0] - off[0]:.2f} s", *(f"{on[i] / off[i] - 1:+.1%}" for i in (1, 2))]
        )
    name, step = next(iter(GPT2.items()))

    def added():
        measured.recorder.measure([{"name": "cost", "budget": 0.2, **step}])
        return {"seconds": measured.recorder.added_seconds["cost"]}

    rows.append([name, f"{measured.once(f'cost of {name}', added)['seconds']:.2f} s", "–", "–"])
    print_table(["Workload", "Time added by the diagnosis", "`wall`, on against off", "`busy`"], rows)


def check_models(measured):
    """Applies each real model's first fix."""
    results, rows = (
        measured.results(snippets(real_models.MODELS) + snippets(real_models.FIXED, ", fixed")),
        [],
    )
    for before, after in zip(results, results[len(real_models.MODELS) :], strict=False):
        first = first_finding(before)
        saved = (first.saving / loop(before), 1 - loop(after) / loop(before))
        rows.append(
            [before.benchmark, seconds(loop(before)), f"`{first.kind}`", *(f"{one:.0%}" for one in saved)]
        )
    print_table(["Model", "`loop`", "First finding", "Saving claimed", "Saved"], rows)


PARTS = {
    "causes": check_causes,
    "flops": check_flops,
    "tuned": check_tuned,
    "efficiency": check_efficiency,
    "models": check_models,
    "warnings": check_warnings,
    "cost": check_cost,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
    parser.add_argument("--fixture", type=Path, help="also save the recordings that the tests use here")
    options = parser.parse_intermixed_args()
    with ExitStack() as stack:
        measured = Measurements(options.file, stack)
        for part in options.parts or PARTS:
            PARTS[part](measured)
    if options.fixture:
        recordings.save(
            (one for name, one in measured.stored.items() if causes.is_fixture(name)), options.fixture
        )


if __name__ == "__main__":
    main()
