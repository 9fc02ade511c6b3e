"""The search, on made-up histories with noisy comparisons."""

import random
import statistics

import pytest

from syncpoint.compare.bisection import Effect, Search, effect_of
from syncpoint.contract.comparison import Comparison, MetricChange, StallChange
from syncpoint.contract.diagnosis import Finding

LAST, THRESHOLD = 64, 0.05


class History:
    def __init__(self, steps, seed=0, noise=0.0, broken=()):
        self.steps, self.noise, self.broken = steps, noise, set(broken)
        self.random, self.compared = random.Random(seed), []

    def measure(self, old, new, threshold=None):
        self.compared.append((old, new))
        if {old, new} & self.broken:
            return None
        true = sum(size for at, size in self.steps.items() if old < at <= new)
        return Effect(self.random.gauss(true, self.noise), 1.96 * self.noise)

    def search(self, suspects=()):
        search = Search(LAST, self.measure(0, LAST), THRESHOLD, self.measure)
        assert sorted(search.run(suspects)) == search.steps
        return search

    def smallest_range(self, culprit):
        working = [one for one in range(LAST + 1) if one not in self.broken]
        return max(one for one in working if one < culprit), min(one for one in working if one >= culprit)


def spans(search):
    return [step[:2] for step in search.steps]


def drawn(seed, steps, noise):
    draw = random.Random(f"history {seed}")
    culprits = draw.sample(range(1, LAST + 1), steps)
    broken = [one for one in range(1, LAST) if one not in culprits and draw.random() < 0.1]
    return History(dict.fromkeys(culprits, 0.14), seed, noise, broken)


@pytest.mark.parametrize(("steps", "most_comparisons"), [(1, 12), (2, 22)])
@pytest.mark.parametrize("noise", [0.005, 0.02])
def test_it_finds_each_step_among_broken_commits_and_never_a_wrong_one(steps, noise, most_comparisons):
    right, counts = 0, []
    for seed in range(300):
        history = drawn(seed, steps, noise)
        found, expected = set(spans(history.search())), set(map(history.smallest_range, history.steps))
        assert found <= expected
        right += found == expected
        counts.append(len(history.compared))
    assert right >= 294 and statistics.median(counts) <= most_comparisons


@pytest.mark.parametrize("culprit", [1, 2, 33, LAST])
def test_a_step_anywhere_is_confirmed_by_a_comparison_of_its_own(culprit):
    history = History({culprit: 0.14})
    assert spans(history.search()) == [(culprit - 1, culprit)]
    assert len(history.compared) == 8 and history.compared[-1] == (culprit - 1, culprit)


def test_broken_commits_around_the_step_give_the_smallest_range():
    assert spans(History({30: 0.14}, broken=range(28, 33)).search()) == [(27, 33)]


def test_a_speed_up_on_the_way_is_no_culprit():
    assert spans(History({10: -0.2, 40: 0.5}).search()) == [(39, 40)]


def test_a_slow_drift_names_no_commit():
    search = History(dict.fromkeys(range(1, LAST + 1), 0.003)).search()
    assert not search.steps and search.has_remainder


def test_what_the_culprit_does_not_explain_is_said():
    search = History({20: 0.2} | dict.fromkeys(range(30, 60), 0.004)).search()
    assert spans(search) == [(19, 20)] and search.has_remainder


@pytest.mark.parametrize(("suspect", "comparisons"), [((19, 20), 2), ((40, 41), 9)])
def test_another_benchmarks_culprit_is_tried_first(suspect, comparisons):
    history = History({20: 0.2})
    assert spans(history.search([suspect])) == [(19, 20)] and len(history.compared) == comparisons


@pytest.mark.parametrize(("size", "is_repeated"), [(0.14, True), (0.8, False)])
def test_a_noisy_comparison_is_repeated_unless_the_step_is_far_larger(size, is_repeated):
    history = History({20: size}, noise=0.03)
    assert spans(history.search()) == [(19, 20)]
    assert (
        any(history.compared.count(pair) > 1 for pair in history.compared[1:7] if pair != (19, 20))
        == is_repeated
    )


def test_measurements_that_disagree_do_not_narrow_the_interval():
    assert Effect(0, 0.02).joined(Effect(0.01, 0.02)) == pytest.approx((0.005, 0.02 / 2**0.5))
    assert Effect(0, 0.02).joined(Effect(0.2, 0.02)) == pytest.approx((0.1, 0.1))


def change(old, new, *interval):
    ratio = new / old if old else None
    low, high = interval or (ratio, ratio)
    return MetricChange(baseline=old, candidate=new, ratio=ratio, low=low, high=high)


@pytest.mark.parametrize(
    ("metric", "found", "expected"),
    [
        ("wall", change(1, 1.2, 1.2 / 1.03, 1.2 * 1.03), (0.1823, 0.0296)),
        ("launches", change(100, 101), (1, 0)),
        ("memory", change(1000, 2000), (0, 0)),
        ("memory", change(0, 2**20), (0.6931, 0)),
    ],
)
def test_each_kind_of_metric_has_an_effect(metric, found, expected):
    compared = Comparison(verdict="slower", metrics={metric: found})
    assert effect_of(compared, metric) == pytest.approx(expected, abs=1e-4) and not effect_of(
        compared, "busy"
    )


def test_a_stall_that_replaces_another_is_new():
    finding = Finding(kind="stall", message="It waits.")
    stalls = [
        StallChange(change=kind, finding=finding, baseline_count=1, candidate_count=1)
        for kind in ("gained", "lost")
    ]
    compared = Comparison(verdict="slower", metrics={"stalls": change(1, 1)}, stalls=stalls)
    assert effect_of(compared, "stalls") == (1, 0)
