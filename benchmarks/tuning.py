"""How good `syncpoint tune` is: python -m benchmarks.tuning [PART | WORKLOAD]... [--compile]

A workload's row sets the tuner's answer beside the best of all acceptable combinations, its own code timed by
plain Python, torch.compile alone, and pytorch-autotune if that is installed. The other parts are `traps` and
`tuned`. Without --compile, neither the tuner nor the full search uses torch.compile.
"""

import argparse
import importlib.util
import itertools
import subprocess
import sys
from contextlib import closing
from unittest import mock

from benchmarks.common import print_hardware, print_table
from syncpoint.contract.spec import JobSpec
from syncpoint.report import tuning as words
from syncpoint.runner.executor import Executor
from syncpoint.runner.gpu import usable_device
from syncpoint.runner.observer import Observer
from syncpoint.tuning.search import UNCHANGED, Search
from tests.fixtures.tuned_workloads import TUNED
from tests.fixtures.tuning_cases import TRAPS, WORKLOADS

# Knows nothing of Syncpoint. It takes the least of several loops, which the host disturbed least.
TIMER = """
import sys, time, torch
scope = {"torch": torch, "device": torch.device(sys.argv[1])}
exec(sys.argv[2], scope)
stmt = compile(sys.argv[3], "stmt", "exec")
def loop(calls):
    start = time.perf_counter()
    for _ in range(calls):
        exec(stmt, scope)
    if sys.argv[1] == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls
loop(5)
calls = max(5, round(0.2 / loop(5)))
print(min(loop(calls) for _ in range(7)))
"""
# pytorch-autotune takes only training steps, and makes the optimizer itself.
AUTOTUNE = """
from pytorch_autotune import autotune
batch, loss_of = ((x, y), {loss}) if "y" in globals() else ({{"input_ids": x, "labels": x}}, None)
tuned = autotune(model, batch, loss_of, type(optimizer).__name__.lower(), device=device.type, cache=False)
"""


class FullSearch(Search):
    """Times every combination, and then checks them from the fastest on. Attention keeps torch's choice."""

    def run(self):
        names = [name for name in self._changes if not name.endswith("_attention")]
        every = [
            frozenset(some)
            for count in range(1, len(names) + 1)
            for some in itertools.combinations(names, count)
        ]
        usable = [
            one
            for one in every
            if self._valid(one) == one
            and not any(itertools.starmap(self._are_rivals, itertools.combinations(one, 2)))
        ]
        ratios = {one: ratio for one in usable if (ratio := self._trials.ratio(one, UNCHANGED))}
        if best := next(filter(self._trials.keeps_results, sorted(ratios, key=ratios.get)), None):
            self.best[self.lowers(best)] = best
        self.is_complete = True


class Tuning:
    def __init__(self, executor, with_compile):
        self._executor, self._without = executor, [] if with_compile else ["compile"]

    def run(self, benchmark, budget=None):
        """Returns the result, and the seconds until it first showed a gain."""
        results, gains = [], []

        def keep(position, case, result, artifacts):
            results.append(result)
            gains.extend([result.tuning.seconds] if result.tuning and result.tuning.best else [])

        benchmark = {
            "name": "tuned",
            "tune": True,
            "tune_without": self._without,
            "tune_budget": budget,
        } | benchmark
        status, error = self._executor.run(
            JobSpec(project="tuning", benchmarks=[benchmark], timeout=86_400), Observer(lambda: None, keep)
        )
        assert status == "succeeded", error
        return results[-1], gains[0] if gains else None

    def plainly(self, setup, stmt):
        done = subprocess.run(
            [sys.executable, "-c", TIMER, self._executor.device.type, setup, stmt],
            capture_output=True,
            text=True,
        )
        return None if done.returncode else float(done.stdout.split()[-1])


def speed_up(tuning):
    return 1 / tuning.best.ratio if tuning.best else 1


def peers(setup, stmt):
    found = {"torch.compile": (f"{setup}\nmodel = torch.compile(model)", stmt)}
    if "backward" in stmt and importlib.util.find_spec("pytorch_autotune"):
        loss = "mse_loss" if "mse_loss" in stmt else "cross_entropy"
        step = "tuned.step(*batch) if loss_of else tuned.step(batch)"
        found["pytorch-autotune"] = (setup + AUTOTUNE.format(loss=loss), step)
    return found


def workload(tuning, name, steps):
    code = WORKLOADS[name]
    result, first_gain = tuning.run(code)
    found, row = result.tuning, {"Workload": name}
    row |= {
        "Changes": ", ".join(found.best.changes) if found.best else "none",
        "Speed-up": f"{speed_up(found):.2f}",
        "First gain, s": f"{first_gain:.0f}" if first_gain else "–",
        "Done, s": f"{found.seconds:.0f}",
    }
    before = tuning.plainly(**code) if steps & {"plain", "peers"} else None
    if "plain" in steps and found.best:
        row["By plain Python"] = f"{before / tuning.plainly(found.best.setup, found.best.stmt):.2f}"
    if "full" in steps:
        with mock.patch("syncpoint.runner.tuning.tuner.Search", FullSearch):
            row["Best of all"] = f"{speed_up(tuning.run(code, budget=36_000)[0].tuning):.2f}"
    for peer, edited in peers(**code).items() if "peers" in steps else ():
        after = tuning.plainly(*edited)
        row[peer] = f"{before / after:.2f}" if after else "failed"
    print_hardware(result.model_dump())
    print_table(list(row), [list(row.values())])


def traps(tuning):
    rows = []
    for name, trap in TRAPS.items():
        found = tuning.run({"setup": trap.setup, "stmt": trap.stmt})[0].tuning
        wrong = [trial for trial in found.tried if trap.wrong & set(trial.changes)]
        why = found.not_tried.get("cuda_graph") if "cuda_graph" in trap.wrong else None
        why = why or next((trial.reason for trial in wrong if trial.reason), "–")
        rows.append([name, str(any(trial.accepted for trial in wrong)), why])
    print_table(["Trap", "Accepted wrongly", "Why not"], rows)


def tuned(tuning):
    rows = []
    for name, (setup, stmt) in TUNED.items():
        found = tuning.run({"setup": setup, "stmt": stmt})[0].tuning
        best = found.best
        real = f"{tuning.plainly(setup, stmt) / tuning.plainly(best.setup, best.stmt):.2f}" if best else "–"
        rows.append([name, words.headline(found), real])
    print_table(["Code that is tuned already", "Answer", "By plain Python"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*WORKLOADS, "traps", "tuned"], help=", ".join(WORKLOADS))
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--steps", default="plain,full,peers", help="What to set beside a workload's answer.")
    options = parser.parse_args()
    with closing(Executor(usable_device(None, False))) as executor:
        runs = Tuning(executor, options.compile)
        for part in options.parts:
            if part in WORKLOADS:
                workload(runs, part, set(options.steps.split(",")))
            else:
                {"traps": traps, "tuned": tuned}[part](runs)
