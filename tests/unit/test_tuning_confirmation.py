import math
from types import SimpleNamespace

import pytest

from syncpoint.compare.ratios import Paired
from syncpoint.runner.tuning.answer import Answer
from syncpoint.runner.tuning.confirmation import Confirmation
from syncpoint.runner.tuning.trials import Record, Trials
from syncpoint.tuning import tolerance
from syncpoint.tuning.search import UNCHANGED

SAME, LOWER = frozenset({"loader_workers"}), frozenset({"loader_workers", "tf32"})


def confirmed(same, lower):
    """Takes each round's time, where the unchanged code's is 1. Returns the rounds taken and the problem."""
    confirmation = Confirmation(LOWER, SAME, floor=0.01)
    for number, times in enumerate(zip(same, lower, strict=True), 1):
        confirmation.add_round({UNCHANGED: [1] * 4, SAME: [times[0]] * 4, LOWER: [times[1]] * 4})
        if confirmation.is_settled:
            return number, confirmation.problem
    raise AssertionError("It is never settled.")


@pytest.mark.parametrize(("lower", "rounds"), [(0.2, 2), (0.5, 3)])
def test_a_large_gain_takes_fewer_rounds(lower, rounds):
    assert confirmed([0.6] * 6, [lower] * 6) == (rounds, None)


@pytest.mark.parametrize(("same", "rounds"), [([0.6] * 6, 3), ([0.55, 0.8, 0.6, 0.7, 0.55, 0.7], 6)])
def test_a_lower_precision_gets_no_credit_for_the_other_changes(same, rounds):
    problem = "Fresh processes did not confirm a clear gain from the lower precision."
    assert confirmed(same, [0.6] * 6) == (rounds, problem)


def test_it_must_beat_the_unchanged_code_too():
    assert confirmed([1.5] * 6, [0.99] * 6) == (3, "Fresh processes did not confirm a clear gain.")


@pytest.mark.parametrize(
    ("lower", "winners"),
    [((2.0, 0.219), [SAME, LOWER]), ((3.5, 0.3), [SAME, LOWER]), ((2.47, 0.255), [SAME])],
)
def test_a_hosts_drift_between_two_screenings_does_not_hide_a_gain(lower, winners):
    """Each pair is the unchanged code's milliseconds at that moment, and the trial's."""
    trials = Trials(None, None, None, 0, None)
    trials.verdict = lambda changes: tolerance.Verdict(None, [])
    for changes, times in {SAME: (2.47, 0.261), LOWER: lower}.items():
        trials.records[changes] = Record(Paired(*map(math.log, times), 0), differences=[])
    search = SimpleNamespace(best={False: SAME, True: LOWER}, lowers=LOWER.__eq__)
    assert Answer(None, trials, search, 0).winners() == winners
