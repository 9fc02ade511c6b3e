"""Measures on the stand-in for CUDA that is in simulated_cuda.py."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from syncpoint.contract.benchmark import BenchmarkSpec, Case
from syncpoint.diagnose.result import build_result
from syncpoint.protocol import codec, requests
from syncpoint.protocol.device import Device
from syncpoint.protocol.messages import Finished, Message, Noted, Observed, PhaseStarted
from syncpoint.protocol.observations import Outcome
from syncpoint.runner.job_context import Side
from tests.support.measuring_python import MEASURING_PYTHON

DEVICE = Device("Simulated", uuid="GPU-0", driver="0")
ROOT = Path(__file__).parents[2]


def measure(folder, **benchmark):
    """Returns the result, its timeline and the output. The code finds the stand-in as `gpu`."""
    case = Case(BenchmarkSpec(name="simulated", **benchmark), {})
    return measure_side(folder, Side(case))


def measure_side(folder, side):
    case, tree = side.case, side.tree and side.tree.source
    task = requests.Measure(side.benchmark(DEVICE), case.benchmark.budget, True, False, 120, 1)
    with tempfile.TemporaryFile() as messages:
        done = subprocess.run(
            [
                MEASURING_PYTHON or sys.executable,
                "-m",
                "tests.support.simulated_cuda",
                str(messages.fileno()),
            ],
            input=codec.dumps(requests.Request(task, str(folder), tree, None)),
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": f"{ROOT}/worker:{ROOT}/backend"},
            pass_fds=[messages.fileno()],
            capture_output=True,
            text=True,
            check=True,
            timeout=180,
        )
        messages.seek(0)
        sent = [codec.loads(Message, line) for line in messages]
    outcome = Outcome()
    for message in sent:
        match message:
            case Observed(observations):
                outcome.observations = outcome.observations.merged(observations)
            case PhaseStarted(phase):
                outcome.phase = phase
            case Noted(note):
                outcome.notes.append(note)
            case Finished(failure):
                outcome.failure = failure
    assert isinstance(sent[-1], Finished), done.stdout
    return *build_result(case, DEVICE, outcome), done.stdout
