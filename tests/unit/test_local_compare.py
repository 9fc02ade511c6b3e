"""`compare` on live callables: its verdict, and how far it checks their outputs."""

import copy
import itertools
import mmap

import pytest
import torch

from syncpoint.contract.comparison import Comparison
from syncpoint.local import compare
from syncpoint.measure.live import outputs
from syncpoint.measure.workloads import live as workloads
from tests.support import live


@pytest.fixture
def sleep():
    with live.virtual_sleep() as virtual:
        yield virtual


@pytest.mark.parametrize(
    ("ratio", "verdict"), [(1, "same"), (1.04, "unsure"), (1.06, "unsure"), (1.2, "slower"), (0.5, "faster")]
)
def test_the_verdict_allows_for_one_processs_luck_however_steady_the_runs_are(sleep, ratio, verdict):
    compared = compare(lambda: sleep(0.01 * ratio), lambda: sleep(0.01))
    wall = compared.metrics["wall"]
    assert isinstance(compared, Comparison) and (compared.verdict, compared.method) == (verdict, "in_process")
    assert wall.ratio == pytest.approx(ratio) and wall.high / wall.ratio > 1.035 and wall.processes == 1
    assert compared.new.metrics["wall"].median == pytest.approx(0.01 * ratio)
    assert compared.baseline.metrics["wall"].median == pytest.approx(0.01)
    assert "Both ran in one process" in str(compared) and "luck" in compared.warnings[-1]


def test_thresholds_and_tolerances_apply(sleep):
    x = torch.linspace(1, 2, 200)

    def new():
        sleep(0.012)
        return x * 1.001

    def baseline():
        sleep(0.01)
        return x * 1

    strict = compare(new, baseline)
    assert (strict.mismatch, strict.verdict) == ("failed", "slower")
    loose = compare(new, baseline, thresholds={"wall": "50%"}, rtol=0.01)
    assert (loose.outputs.agree, loose.verdict) == (True, "same")
    assert compare(new, baseline, check_outputs=False).outputs.agree is None
    with pytest.raises(
        ValueError, match=r'thresholds\.wall: should be a percentage above zero, written like "5%"'
    ):
        compare(new, baseline, thresholds={"wall": 0.05})


def test_a_setting_that_one_side_changes_for_both_is_pointed_out(sleep, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)

    def new():
        torch.backends.cudnn.benchmark = True
        sleep(0.01)

    assert "cuDNN autotuning False → True" in compare(new, lambda: sleep(0.01)).warnings[0]


def test_a_difference_that_page_faults_could_explain_is_no_verdict(sleep):
    def new():
        with mmap.mmap(-1, 2**23) as pages:
            pages[:: mmap.PAGESIZE] = bytes(len(pages) // mmap.PAGESIZE)
        sleep(0.012)

    compared = compare(new, lambda: sleep(0.01))
    assert compared.metrics["wall"].ratio == pytest.approx(1.2) and compared.verdict == "unsure"
    assert compared.warnings[0].startswith("Page faults took up to")


def check(new, baseline):
    """Each is called once first, as `compare` does."""
    sides = [workloads.build(call, (__file__, 1)) for call in (baseline, new)]
    for side in sides:
        side.call()
    return outputs.check(*sides, rtol=None, atol=None)


def test_pure_calls_are_compared_from_the_same_random_state_and_their_inputs_are_left_alone():
    x = torch.randn(50, 50)
    original = x.clone()
    assert check(lambda: torch.dropout(x, 0.5, True), lambda: torch.nn.functional.dropout(x)).agree
    wrong = check(lambda: x.softmax(0), lambda: x.softmax(1))
    assert wrong.agree is False and "rounding explains it was not tested" in wrong.message
    assert check(lambda: x.contiguous(), lambda: x.clone()).agree
    assert check(lambda: x / 0, lambda: x / 2).non_finite
    assert torch.equal(x, original) and x._version == 0


def test_random_or_unrepeatable_outputs_prove_nothing():
    steps = itertools.count()
    assert check(lambda: torch.rand(400).flip(0), lambda: torch.rand(400)).agree is None
    found = check(lambda: torch.ones(9) * next(steps), lambda: torch.ones(9) * next(steps))
    assert found.agree is None and "other values on each run" in found.message


def test_a_call_that_leaves_the_baselines_values_in_a_shared_buffer_does_not_agree():
    x, out = torch.randn(100), torch.zeros(100)

    def behind_torchs_back(count):
        out.numpy()[:count] = x.numpy()[:count] * 2
        return out[:]

    for new, baseline in (
        (lambda: (torch.mul(x[:1], 2, out=out[:1]), None)[1], lambda: (torch.mul(x, 2, out=out), None)[1]),
        (lambda: behind_torchs_back(1), lambda: behind_torchs_back(100)),
    ):
        found = check(new, baseline)
        assert found.agree is None and found.incomplete and "its own copy" in found.message


def test_a_call_that_is_given_the_baselines_freed_memory_does_not_agree():
    x = torch.randn(10_000)

    def writes_only_half():
        out = torch.empty_like(x)
        torch.mul(x[:5_000], 2, out=out[:5_000])
        return out

    # Freed blocks of that size now hold the right values.
    assert len([x * 2 for _ in range(3)]) == 3
    assert check(writes_only_half, lambda: x * 2).agree is False


def test_of_calls_that_change_a_shared_model_only_repeatable_results_are_compared():
    model, x = torch.nn.Linear(8, 8), torch.randn(4, 8)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)

    def backward(scale=1):
        (loss := model(x).square().mean() * scale).backward()
        return loss

    def step():
        loss = backward()
        optimizer.step()
        return loss

    same = check(lambda: backward(), backward)
    assert same.agree is None and "What the calls return agrees" in same.message and "model" in same.message
    assert check(lambda: backward(2), backward).agree is False
    assert check(step, step).message.startswith("Outputs were not compared: both sides refer to")


def test_training_steps_with_their_own_models_are_compared_if_they_start_alike():
    first, x = torch.nn.Linear(16, 16), torch.randn(4, 16)

    def training(rate):
        model = copy.deepcopy(first)
        optimizer = torch.optim.SGD(model.parameters(), rate)

        def step():
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()

        return step

    same = check(training(0.1), training(0.1))
    assert same.agree and same.checked == ["model (2 tensors, 2 gradients)"]
    ahead = training(0.1)
    ahead()
    found = check(ahead, training(0.1))
    assert found.agree is None and "did not start from the same values" in found.message
