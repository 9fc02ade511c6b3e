"""Finding a script's steps, without changing what it does."""

import pytest
from pytest import approx

from tests.support.scripts import REAL_TIME

NO_OPTIMIZER = """\
import itertools, torch; from timing import linger; from torch.utils.data import DataLoader
from parts import *; x, model = torch.ones(2), Net()
"""


# Each with the step's time, line, optimizer steps, backward passes and batches.
OPTIMIZED = {
    "gradient accumulation": (
        """
        for position, batch in enumerate(DataLoader(Rows())):
            model(batch).backward()
            if position % 16 == 15:
                optimizer.step()
        """,
        (0.145, 6, 1, 16, 16),
    ),
    "two optimizers": (
        """
        second = Descent(model)
        while True:
            model(x).backward()
            optimizer.step()
            model(x).backward()
            second.step()
        """,
        (0.014, 8, 2, 2, 0),
    ),
    "a critic that steps five times": (
        """
        generator = Descent(model)
        for position in itertools.count():
            model(x).backward()
            optimizer.step()
            if position % 5 == 0:
                generator.step()
        """,
        (0.036, 8, 6, 5, 0),
    ),
    "an optimizer that only the set-up uses": (
        """
        earlier = Descent(model)
        earlier.step(); earlier.step()
        while True:
            optimizer.step()
        """,
        (0.001, 6, 1, 0, 0),
    ),
    "an evaluation first": (
        """
        for batch in DataLoader(Rows(400)):
            model(batch)
        while True:
            model(x).backward()
            optimizer.step()
        """,
        (0.007, 7, 1, 1, 0),
    ),
}


@pytest.mark.parametrize(("code", "expected"), OPTIMIZED.values(), ids=OPTIMIZED)
def test_an_optimizer_ends_the_step(run_script, code, expected):
    ran = run_script(code)
    step = ran.report.step
    assert step.kind == "optimizer"
    found = (ran.mean("loop"), step.line, step.optimizer_steps, step.backward_passes, step.batches)
    assert found == approx(expected, rel=1e-3)


def test_a_pass_over_the_data_before_the_optimizer_is_made_is_start_up(run_script):
    code = """
        total = sum(batch for batch in DataLoader(Rows(100)))
        optimizer = Descent(model)
        while True:
            model(x).backward()
            optimizer.step()
    """
    assert run_script(code, NO_OPTIMIZER).report.step.kind == "optimizer"


def test_without_an_optimizer_the_loader_ends_the_step(run_script):
    code = """
        for batch in DataLoader(Rows()):
            for _ in range(20):
                model(batch)
    """
    ran = run_script(code, NO_OPTIMIZER)
    assert (ran.report.step.kind, ran.report.step.name, ran.report.step.line) == ("loader", "Rows", 3)
    assert ran.mean("loop") == approx(0.043, rel=1e-3)


@pytest.mark.parametrize("prepare", ["pass", "model = copy.deepcopy(model)"])
def test_without_a_loader_the_model_ends_the_step_and_not_its_layers_or_its_loss(run_script, prepare):
    code = f"""
        import copy, pickle; {prepare}
        for position in itertools.count():
            torch.nn.Sigmoid()(torch.nn.functional.relu(model(x)))
            if position == 150:
                assert pickle.loads(pickle.dumps(model)).layer.weight is not model.layer.weight
    """
    ran = run_script(code, NO_OPTIMIZER, steps=100)
    assert (ran.report.step.kind, ran.report.step.name, ran.report.step.line) == ("model", "Net", 5)
    assert ran.mean("loop") == approx(0.002, rel=1e-3)
    assert "no DataLoader" in ran.result.unmeasured["input_wait"]


@pytest.mark.parametrize("compiling", ["model = torch.compile(model, **how)", "model.compile(**how)"])
def test_the_hooks_change_nothing_that_the_compiler_sees(run_script, compiling):
    code = f"""
        def backend(graph, inputs):
            print("compiled", sum(node.op.startswith("call") for node in graph.graph.nodes))
            return graph.forward
        class Two(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.layers = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU())
            def forward(self, x):
                return self.layers(x)
        model, how = Two(), dict(backend=backend, fullgraph=True)
        {compiling}
        while True:
            model(torch.ones(2))
    """
    ran = run_script(code, REAL_TIME)
    assert ran.output == "compiled 2\n"
    assert (ran.report.step.kind, ran.report.step.name) == ("model", "Two")
    assert 0 < ran.report.compilation < ran.report.start_up + sum(ran.report.warm_up_times)


def test_a_compiled_training_step_is_compiled_as_without_syncpoint(run_script):
    code = """
        model = torch.nn.Linear(2, 2)
        optimizer = torch.optim.SGD(model.parameters())
        def backend(graph, inputs):
            print("compiled", graph.graph.python_code("self").src.count("linear("))
            return graph.forward
        @torch.compile(backend=backend)
        def train(batch):
            model(batch).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
        for batch in DataLoader([torch.ones(2)] * 10**6):
            train(batch)
    """
    ran = run_script(code, REAL_TIME)
    assert [line for line in ran.output.splitlines() if "compiled" in line] == ["compiled 1", "compiled 0"]
    assert (ran.report.step.kind, ran.report.ending) == ("optimizer", "stopped")


def test_a_model_is_copied_saved_and_scripted_as_without_syncpoint(run_script):
    code = """
        import copy, io
        model, x = torch.nn.LSTM(2, 2), torch.ones(1, 2)
        scripted, traced = torch.jit.script(torch.nn.ReLU()), torch.jit.trace(torch.nn.Linear(2, 2), x)
        for step, _ in enumerate(DataLoader(range(60))):
            before = model(traced(scripted(x)))[0]
        best = copy.deepcopy(model)
        torch.nn.init.zeros_(model.weight_ih_l0.data)
        assert torch.equal(best(traced(x))[0], before)
        torch.save(model, io.BytesIO())
    """
    ran = run_script(code, REAL_TIME, steps=1000)
    assert (ran.result.error, ran.report.ending) == (None, "finished")


# Each with the step's kind, line and time.
MAIN_LOOPS = {
    "training by hand, and then a test": (
        """
        for _ in range(40):
            model(x).backward()
        model = Net()
        with torch.no_grad():
            for _ in range(30):
                model(x)
        """,
        ("model", 4, 0.006),
    ),
    "a few steps by hand, and then a test": (
        """
        for _ in range(8):
            model(x).backward(); spend(0.1)
        with torch.no_grad():
            for _ in range(3):
                model(x)
        """,
        ("model", 4, 0.106),
    ),
    "a second optimizer that takes over": (
        """
        first, second = Descent(model), Descent(model)
        for _ in range(15):
            first.step()
        while True:
            spend(0.05); second.step()
        """,
        ("optimizer", 7, 0.051),
    ),
    "a new optimizer for each image": (
        """
        while True:
            optimizer = Descent(model)
            for _ in range(15):
                spend(0.05); optimizer.step()
        """,
        ("optimizer", 6, 0.051),
    ),
    "a short pass over the data, and then inference": (
        """
        data = [torch.nn.Identity()(batch) for batch in DataLoader(Rows(15))]; linger(1)
        while True:
            model(x)
        """,
        ("model", 5, 0.002),
    ),
}


@pytest.mark.parametrize(("code", "expected"), MAIN_LOOPS.values(), ids=MAIN_LOOPS)
def test_the_main_loop_is_the_one_that_is_timed(run_script, code, expected):
    ran = run_script(code, NO_OPTIMIZER, steps=50)
    assert (ran.report.step.kind, ran.report.step.line) == expected[:2]
    assert ran.mean("loop") == approx(expected[2], rel=1e-3)


def test_steps_that_are_a_small_part_of_the_script_are_pointed_out(run_script):
    ran = run_script("for _ in range(3): optimizer.step()\nspend(4)")
    assert ["4.00 s after its last step" in note.message for note in ran.result.notes] == [True]


def test_a_forked_worker_is_not_traced(run_script):
    code = """
        import sys
        def is_traced(_):
            return bool(sys.gettrace() or (hasattr(sys, "monitoring") and sys.monitoring.get_events(4)))
        print(*DataLoader([0], num_workers=1, collate_fn=is_traced))
    """
    assert run_script(code, REAL_TIME).output == "False\n"


LOOPS = """
    import work
    while True:
        spend(0.01)
        for _ in range(3):
            work.inner(
                1,
            )
"""
WORK = {"work.py": 'from timing import spend\ndef inner(_):\n    """Does it."""\n    spend(0.02)\n'}


@pytest.mark.parametrize(
    ("step", "seconds"),
    [("train.py:4", 0.07), ("train.py:5", 0.07), ("train.py:8", 0.07 / 3), ("work.py:2", 0.07 / 3)],
)
def test_a_named_line_ends_the_step(run_script, tmp_path, step, seconds):
    ran = run_script(LOOPS, files=WORK, step=step, steps=30)
    assert (ran.report.step.kind, str(ran.report.step.where)) == ("line", step)
    assert ran.mean("loop") == approx(seconds, rel=1e-3)
    assert not list(tmp_path.glob(f"__pycache__/{step.partition('.')[0]}*"))


@pytest.mark.parametrize(
    ("step", "error"),
    [
        ("other.py:3", "there is no file other.py"),
        ("train.py:99", "no statement"),
        ("train.py:3", "fewer than 3"),
    ],
)
def test_a_line_that_cannot_end_steps_is_an_error(run_script, step, error):
    assert error in run_script("spend(1)", step=step).result.error
