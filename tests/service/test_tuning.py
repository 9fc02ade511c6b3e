"""Tuning on a CPU. A virtual clock makes each change's gain exact."""

import subprocess
import sys

import pytest

from tests.support.scripts import CLOCK
from tests.support.tuning import FORWARD, only
from tests.support.virtual_clock import VIRTUAL_CLOCK


def reasons(result):
    return {tuple(trial.changes): trial.reason for trial in result.tuning.tried}


def test_both_precisions_are_offered_with_each_changes_part_and_code_that_runs_alone(tune):
    tuning = tune(FORWARD).tuning
    same, lower = tuning.keeps_precision, tuning.lowers_precision
    assert (same.changes, lower.changes) == (["inference_mode"], ["bfloat16", "inference_mode"])
    assert (same.ratio, lower.ratio, lower.baseline) == pytest.approx((0.6, 0.3, 0.01), rel=0.001)
    assert lower.low < 0.3 < lower.high < 0.32 and tuning.best == lower
    assert lower.parts == pytest.approx({"bfloat16": 2, "inference_mode": 7 / 3}, rel=0.001)
    assert same.errors[0].error == 0 and 0 < lower.errors[0].own < 1e-6 < lower.errors[0].error < 0.01
    check = "assert y.dtype == torch.bfloat16 and y.is_inference()"
    subprocess.run([sys.executable, "-c", f"{lower.setup}\n{lower.stmt}\n{check}"], check=True)


def test_nothing_helped_is_an_answer(tune):
    result = tune(FORWARD | {"stmt": "sleep(0.01)\ny = model(x)"})
    assert (result.error, result.tuning.best, result.tuning.finished) == (None, None, True)
    assert set(reasons(result).values()) == {"It is no faster."}


def test_a_gain_too_small_to_offer_is_not_called_accepted(tune):
    stmt = "sleep(0.01 - 0.0004 * torch.is_inference_mode_enabled())\ny = model(x)"
    result = tune(FORWARD | {"stmt": stmt, "tune_without": only("inference_mode")})
    [trial] = result.tuning.tried
    assert result.tuning.best is None and not trial.accepted and "too small" in trial.reason


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("__import__('os').abort()", "aborted"),
        ("torch.empty(2**50)", "Out of memory"),
        ("__import__('time').sleep(1000)", "It was stopped after"),
        ("y.add_(1)", "The error of `y` is"),
        ("y[0, 0, 0, 0] = float('inf')", "`y` has NaN or infinity after call 1."),
        ("x.add_(1e-3)", "`x` is overwritten by call 1."),
    ],
)
def test_a_change_that_goes_wrong_loses_only_itself(tune, fault, said):
    stmt = f"{FORWARD['stmt']}\nif torch.is_autocast_enabled('cpu'):\n    {fault}"
    patches = {"syncpoint.runner.tuning.trials._SHORTEST_HANG_SECONDS": 5} if "sleep" in fault else {}
    result = tune(FORWARD | {"stmt": stmt, "tune_without": only("bfloat16", "inference_mode")}, patches)
    assert said in reasons(result)["bfloat16", "inference_mode"]
    assert result.tuning.best.changes == ["inference_mode"]


def test_the_users_own_tolerance_replaces_the_usual_one(tune):
    result = tune(FORWARD | {"rtol": 1e-5, "tune_without": only("bfloat16")})
    assert reasons(result) == {("bfloat16",): "`y` is beyond rtol and atol after call 1."}


def test_results_that_differ_from_run_to_run_prove_nothing(tune):
    # A factor for each value. With only a few, two runs would sometimes be alike by chance.
    factors = "torch.tensor(list(__import__('os').urandom(288))).sub(127.5)"
    stmt = f"pause()\ny = model(x).flatten() * {factors}"
    result = tune(FORWARD | {"stmt": stmt, "tune_without": only("inference_mode")})
    assert not result.tuning.best and "could not be compared" in reasons(result)["inference_mode",]


TRAINING = {
    "setup": VIRTUAL_CLOCK
    + "model = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.Dropout(0.5), torch.nn.Linear(16, 16))\n"
    + "optimizer = torch.optim.SGD(model.parameters(),\n    lr=0.01, foreach=True)\nx = torch.randn(32, 16)\n"
    + "class Gate(torch.autograd.Function):\n"
    + "    forward = staticmethod(lambda kept, x: setattr(kept, 'is_half', x.itemsize == 2) or x.float())\n"
    + "    backward = staticmethod(lambda kept, gradient: gradient * (FACTOR if kept.is_half else 1))",
    "stmt": "sleep(0.005 if torch.is_autocast_enabled('cpu') else 0.01)\n"
    "loss = Gate.apply(model(x)).square().mean()\nloss.backward()\n"
    "sleep(0.001 if optimizer.defaults['fused'] else 0.01)\noptimizer.step()\noptimizer.zero_grad()",
    "tune_without": ["compile"],
}


def test_training_with_dropout_is_checked_without_it_and_keeps_it_in_the_code(tune):
    best = tune(TRAINING | {"params": {"FACTOR": 1}}).tuning.best
    assert (best.changes, best.ratio) == (["fused_optimizer", "bfloat16"], pytest.approx(0.3, rel=0.001))
    assert [error.of for error in best.errors] == ["outputs", "gradients", "weights"]
    assert "SGD(model.parameters(), lr=0.01, fused=True)" in best.setup and "Dropout(0.5)" in best.setup
    assert "    loss = Gate" in best.stmt and "\nloss.backward()" in best.stmt


def test_wrong_gradients_are_rejected_although_the_loss_agrees(tune):
    result = tune(TRAINING | {"params": {"FACTOR": 2}})
    assert reasons(result)["fused_optimizer", "bfloat16"].startswith(
        "The error of the gradients is 100% in call 1"
    )
    assert result.tuning.best.changes == ["fused_optimizer"]


SCRIPT = """\
import torch
from timing import spend

class Noise(torch.utils.data.Dataset):
    def __len__(self):
        return 10**6
    def __getitem__(self, row):
        spend(0.004)
        return torch.randn(16)

def main():
    net = torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.Dropout())
    net.register_forward_hook(lambda *_: spend(0.001))
    net[0].register_forward_hook(lambda *_: spend(0.001 if torch.is_autocast_enabled("cpu") else 0.004))
    optimizer = torch.optim.SGD(net.parameters())
    for x in torch.utils.data.DataLoader(Noise(), batch_size=2):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(net(x), x).backward()
        optimizer.step()

main()
"""


def test_a_script_gets_the_lines_to_add_and_where(tune, tmp_path):
    (tmp_path / "timing.py").write_text(CLOCK)
    (tmp_path / "train.py").write_text(SCRIPT)
    script = {"file": str(tmp_path / "train.py"), "steps": 20}
    tuning = tune({"script": script, "tune_without": only("loader_workers", "bfloat16")}).tuning
    assert (tuning.keeps_precision.ratio, tuning.best.ratio) == pytest.approx((5 / 13, 2 / 13), rel=0.01)
    workers, helper, model = tuning.best.additions
    assert (
        workers.where == "Pass to the DataLoader on train.py:16" and "persistent_workers=True" in workers.code
    )
    assert helper.where == "Once, before train.py:18 first runs" and "def with_autocast" in helper.code
    assert "`net`, the Sequential" in model.where and model.code.startswith(
        "net.forward = MethodType(with_autocast("
    )
    assert [error.of for error in tuning.best.errors] == ["outputs", "gradients", "weights"]


def test_a_script_with_no_loop_says_why_it_cannot_be_tuned(tune):
    assert "No steps were found" in tune({"script": {"code": "print(1)"}}).tuning.error


def test_processes_that_do_not_fit_together_are_timed_apart(tune):
    tuning = tune(FORWARD, {"syncpoint.runner.tuning.tuner._FULLEST_SHARE": 0}).tuning
    assert tuning.best.ratio == pytest.approx(0.3, rel=0.001) and "timed in turn" in tuning.notes[0]


def test_what_a_script_computes_from_its_models_outputs_is_checked_too(tune):
    code = (
        "import torch\nnet, x = torch.nn.Linear(16, 16), torch.randn(8, 16)\n"
        "while True:\n    slope = (net(x + 1e-3) - net(x)) / 1e-3"
    )
    script = {"code": code, "steps": 20}
    [reason] = reasons(tune({"script": script, "tune_without": only("bfloat16")})).values()
    assert reason.startswith("The error of `slope`")
