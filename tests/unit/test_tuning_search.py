"""The search, on made-up workloads whose best combination is known."""

import dataclasses
import itertools
import random

import pytest

from syncpoint.tuning.changes import Change
from syncpoint.tuning.search import OutOfTimeError, Search

CHANGES = [
    Change("tf32", print, "gpu", precision="TF32"),
    Change("cudnn_benchmark", print, "gpu", "costly"),
    Change("flash_attention", print, "gpu", "possible", needs_any=("bfloat16", "float16")),
    Change("fused_optimizer", print, "host"),
    Change("channels_last", print, "gpu"),
    Change("compile", print, "gpu", "slow", groups=("compile",)),
    Change("bfloat16", print, "gpu", precision="bfloat16", groups=("autocast",)),
    Change("float16", print, "gpu", precision="float16", groups=("autocast",)),
    Change("cuda_graph", print, "host", groups=("graph",)),
]


class Workload:
    """A call takes the longer of its host's and its GPU's time. Each change scales the two."""

    def __init__(self, host, gpu, effects, wrong=(), most_trials=1000):
        self.host, self.gpu, self.effects, self.wrong = host, gpu, effects, set(wrong)
        self.tried, self.most_trials = [], most_trials

    def seconds(self, changes):
        host, gpu = self.host, self.gpu
        # Under autocast, TF32 has no float32 matmul left.
        for name in changes - ({"tf32"} if changes & {"bfloat16", "float16"} else set()):
            host, gpu = host * self.effects.get(name, (1, 1))[0], gpu * self.effects.get(name, (1, 1))[1]
        return max(host, gpu)

    def ratio(self, changes, reference):
        if len(self.tried) >= self.most_trials:
            raise OutOfTimeError
        self.tried.append(changes)
        return self.seconds(changes) / self.seconds(reference) if self.keeps_results(changes) else None

    def keeps_results(self, changes):
        return not changes & self.wrong

    def search(self, changes=CHANGES):
        (search := Search(changes, "gpu" if self.gpu > self.host else "launching", self.gpu, self)).run()
        return search


def test_changes_that_pay_only_together_are_found_and_the_idle_ones_dropped():
    workload = Workload(9, 10, {"bfloat16": (1.3, 0.3), "cuda_graph": (0.01, 1), "channels_last": (1, 1.2)})
    search = workload.search()
    assert search.best[True] == {"bfloat16", "cuda_graph"} and not search.best[False] and search.is_complete
    best = search.best[True]
    assert {name: search.parts[best, name] for name in best} == pytest.approx(
        {"bfloat16": 10 / 3, "cuda_graph": 3.9}
    )


def test_a_wrong_change_is_singled_out_and_a_finer_precision_takes_its_place():
    effects = {
        "bfloat16": (1, 0.2),
        "float16": (1, 0.2),
        "cuda_graph": (0.01, 1),
        "fused_optimizer": (0.1, 1),
    }
    workload = Workload(9, 10, effects, wrong={"bfloat16", "cuda_graph"})
    assert workload.search().best[True] == {"float16", "fused_optimizer"}


def test_the_first_trial_goes_for_what_limits_the_call_and_is_kept_if_time_runs_out():
    for host, first in ((1, "tf32"), (100, "cuda_graph")):
        workload = Workload(host, 10, {"tf32": (1, 0.5), "cuda_graph": (0.01, 1)}, most_trials=1)
        search = workload.search()
        assert (
            [*search.best.values()] == workload.tried
            and first in workload.tried[0]
            and not search.is_complete
        )


def test_faster_kernels_are_not_searched_for_while_the_gpu_is_idle():
    for wrong, expected in ((["cuda_graph"], False), ([], True)):
        workload = Workload(100, 10, {"cuda_graph": (0.01, 1), "cudnn_benchmark": (1, 0.5)}, wrong)
        workload.search()
        assert any("cudnn_benchmark" in one for one in workload.tried) == expected


def test_a_costly_change_is_in_one_trial_and_has_its_part():
    effects = {"channels_last": (1, 0.8), "cudnn_benchmark": (1, 0.5)}
    workload = Workload(1, 10, effects, ["compile", "tf32", "bfloat16", "float16"])
    search = workload.search()
    assert [one for one in workload.tried if "cudnn_benchmark" in one and "compile" not in one] == [
        set(effects)
    ]
    assert {name: search.parts[search.best[False], name] for name in effects} == pytest.approx(
        {"channels_last": 1.25, "cudnn_benchmark": 2}
    )


def test_a_graph_that_may_fail_is_the_first_suspect():
    workload = Workload(9, 10, {"tf32": (1, 0.5)}, wrong=["cuda_graph"])
    workload.search([*CHANGES[:-1], dataclasses.replace(CHANGES[-1], may_fail=True)])
    assert workload.tried[0] - workload.tried[1] == {"cuda_graph"}
    assert not any("cuda_graph" in one for one in workload.tried[1:])


class LuckyAttention(Workload):
    """As GPT-2 on an H100: FlashAttention first gains by chance, and then spoils what follows."""

    def seconds(self, changes):
        return super().seconds(changes) * (2 if {"flash_attention", "late"} <= changes else 1)

    def ratio(self, changes, reference):
        is_lucky = "flash_attention" in changes - reference and changes not in self.tried
        return super().ratio(changes, reference) * (0.9 if is_lucky else 1)


def test_a_change_that_gained_by_chance_does_not_keep_out_a_later_one():
    changes = [one for one in CHANGES if one.name in ("bfloat16", "flash_attention")]
    workload = LuckyAttention(5, 10, {"bfloat16": (1, 0.3), "late": (0.1, 1)})
    assert workload.search([*changes, Change("late", print, "host", "possible")]).best[True] == {
        "bfloat16",
        "late",
    }


@pytest.mark.parametrize("seed", range(200))
def test_it_comes_close_to_the_best_of_all_combinations(seed):
    draw = random.Random(seed).uniform
    half = (draw(1, 1.4), draw(0.15, 1))
    effects = {
        "tf32": (1, draw(0.3, 1)),
        "cudnn_benchmark": (1, draw(0.8, 1.05)),
        "fused_optimizer": (draw(0.6, 1), draw(0.9, 1)),
        "channels_last": (1, draw(0.7, 1.3)),
        "compile": (draw(0.4, 1.2), draw(0.7, 1.1)),
        "bfloat16": half,
        "float16": half,
        "cuda_graph": (0.02, 1),
    }
    workload = Workload(draw(1, 20), 10, effects, [name for name in effects if draw(0, 1) < 0.1])
    usable = [name for name in effects if name not in workload.wrong]
    every = (set(some) for count in range(9) for some in itertools.combinations(usable, count))
    least = min(workload.seconds(one) for one in every if not {"bfloat16", "float16"} <= one)
    found = [frozenset(), *workload.search().best.values()]
    assert not any(one & workload.wrong for one in found)
    assert least / min(map(workload.seconds, found)) >= 0.9
    assert len(workload.tried) <= 40
