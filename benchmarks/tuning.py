"""How good `syncpoint tune` is: python -m benchmarks.tuning [WORKLOAD | PART | 'PART=CASE;CASE']...

A workload's row sets the tuner's answer beside its own code, and beside the best of all acceptable
combinations, both timed by plain Python. The parts are `traps`, `tuned`, `compiled` for torch.compile alone,
and `autotune` for pytorch-autotune. Without --compile, neither tuner uses torch.compile.
"""

import argparse
import functools
import itertools
import statistics
from contextlib import closing
from unittest import mock

from benchmarks import plain_timer
from benchmarks.common import print_hardware, print_table
from syncpoint.contract.spec import JobSpec
from syncpoint.report import tuning as words
from syncpoint.runner.executor import Executor
from syncpoint.runner.gpu import usable_device
from syncpoint.runner.observer import Observer
from syncpoint.runner.tuning.trials import Record
from syncpoint.runner.tuning.tuner import Tuner
from syncpoint.tuning.search import UNCHANGED
from tests.fixtures.tuned_workloads import TUNED
from tests.fixtures.tuning_cases import TRAPS, WORKLOADS
from tests.support.tuning import only

# pytorch-autotune takes only training steps, and makes the optimizer itself.
AUTOTUNE = """
from pytorch_autotune import autotune
batch, loss_of = ((x, y), {loss}) if "y" in globals() else ({{"input_ids": x, "labels": x}}, None)
name = type(optimizer).__name__.lower()
tuned = autotune(model, batch, loss_of, name, device=device.type, cache=False, {options})
"""
AUTOTUNE_STEP = "tuned.step(*batch) if loss_of else tuned.step(batch)"
# What the quick timing of every combination can tell apart.
RESOLUTION = 0.98
ROUNDS = 3


class ExhaustiveTuner(Tuner):
    """After its answer, times every combination in plain Python, and checks them from the fastest on."""

    found = None

    def _search_and_confirm(self):
        super()._search_and_confirm()
        self._report()
        seconds, program = self._tuning.seconds, self._editor.program
        self._trials._processes.keep_only()
        answer = frozenset(self._tuning.best.changes) if self._tuning.best else UNCHANGED
        times = self._time_all(every := self._combinations())
        faster = sorted((one for one in times if times[one] < times[answer] * RESOLUTION), key=times.get)
        best = next(filter(self._keeps_results, faster), answer)
        ExhaustiveTuner.found = seconds, f"{len(times)} of {len(every)}", sorted(best), program(best).texts()

    def _combinations(self):
        """Leaves out a lower precision that changes the results all by itself."""
        search, changes = self._search, self._editor.changes
        names = [
            one.name for one in changes if not one.precision or self._keeps_results(frozenset([one.name]))
        ]
        subsets = (itertools.combinations(names, count) for count in range(len(names) + 1))
        return [
            one
            for one in map(frozenset, itertools.chain(*subsets))
            if search._valid(one) == one
            and not any(itertools.starmap(search._are_rivals, itertools.combinations(one, 2)))
        ]

    def _time_all(self, every):
        # cuDNN keeps the kernels that it first chose, and a failed capture spoils its process.
        groups = {}
        for one in every:
            groups.setdefault(one & {"cudnn_benchmark", "cuda_graph"}, []).append(one)
        texts = [[self._editor.program(one).texts() for one in group] for group in groups.values()]
        times = plain_timer.seconds(self._job.device.type, texts, plain_timer.QUICK)
        timed = zip(itertools.chain(*groups.values()), itertools.chain(*times), strict=True)
        return {one: seconds for one, seconds in timed if seconds}

    def _keeps_results(self, changes):
        self._trials.records.setdefault(changes, Record())
        return self._trials.keeps_results(changes)


class Runs:
    """Each part returns a table's rows. The executor is a worker's that has already run a job."""

    def __init__(self, executor, with_compile, is_exhaustive):
        self._executor, self._with_compile, self._is_exhaustive = executor, with_compile, is_exhaustive

    def workload(self, name):
        code, tuner = tuple(WORKLOADS[name].values()), ExhaustiveTuner if self._is_exhaustive else Tuner
        with mock.patch("syncpoint.runner.kinds.tuning.Tuner", tuner):
            found, first_gain = self._tune(*code)
        answer = (found.best.setup, found.best.stmt) if found.best else code
        seconds, counts, changes, best = ExhaustiveTuner.found or (found.seconds, "–", [], answer)
        plain = self._speed_ups(code, answer, *[best] * (best != answer))
        yield {
            "Workload": name,
            "Answer": ", ".join(found.best.changes) if found.best else "none",
            "Claimed": f"{1 / found.best.ratio:.2f}" if found.best else "–",
            "By plain Python": plain[0],
            "Best of all": f"{plain[-1]} ({', '.join(changes)})" if changes else "–",
            "Combinations that ran": counts,
            "First gain, s": f"{first_gain:.0f}" if first_gain else "–",
            "Done, s": f"{seconds:.0f}",
        }

    def traps(self, names=TRAPS):
        for name in names:
            # Alone, so that no other change can keep them from being tried.
            found = self._tune(*TRAPS[name][:2], only(*TRAPS[name].wrong))[0]
            wrong = [trial for trial in found.tried if TRAPS[name].wrong & set(trial.changes)]
            # One that is merely no faster has not been caught.
            passed = [trial for trial in wrong if trial.errors and trial.reason in (None, "It is no faster.")]
            why = found.not_tried.get("cuda_graph") if "cuda_graph" in TRAPS[name].wrong else None
            why = why or next((trial.reason for trial in wrong if trial.reason), "–")
            yield {"Trap": name, "Passed the check": str(bool(passed)), "Why not": why.splitlines()[0]}

    def tuned(self, names=TUNED):
        for name in names:
            best = (found := self._tune(*TUNED[name])[0]).best
            [plain] = self._speed_ups(TUNED[name], (best.setup, best.stmt)) if best else "–"
            changes = ", ".join(best.changes) if best else "–"
            yield {"Code": name, "Answer": words.headline(found), "With": changes, "By plain Python": plain}

    def compiled(self):
        programs = [
            [(code["setup"] + line, code["stmt"])]
            for code in WORKLOADS.values()
            for line in ("", "\nmodel = torch.compile(model)")
        ]
        times = plain_timer.seconds(self._executor.device.type, programs, warm_up_together=True)
        for name, [before], [after] in zip(WORKLOADS, times[::2], times[1::2], strict=True):
            yield {"Workload": name, "torch.compile": _speed_up(before, after)}

    def autotune(self, names=WORKLOADS):
        options = 'budget="fast"' if self._with_compile else 'compile_modes=["off"]'
        for name in names:
            setup, stmt = WORKLOADS[name].values()
            if "backward" in stmt:
                loss = "mse_loss" if "mse_loss" in stmt else "cross_entropy"
                tuned = (setup + AUTOTUNE.format(loss=loss, options=options), AUTOTUNE_STEP)
                yield {"Workload": name, "pytorch-autotune": self._speed_ups((setup, stmt), tuned)[0]}

    @functools.cached_property
    def first_result(self):
        return self._run(setup="x = torch.ones(8, device=device)", stmt="x + x")[-1]

    def _tune(self, setup, stmt, without=()):
        """Returns the tuning, and the seconds until it first showed a gain."""
        assert self.first_result
        gains, without = [], [*without, *["compile"] * (not self._with_compile)]

        def note(result):
            gains.extend([result.tuning.seconds] if result.tuning and result.tuning.best else [])

        results = self._run(note, setup=setup, stmt=stmt, tune=True, tune_without=without, tune_budget=3600)
        return results[-1].tuning, gains[0] if gains else None

    def _run(self, note=id, **benchmark):
        results = []

        def keep(position, case, result, artifacts):
            results.append(result)
            note(result)

        spec = JobSpec(project="tuning", benchmarks=[{"name": "tuned"} | benchmark], timeout=86_400)
        status, error = self._executor.run(spec, Observer(lambda: None, keep))
        assert status == "succeeded", error
        return results

    def _speed_ups(self, *programs):
        """Over the first. They take turns in fresh processes, since a host's speed drifts."""
        times = plain_timer.seconds(self._executor.device.type, [[one] for one in programs] * ROUNDS)
        each = ([one for [one] in times[at :: len(programs)]] for at in range(len(programs)))
        before, *others = (all(own) and statistics.median(own) for own in each)
        return [_speed_up(before, after) for after in others]


def _speed_up(before, after):
    return f"{before / after:.2f}" if before and after else "failed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*WORKLOADS, "traps", "tuned", "compiled", "autotune"])
    parser.add_argument("--compile", action="store_true", help="The full search is then left out.")
    parser.add_argument("--quick", action="store_true", help="Leave out the full search.")
    options = parser.parse_args()
    with closing(Executor(usable_device(None, False))) as executor:
        runs = Runs(executor, options.compile, not (options.compile or options.quick))
        for part in options.parts:
            kind, _, cases = part.partition("=")
            arguments = [cases.split(";")] if cases else []
            rows = list(runs.workload(part) if part in WORKLOADS else getattr(runs, kind)(*arguments))
            print_table(list(rows[0]), [list(row.values()) for row in rows])
        print_hardware(runs.first_result.model_dump())


if __name__ == "__main__":
    main()
