"""However a script ends, its user gets a report or the reason, and nothing is left running."""

import gzip

import pytest
from pytest import approx

PLAIN = "import sys, time, torch\n\n"
FOREVER = "while True: spend(0.01); optimizer.step()"


@pytest.mark.parametrize("steps", [2, 5, 14, 30])
@pytest.mark.parametrize("leaving", ["pass", "sys.exit()"])
def test_a_script_that_ends_early_has_a_report_on_its_steps(run_script, steps, leaving):
    code = f"""
        for step in range({steps}):
            spend(0.01 + (step == 0))
            model(x).backward()
            optimizer.step()
        {leaving}
    """
    ran = run_script(code, steps=None)
    assert (ran.result.error, ran.report.ending, ran.report.steps_made) == (None, "finished", steps)
    assert (ran.mean("loop"), ran.mean("wall")) == approx((0.017, 0.017), rel=1e-3)
    assert len(ran.report.step_times) >= steps // 2
    assert len(ran.report.step_times) + len(ran.report.warm_up_times) == steps


def test_a_script_with_no_loop_is_timed_once_by_line(run_script):
    code = """
        def slowly():
            time.sleep(0.3)
        model = torch.nn.Linear(2, 2)
        model(torch.ones(2))
        slowly()
        model(torch.ones(2))
        print("ran")
    """
    ran = run_script(code, PLAIN)
    assert (ran.output, ran.report.step, ran.report.ending) == ("ran\n", None, "finished")
    line = ran.report.lines[0]
    assert (line.file, line.line, ran.report.lines_are_sampled) == ("train.py", 4, False)
    assert 0.3 <= line.host <= ran.mean("wall")
    assert "loop" in ran.result.unmeasured


def test_a_script_with_too_many_lines_to_time_is_sampled(run_script):
    ran = run_script("for number in range(10**5):\n    pass\ntime.sleep(1)", PLAIN)
    assert (ran.report.lines[0].line, ran.report.lines_are_sampled) == (5, True)


def test_an_exception_has_the_scripts_own_traceback_and_the_steps_before_it(run_script):
    code = """
        class Failing(torch.nn.Module):
            def forward(self, step):
                return 1 / (step - 8)
        for step in itertools.count():
            Failing()(step)
            optimizer.step()
    """
    result = run_script(code).result
    assert result.error == "ZeroDivisionError: division by zero (train.py:5)"
    files = [
        line.split('"')[1].rpartition("/")[2] for line in result.traceback.splitlines() if "File" in line
    ]
    assert files == ["train.py", "module.py", "module.py", "train.py"]
    assert (result.script.ending, result.script.steps_made, result.metrics) == ("failed", 8, {})


@pytest.mark.parametrize(
    ("code", "kind", "error"),
    [
        ("sys.exit(3)", "exit", "The script exited with status 3 (train.py:3)"),
        ("sys.exit('no data')", "exit", "The script exited with the message: no data (train.py:3)"),
        ("def broken(:", "syntax", "(train.py:3)"),
        ("next(iter([]))", "exception", "StopIteration (train.py:3)"),
        ("import os; os._exit(4)", "exit", "exited with code 4"),
        ("import ctypes; ctypes.string_at(0)", "crash", "segmentation fault"),
    ],
)
def test_a_failure_names_its_cause(run_script, code, kind, error):
    result = run_script(code, PLAIN).result
    assert (result.error_kind, result.script.ending) == (kind, "failed")
    assert error in result.error


def test_a_stopped_script_cleans_up_as_after_ctrl_c(run_script, tmp_path):
    code = f"""
        import atexit
        log = open(sys.argv[0] + ".log", "w")
        log.write("unflushed")
        atexit.register(print, "at exit")
        try:
            {FOREVER}
        except Exception:
            print("caught")
        finally:
            print("finally")
        print("went on")
    """
    ran = run_script(code)
    assert (ran.output, ran.report.ending) == ("finally\nat exit\n", "stopped")
    assert (tmp_path / "train.py.log").read_text() == "unflushed"


def test_a_script_that_ends_finishes_its_threads_and_closes_its_files(run_script, tmp_path):
    code = """
        import gzip, threading
        log = gzip.open(sys.argv[0] + ".gz", "wt")
        threading.Thread(target=lambda: (time.sleep(0.3), log.write("late"))).start()
    """
    assert run_script(code, PLAIN).report.ending == "finished"
    assert gzip.decompress((tmp_path / "train.py.gz").read_bytes()) == b"late"


def test_a_file_beside_the_script_hides_a_module_that_syncpoint_uses(run_script):
    ran = run_script("import statistics; print(statistics.own)", PLAIN, {"statistics.py": "own = 1"})
    assert ran.output == "1\n"


def test_a_script_that_will_not_stop_still_has_its_report(run_script):
    code = """
        while True:
            try:
                spend(0.01); time.sleep(0.001); optimizer.step()
            except BaseException:
                pass
    """
    ran = run_script(code)
    assert (ran.report.ending, ran.mean("loop")) == ("stopped", approx(0.011, rel=1e-3))


def test_a_forked_child_that_reaches_the_scripts_end_is_no_second_script(run_script):
    code = f"""
        import os
        if os.fork():
            print(os.wait()[1])
            {FOREVER}
        for _ in range(50): optimizer.step()
        sys.exit(3)
    """
    ran = run_script(code)
    assert (ran.output, ran.report.ending) == (f"{3 << 8}\n", "stopped")


def test_the_timeout_keeps_the_steps_so_far(run_script):
    code = "for _ in torch.utils.data.DataLoader(range(8)): time.sleep(0.01)\ntime.sleep(1000)"
    ran = run_script(code, PLAIN, timeout=5)
    assert (ran.result.error, ran.report.ending, ran.report.steps_made) == (None, "timeout", 8)


def test_a_timeout_with_no_steps_says_where_the_script_was(run_script):
    ran = run_script("while True:\n    time.sleep(0.01)", PLAIN, timeout=5)
    assert ran.result.error_kind == "timeout"
    assert "name one of its lines" in ran.result.error
    assert ran.report.lines[0].line == 4


def test_the_scripts_own_profiler_works_and_its_steps_are_left_out(run_script):
    code = f"""
        with torch.autograd.profiler.profile() as session:
            for _ in range(35):
                spend(0.05)
                optimizer.step()
        print(sum(event.count for event in session.key_averages() if "Descent" in event.key))
        {FOREVER}
    """
    ran = run_script(code)
    assert "35" in ran.output.splitlines()
    assert (ran.mean("loop"), ran.result.notes) == (approx(0.011, rel=1e-3), [])


def test_a_profiler_that_stays_on_is_noted(run_script):
    ran = run_script(f"with torch.autograd.profiler.profile():\n    {FOREVER.replace('0.01', '0.1')}")
    assert [note.kind for note in ran.result.notes] == ["own_profiler"]


@pytest.mark.parametrize(
    ("code", "env", "reason"),
    [
        ("print('ran')", {"WORLD_SIZE": "8"}, "WORLD_SIZE is 8"),
        ("torch.multiprocessing.spawn(print, nprocs=2)", {}, "torch.multiprocessing"),
        (
            "torch.distributed.init_process_group('gloo', 'file:///none', world_size=2, rank=0)",
            {},
            "of 2 ranks",
        ),
    ],
)
def test_several_ranks_are_refused_with_the_reason(run_script, code, env, reason):
    code = f"try:\n    {code}\nexcept Exception:\n    print('caught')"
    ran = run_script(code, PLAIN, benchmark={"env": env})
    assert (ran.result.error_kind, ran.output) == ("invalid", "")
    assert reason in ran.result.error
    assert "one process on one GPU" in ran.result.error


def test_a_group_of_one_rank_runs(run_script):
    code = f"""
        torch.distributed.init_process_group("gloo", f"file://{{sys.argv[0]}}.group", world_size=1, rank=0)
        {FOREVER}
    """
    assert run_script(code).report.ending == "stopped"


def test_a_variable_that_is_set_too_late_is_noted(run_script):
    ran = run_script(f"import os; os.environ['OMP_NUM_THREADS'] = '7'\n{FOREVER}")
    assert ["OMP_NUM_THREADS" in note.message for note in ran.result.notes] == [True]
