"""Code in which a change would give other results. The graph is simulated: tests/gpu has the real one."""

from pathlib import Path

import pytest

from tests.fixtures.tuning_cases import TRAPS
from tests.support.tuning import only

SIMULATED = (
    f"import sys; sys.path.append({str(Path(__file__).parents[2])!r})\n"
    "from tests.support.simulated_graph import sleep\n"
)
# Whatever is changed makes the call faster, so only the check can stop it.
PAUSE = "sleep(0.005 if torch.is_autocast_enabled('cpu') else 0.01)\n"


def tuned(tune, setup, stmt, changes):
    benchmark = {"setup": SIMULATED + setup, "stmt": PAUSE + stmt, "tune_without": only(*changes)}
    return tune(benchmark, {"syncpoint.tuning.changes.Facts.on_gpu": True}).tuning


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("counter", "`calls`"),
        ("counter_in_a_class", "calls`"),
        ("schedule", "`schedule.last_epoch`"),
        ("branch_on_data", "not permitted when stream is capturing"),
        ("fresh_inputs", "`batches`"),
        ("rare_random_choice", "the host's random numbers"),
        ("replaced_state", "`mean`"),
        ("kept_losses", "`losses`"),
        ("clock", "the host's clock"),
        ("counter_in_a_hook", "calls`"),
        ("counter_in_an_optimizer", "['steps']`"),
        ("work_on_the_host", "`ordered`"),
        ("few_values_of_a_cache", "The error of `cache`"),
        ("meter", "The error of `meter.value`"),
        ("small_gradient", "The error of `"),
        ("float16_overflow", "NaN or infinity"),
        ("variance_by_cancellation", "The error of `y`"),
        ("small_signal_on_an_offset", "The error of `y`"),
        ("view_after_convolution", "view size is not compatible"),
    ],
)
def test_no_wrong_change_is_accepted(tune, name, said):
    trap = TRAPS[name]
    tuning = tuned(tune, trap.setup, trap.stmt, trap.wrong - {"tf32"})
    assert not tuning.best and not any(trial.accepted for trial in tuning.tried)
    assert said in " ".join([*tuning.not_tried.values(), *(trial.reason for trial in tuning.tried)])


STEP = TRAPS["kept_losses"].stmt.rpartition("\n")[0]


@pytest.mark.parametrize(
    ("setup", "stmt"),
    [("x = next(unused := iter([x]))", 'y: torch.Tensor = model(x) * len("""a\nb""")\ny + 1'), (STEP, STEP)],
)
def test_code_without_a_trap_is_captured(tune, setup, stmt):
    best = tuned(tune, f"{TRAPS['kept_losses'].setup}\n{setup}", stmt, ["cuda_graph"]).best
    assert (best.changes, best.stmt) == (["cuda_graph"], "step()\n")
    assert best.ratio == pytest.approx(0.1, rel=0.001) and all(error.error < 1e-6 for error in best.errors)


def test_a_graph_gets_no_credit_for_replaying_faster_once_another_process_has_run(tune, tmp_path):
    setup = f"""
import os, pathlib
(latest := pathlib.Path({str(tmp_path / "latest")!r})).write_text(own := str(os.getpid()))
def replay(graph, slower=torch.cuda.CUDAGraph.replay):
    sleep(0.001 if latest.read_text() == own else 0)
    slower(graph)
torch.cuda.CUDAGraph.replay, x = replay, torch.ones(4)"""
    assert tuned(tune, setup, "y = x + x", ["cuda_graph"]).best.ratio == pytest.approx(0.2, rel=0.001)


def test_state_that_no_variable_leads_to_is_caught_by_the_values(tune):
    setup = "import os\nx, os.environ['CALLS'] = torch.ones(4), ''"
    tuning = tuned(
        tune, setup, "os.environ['CALLS'] += '.'\ny = x * len(os.environ['CALLS'])", ["cuda_graph"]
    )
    assert tuning.tried[0].reason == "The error of `y` is 25% in call 4, where 0.01% is allowed."
