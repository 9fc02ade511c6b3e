"""How true `syncpoint profile` is: python -m benchmarks.scripts [PART...] [--python PATH]

It runs the scripts in `profiled/` on the first GPU, or else on the CPU, where the planted faults are left out
and the gate gets 15% more work. `--python` needs transformers, accelerate and lightning, and may have
TraceML.
"""

import argparse
import functools
import itertools
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.common import idle_service, print_hardware, print_table, succeeded
from benchmarks.recorder import Recorder
from syncpoint.estimate import percentile
from syncpoint.runner.executor import Executor
from syncpoint.runner.gpu import usable_device, visible_gpus
from tests.support import recordings
from tests.support.repository import Repository
from tests.support.servers import free_port
from tests.support.service import COMMAND

ON_GPU = bool(visible_gpus())
SIZE = ["--width", "4096", "--rows", "4096"] if ON_GPU else []
STEPS, RUNS, TRIALS = 200, 2, 10
FAULTS = {"item": "stall", "float32": "no_tensor_cores", "leak": "memory_growth"}


class Scripts:
    def __init__(self, folder, python):
        self.folder, self.python = folder, python
        shutil.copytree(Path(__file__).with_name("profiled"), folder, dirs_exist_ok=True)

    @functools.cached_property
    def _layer_seconds(self):
        """What each layer adds to a step of train.py."""
        return statistics.median(self.plainly("--layers", 16, *SIZE, steps=50)) / 16

    def lasting(self, seconds):
        return ["--layers", max(1, round(seconds / self._layer_seconds)), *SIZE]

    def run(self, *command):
        done = subprocess.run(list(map(str, command)), cwd=self.folder, capture_output=True, text=True)
        assert not done.returncode, done.stdout[-2000:] + done.stderr[-2000:]
        return done.stdout

    def profile(self, *arguments):
        job = self.run(*COMMAND, "profile", "--json", "--python", self.python, *arguments)
        return succeeded(json.loads(job))[0]

    def clock(self):
        return json.loads((self.folder / "clock.json").read_text())

    def plainly(self, *arguments, steps=STEPS):
        """Returns the times of the last steps, under Python alone."""
        self.run(self.python, "train.py", "--clock", "clock.json", "--steps", steps + 30, *arguments)
        ends = self.clock()["ends"][-steps - 1 :]
        return [later - earlier for earlier, later in itertools.pairwise(ends)]

    def with_own_clock(self, *arguments, steps=None):
        """Returns the result, and the script's own mean step and wait over the same steps."""
        result = self.profile(
            *(["--steps", steps] if steps else []), "train.py", "--clock", "clock.json", *arguments
        )
        first, count = len(result["script"]["warm_up_times"]), len(result["script"]["step_times"])
        # Not the last, after which the script is paused before it reads its clock.
        ends, waits = self.clock()["ends"][first - 1 : first + count - 1], self.clock()["waits"]
        return result, (ends[-1] - ends[0]) / (count - 1), statistics.fmean(waits[first : first + count])

    def planted(self, file, name):
        lines = (self.folder / file).read_text().splitlines()
        return file, next(number for number, line in enumerate(lines, 1) if line.endswith(f"planted: {name}"))


def steps(scripts):
    rows = []
    for file, kind, passes in (
        ("with_trainer.py", "optimizer", 2),
        ("with_lightning.py", "optimizer", 1),
        ("infer.py", "model", 0),
    ):
        report = scripts.profile(file)["script"]
        step = report["step"]
        found = (step["kind"], step["backward_passes"], step["file"], step["line"])
        periodic = ", ".join(f"{work['kind']} ({work['every']})" for work in report["periodic"])
        is_right = found == (kind, passes, *scripts.planted(file, "step"))
        rows.append([file, f"{step['kind']}, {step['name']}", str(is_right), periodic])
    print_table(["Script", "Step", "Right", "Periodic work (every)"], rows)


def loop(scripts):
    rows = []
    for seconds in (0.002, 0.02, 0.1):
        result, own, _ = scripts.with_own_clock(*scripts.lasting(seconds))
        done, ours = time.time(), result["metrics"]["loop"]["median"]
        steady = scripts.clock()["ends"][len(result["script"]["warm_up_times"]) - 1]
        rows.append(
            [f"{own * 1e3:.2f}", f"{ours * 1e3:.2f}", f"{ours / own - 1:+.1%}", f"{done - steady:.1f}"]
        )
    print_hardware(result)
    print_table(["Own clock, ms", "loop, ms", "Difference", "First steady step to report, s"], rows)


def hooks(scripts):
    """A step of next to nothing shows their fixed cost, which a 20 ms step's noise would hide."""
    arguments, plain, ours = ["--width", 2, "--rows", 1], [], []
    # The quickest steps of the quickest runs are those that the host disturbed least.
    for _ in range(RUNS):
        plain.append(percentile(scripts.plainly(*arguments, steps=2000), 10))
        ours.append(percentile(scripts.with_own_clock(*arguments, steps=2000)[0]["script"]["step_times"], 10))
    profiled = [percentile(scripts.plainly("--profiler", *arguments, steps=400), 10)]
    runs = {"Python alone": plain, "Syncpoint's steady run": ours, "torch.profiler with stacks": profiled}
    rows = [
        [title, ", ".join(f"{one * 1e6:,.0f}" for one in times), f"{(min(times) - min(plain)) * 1e6:+,.0f}"]
        for title, times in runs.items()
    ]
    print_table(["Under", "Step, µs", "Added"], rows)


def sampling(scripts):
    """What the samples of the stack take from a step that holds the interpreter's lock throughout."""
    commands = {
        "Python alone": [scripts.python],
        "Syncpoint": [*COMMAND, "profile", "--python", scripts.python],
    }
    lost = {
        title: min(float(scripts.run(*command, "spin.py").split()[0]) for _ in range(RUNS))
        for title, command in commands.items()
    }
    print_table(["Lost in a 20 ms step", "µs"], [[title, f"{one * 1e6:.0f}"] for title, one in lost.items()])


def loaders(scripts):
    rows = []
    for workers, delay in ((0, 0.03), (4, 0.2), (4, 0.02)):
        result, _, own = scripts.with_own_clock(
            *scripts.lasting(0.02), "--workers", workers, "--delay", delay
        )
        ours = result["metrics"]["input_wait"]["median"]
        found = [(one["kind"], one["file"], one["line"]) for one in result["findings"]]
        wanted = ("input_bound", *scripts.planted("train.py", "loader"))
        said = (
            "first, at its line"
            if found[:1] == [wanted]
            else "elsewhere"
            if wanted[0] in str(found)
            else "none"
        )
        figures = [f"{delay * 1e3:.0f}", f"{own * 1e3:.2f}", f"{ours * 1e3:.2f}", f"{ours / own - 1:+.1%}"]
        rows.append([str(workers), *figures, said])
    print_table(
        ["Workers", "Delay, ms", "Own clock, ms", "input_wait, ms", "Difference", "input_bound"], rows
    )


def traceml(scripts):
    """It runs a script to its end, and leaves evaluations and checkpoints out of a step, as phases do."""
    if not (program := shutil.which("traceml", path=Path(scripts.python).parent) or shutil.which("traceml")):
        print("TraceML is not installed: pip install traceml-ai\n")
        return
    rows = []
    for file, *arguments in (["with_trainer.py"], ["with_lightning.py"], ["train.py", "--steps", 400]):
        ports = ["--aggregator-port", free_port(), "--master-port", free_port()]
        scripts.run(
            program,
            "run",
            "--mode",
            "summary",
            *ports,
            "--logs-dir",
            f"{file}.logs",
            file,
            "--args",
            *arguments,
        )
        [summary] = scripts.folder.glob(f"{file}.logs/*/final_summary.json")
        theirs = json.loads(summary.read_text())["step_time"]["global"]["average"]
        ours = {
            one["name"]: one["host"] * 1e3 for one in scripts.profile(file, *arguments)["script"]["phases"]
        }
        figures = (sum(ours.values()), theirs.get("step_time_ms"), ours["data"], theirs.get("input_wait_ms"))
        rows.append([file, *(f"{figure:.2f}" if figure else "no steps" for figure in figures)])
    print_table(["Script", "Step, ms", "TraceML", "Data, ms", "TraceML"], rows)


def faults(scripts):
    rows = []
    for fault, kind in FAULTS.items():
        result = scripts.profile("train.py", *scripts.lasting(0.02), "--fault", fault)
        found = [(one["file"], one["line"]) for one in result["findings"] if one["kind"] == kind]
        rows.append([fault, kind, str(scripts.planted("net.py", fault) in found)])
    print_table(["Planted", "Finding", "At its file and line"], rows)


def record(scripts, path):
    """Saves what tests/unit/test_recorded_scripts.py reads."""
    chosen = {file: {"file": file} for file in ("with_trainer.py", "with_lightning.py")}
    chosen |= {fault: {"file": "train.py", "args": [*SIZE, "--fault", fault]} for fault in FAULTS}
    with closing(Executor(usable_device(None, False), scripts.folder, Path(scripts.python))) as executor:
        recorder = Recorder(executor)
        recorder.measure([{"name": f"script: {name}", "script": one} for name, one in chosen.items()])
    recordings.save(recorder.recorded.values(), path)


def gate(scripts, repeated_layers):
    """Runs `syncpoint ci` on a change that passes through some of 33 layers twice."""
    size = "--width 2048 --rows 8192" if ON_GPU else "--width 128"
    # A further layer takes more memory, which must not be what is caught.
    settings = f"[tool.syncpoint]\nscripts = ['train.py --layers 33 {size}']\nthresholds.memory = 'off'"
    files = {name: (scripts.folder / name).read_text() for name in ("train.py", "net.py")}
    rows = []
    with tempfile.TemporaryDirectory() as folder, idle_service() as service:
        team = Repository(Path(folder), files | {"pyproject.toml": settings})
        layers = f"[*self.layers, *self.layers[:{repeated_layers}]]" if repeated_layers else "self.layers"
        team.edit("net.py", "in self.layers:", f"in {layers}:  # A change.")
        for _ in range(TRIALS):
            started = time.monotonic()
            status, job = team.job(service, "--project=gate", "--base=HEAD")
            changes = succeeded(job)[0]["comparison"]["metrics"]
            ratios = [f"{changes[name]['ratio'] - 1:+.1%}" for name in ("wall", "busy" if ON_GPU else "host")]
            rows.append([job["verdict"], str(status), *ratios, f"{time.monotonic() - started:.0f}"])
            print(*rows[-1], file=sys.stderr)
    print_table(["Verdict", "Exit status", "wall", "busy" if ON_GPU else "host", "Seconds"], rows)


def unchanged(scripts):
    gate(scripts, 0)


def slower(scripts):
    gate(scripts, 1 if ON_GPU else 5)


PARTS = {
    part.__name__: part
    for part in (steps, loop, hooks, sampling, loaders, traceml, *[faults] * ON_GPU, unchanged, slower)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--record", type=Path, help="Only save the tests' recordings, in this file.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scripts = Scripts(Path(folder), options.python)
        if options.record:
            record(scripts, options.record)
        for name in [] if options.record else options.parts:
            PARTS[name](scripts)
