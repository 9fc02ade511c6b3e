"""Where a script's time goes: its phases, its periodic work, its wait for data and its lines."""

import pytest
from pytest import approx

from tests.support.scripts import REAL_TIME


def phases(ran):
    return {phase.name: round(phase.host, 5) for phase in ran.report.phases}


def test_a_step_is_split_into_its_phases_and_the_start_is_left_out(run_script):
    ran = run_script("""
        spend(7)
        for step, batch in enumerate(DataLoader(Rows())):
            model(batch).backward()
            spend(0.0005 + 3 * (step == 0) + 1 * (step == 1))
            optimizer.step()
    """)
    step = ran.report.step
    assert (step.kind, step.name, step.file, step.line) == ("optimizer", "Descent", "train.py", 7)
    assert phases(ran) == {
        "data": 0.003,
        "forward": 0.002,
        "backward": 0.004,
        "optimizer": 0.001,
        "other": 0.0005,
    }
    assert [ran.mean(name) for name in ("loop", "wall", "input_wait")] == approx(
        [0.0105, 0.0105, 0.003], rel=1e-3
    )
    assert ran.report.step_times == approx([0.0105] * 20, rel=1e-3)
    assert ran.report.warm_up_times[:3] == approx([3.0105, 1.0105, 0.0105], rel=1e-3)
    assert ran.result.first_call == approx(3.0105, rel=1e-3)
    assert 7 < ran.report.start_up < 60
    assert (ran.report.ending, ran.report.periodic) == ("stopped", [])


def test_a_closures_passes_are_not_the_optimizers(run_script):
    ran = run_script("""
        def closure():
            spend(0.01)
            model(x).backward()
        while True:
            optimizer.step(closure=closure)
    """)
    assert phases(ran) == {"data": 0, "forward": 0.002, "backward": 0.004, "optimizer": 0.001, "other": 0.01}


def test_work_that_only_some_steps_have_is_named_with_its_share(run_script):
    code = """
        def evaluate():
            for batch in DataLoader(Rows(10)):
                model(batch)
            linger(0.15)
        class Lingering:
            def __reduce__(self):
                return linger(0.1) or (int, ())
        for step, batch in enumerate(DataLoader(Rows())):
            model(batch).backward()
            optimizer.step()
            if step % 25 == 0:
                evaluate()
            if step % 50 == 7:
                torch.save(Lingering(), sys.argv[0] + ".pt")
    """
    ran = run_script(code, steps=100)
    found = [(work.kind, work.line, work.every, work.seconds, work.share) for work in ran.report.periodic]
    assert found == [
        ("evaluation", 14, 25, approx(0.2, rel=0.1), approx(0.4, rel=0.1)),
        ("checkpoint", 16, 50, approx(0.1, rel=0.1), approx(0.1, rel=0.1)),
    ]
    # The evaluation's batches and calls are no part of a step's own.
    assert (ran.mean("loop"), ran.mean("input_wait")) == approx((0.02, 0.003), rel=1e-3)
    assert phases(ran)["forward"] == 0.002
    # The 100 steps could have had one evaluation and one checkpoint more.
    assert ran.result.metrics["loop"].high == approx(0.023, rel=0.02)
    assert not ran.result.findings[1:]


def test_a_loaders_restart_is_listed_and_counts_as_waiting_for_data(run_script):
    code = """
        class Shuffling(torch.utils.data.IterableDataset):
            def __iter__(self):
                spend(0.1)
                return iter([x] * 10)
        loader = DataLoader(Shuffling())
        while True:
            for batch in loader:
                optimizer.step()
    """
    ran = run_script(code, steps=40)
    [work] = ran.report.periodic
    assert (work.kind, work.line, work.every, work.seconds) == ("restart", 9, 10, approx(0.1, rel=1e-3))
    assert ran.mean("input_wait") == approx(0.01, rel=1e-3)


LOADING = """
    class Delayed(torch.utils.data.Dataset):
        def __len__(self):
            return 10**6
        def __getitem__(self, row):
            time.sleep({delay})
            return row
    if __name__ == "__main__":
        loader = DataLoader(Delayed(), {options})
        for batch in loader:
            time.sleep({work})
"""


@pytest.mark.parametrize(("workers", "delay"), [(0, 0.03), (4, 0.16)])
def test_a_slow_loader_is_found_at_its_line(run_script, workers, delay):
    ran = run_script(LOADING.format(delay=delay, options=f"num_workers={workers}", work=0.01), REAL_TIME)
    first = ran.result.findings[0]
    assert (first.kind, first.file, first.line) == ("input_bound", "train.py", 11)
    # Sleeping takes longer on a busy host, and never less long.
    assert ran.mean("loop") > 0.035
    assert ran.mean("input_wait") > ran.mean("loop") / 2


def test_spawned_workers_that_keep_up_give_no_finding(run_script):
    options = "num_workers=1, multiprocessing_context='spawn'"
    ran = run_script(LOADING.format(delay=0, options=options, work=0.05), REAL_TIME)
    assert (ran.report.ending, ran.result.findings) == ("stopped", [])


def test_a_steps_time_is_given_by_the_lines_of_its_own_files(run_script):
    code = """
        import work
        for batch in DataLoader(range(10**6)):
            work.slowly()
            time.sleep(0.005)
    """
    ran = run_script(code, REAL_TIME, {"work.py": "import time\ndef slowly():\n    time.sleep(0.04)\n"})
    first, second, *_ = ran.report.lines
    assert [(line.file, line.line) for line in (first, second)] == [("work.py", 3), ("train.py", 6)]
    assert (first.code, first.host > 0.03) == ("time.sleep(0.04)", True)
