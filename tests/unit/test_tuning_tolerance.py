import pytest

from syncpoint.protocol.tuning import Difference
from syncpoint.tuning.tolerance import judge


def step(loss, gradients, updates, call=0):
    return [
        Difference(call, "outputs", "loss", loss, 1),
        Difference(call, "gradients", "a.grad", gradients, 1),
        Difference(call, "weights", "a", updates, 1),
    ]


# A fresh deep network amplifies the rounding of its TF32 convolutions.
OWN = step(1e-4, 0.35, 0.35)


def test_an_error_like_the_unchanged_codes_own_is_accepted_and_shown_beside_it():
    verdict = judge(step(1e-4, 0.39, 0.39), OWN, "TF32")
    assert verdict.problem is None
    assert [(one.of, one.error, one.own) for one in verdict.errors][1] == ("gradients", 0.39, 0.35)


def test_gradients_that_change_completely_are_rejected_although_the_loss_agrees():
    problem = judge(step(0.0013, 1.3, 1.3), OWN, "TF32", "bfloat16").problem
    assert problem == "The error of the gradients is 130% in call 1, where 75% is allowed."


def test_what_cannot_be_compared_is_said_and_rules_out_a_lower_precision():
    found, own = step(1e-4, 0.9, 0.9), step(1e-4, 0.8, 0.8)
    same = judge(found, own, "TF32")
    assert same.problem is None and "the gradients and the updates of the weights" in same.unchecked
    assert same.unchecked.startswith(judge(found, own, "TF32", "bfloat16").problem)


def test_an_error_that_cannot_be_judged_is_still_shown():
    errors = judge(step(0.0012, 1.3, 1.3), step(5e-5, 0.81, 0.81), "TF32", "bfloat16").errors
    assert (errors[1].of, errors[1].error, errors[1].own, errors[1].limit) == ("gradients", 1.3, 0.81, None)


# The errors of an MLP's gradients and updates in six calls, recorded on an H100.
DRIFTS = {
    # Adam with capturable=True, which computes its bias correction in float32.
    None: ([0, 0.00047, 0.0025, 0.011, 0.045, 0.072], [6.6e-6, 0.0013, 0.002, 0.0039, 0.0084, 0.015]),
    "TF32": ([0.013, 0.063, 0.12, 0.17, 0.22, 0.281], [0.13, 0.11, 0.11, 0.12, 0.12, 0.13]),
}


@pytest.mark.parametrize("lowered_to", DRIFTS)
def test_later_gradients_may_differ_as_far_as_the_drift_of_the_weights_explains(lowered_to):
    def problem(gradients, updates):
        pairs = enumerate(zip(gradients, updates, strict=True))
        found = [one for call, pair in pairs for one in step(1e-6, *pair, call)]
        return judge(found, [], "float32", lowered_to).problem

    assert problem(*DRIFTS[lowered_to]) is None
    assert "The error of the gradients" in problem(DRIFTS[lowered_to][0], [0] * 6)


def test_one_wrong_gradient_among_many_right_ones_is_named():
    found = [Difference(0, "gradients", f"w{n}.grad", 0, 1) for n in range(100)]
    found.append(Difference(0, "gradients", "scale.grad", 0.2, 0.2))
    assert "`scale.grad` is 100%" in judge(found, [], "float32", "bfloat16").problem


@pytest.mark.parametrize(("trains", "is_accepted"), [(True, True), (False, False)])
def test_only_training_may_drift_in_later_calls(trains, is_accepted):
    found = step(2e-4, 0, 0, call=5)[: 3 if trains else 1]
    assert (judge(found, [], "float32").problem is None) == is_accepted


def test_with_nothing_to_compare_nothing_is_accepted():
    assert judge([], [], "float32").problem == "The calls leave no result that could be compared."


@pytest.mark.parametrize(("loss", "is_accepted"), [(0.09, True), (0.9, False)])
def test_once_rounding_has_parted_two_runs_only_a_gross_error_counts(loss, is_accepted):
    own = OWN + step(0.001, 0.45, 0.45, call=1)
    verdict = judge(step(1e-4, 0.39, 0.39) + step(loss, 0.9, 0.9, call=1), own, "TF32")
    assert (verdict.problem is None, "after call 1 only" in verdict.unchecked) == (is_accepted, True)
