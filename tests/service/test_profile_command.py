"""`syncpoint profile`, as it is typed."""

import json
import subprocess
import sys

import pytest

from tests.support.service import Program, is_gone, run_cli

SURROUNDINGS = """\
import json, os, sys, __main__
try:
    import neighbour
except ImportError:
    from . import neighbour
names = sorted(name for name in vars(__main__) if name.startswith("__"))
where = [sys.path[0], os.getcwd(), __file__, neighbour.__file__]
print(json.dumps([sys.argv, __name__, __package__, names, where]))
"""
TRAINING = """\
import argparse, time, torch
parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=10**6)
parser.add_argument("--seconds", type=float, default=0.005)
options = parser.parse_args()
model = torch.nn.Linear(2, 2)
for step, batch in enumerate(torch.utils.data.DataLoader(range(options.steps), num_workers=1)):
    model(torch.ones(2))
    time.sleep(options.seconds)
    print("step", step)
"""


@pytest.fixture
def folder(tmp_path):
    files = {"train.py": TRAINING, "pkg/__init__.py": "", "pkg/neighbour.py": "", "pkg/look.py": SURROUNDINGS}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


def profile(folder, *arguments):
    return run_cli("profile", "--cpu", *arguments, cwd=folder)


@pytest.mark.parametrize("program", [["pkg/look.py"], ["-m", "pkg.look"]])
def test_a_script_sees_what_python_would_give_it(folder, program):
    arguments = [*program, "--json", "-m", "two words", "{n}", "", "--", "é"]
    python = subprocess.run(
        [sys.executable, *arguments], cwd=folder, capture_output=True, text=True, check=True
    )
    done = profile(folder, *arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout.splitlines()[0]) == json.loads(python.stdout)


def test_the_report_follows_the_warning_and_the_scripts_output(folder):
    done = profile(folder, "--steps", "10", "--html", "report.html", "train.py", "--seconds", "0.01")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "may write files" in done.stderr.splitlines()[0]
    assert done.stdout.startswith("step 0\nstep 1\n")
    for expected in ("A step takes", "DataLoader of a range (train.py:7)", "10 steady steps", "train.py:9"):
        assert expected in done.stdout
    assert "train.py" in (folder / "report.html").read_text()


def test_json_has_standard_output_to_itself(folder):
    done = profile(folder, "--json", "train.py", "--steps", "8")
    job = json.loads(done.stdout)
    [result] = job["results"]
    assert (done.returncode, job["status"], result["benchmark"]) == (0, "succeeded", "train.py")
    assert (result["script"]["steps_made"], result["script"]["command"]) == (8, "train.py --steps 8")
    assert {"loop", "input_wait", "wall"} <= result["metrics"].keys()
    assert "step 7" in done.stderr
    assert "step 7" in job["output"]


def test_the_scripts_help_is_all_that_is_printed(folder):
    done = profile(folder, "train.py", "--help")
    assert (done.returncode, done.stdout.split()[:2]) == (0, ["usage:", "train.py"])
    assert "Job" not in done.stdout


def test_the_scripts_own_usage_error_is_shown(folder):
    done = profile(folder, "train.py", "--wrong")
    assert done.returncode == 1
    assert "unrecognized arguments: --wrong" in done.stdout
    assert "The script exited with status 2" in done.stdout


def test_ctrl_c_gives_the_report_so_far_and_leaves_no_process(folder):
    with Program(folder, "profile", "--cpu", "--steps", "10000", "train.py", "--seconds", "0.05") as program:
        program.wait_for_log("step 20")
        started = program.descendants()
        assert program.stop() == 1
    assert "A step takes" in program.log()
    assert "The script was interrupted after" in program.log()
    assert "Traceback" not in program.log()
    assert len(started) >= 3
    assert all(is_gone(process.pid) for process in started)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["missing.py"], "There is no file named missing.py"),
        (["pkg"], "pkg is a folder"),
        (["python", "train.py"], "Leave out python"),
        (["torchrun", "--nproc-per-node", "2", "train.py"], "one process on one GPU"),
        (["book.ipynb"], "%%syncpoint"),
        (["--step", "12", "train.py"], "--step should be FILE:LINE"),
        (["--steps", "0", "train.py"], "--steps"),
        (["-m", "train.py"], "-m should be a module's name"),
    ],
)
def test_a_mistake_is_refused_before_anything_runs(folder, arguments, error):
    done = profile(folder, *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert error in done.stderr


@pytest.mark.parametrize(
    ("module", "error"),
    [("absent", "no module named absent"), ("torch.distributed.run", "one process on one GPU")],
)
def test_a_module_that_cannot_be_profiled_says_why(folder, module, error):
    done = profile(folder, "-m", module)
    assert done.returncode == 1
    assert error in done.stdout


def test_two_pasted_scripts_in_a_job_run_apart_and_leave_no_file_behind(tmp_path):
    benchmarks = [{"name": word, "script": {"code": f"print({word!r} * 2)"}} for word in ("a", "b")]
    done = run_cli(
        "measure", "--cpu", "-", stdin=json.dumps({"project": "p", "benchmarks": benchmarks}), cwd=tmp_path
    )
    assert (done.returncode, "aa" in done.stdout, "bb" in done.stdout) == (0, True, True), done.stdout
    assert not any(tmp_path.iterdir())
