"""Runs one trial of a tuning: the edited benchmark, checked against the reference and timed in loops."""

import dataclasses
from collections.abc import Callable, Iterable

import torch

from syncpoint.measure.profile import holdings
from syncpoint.measure.reporter import Reporter
from syncpoint.measure.script.running import RunningScript
from syncpoint.measure.script.summary import compilation_seconds
from syncpoint.measure.tasks.interleave import ComparisonSide
from syncpoint.measure.tasks.interleave_script import ScriptSide, needing_steps
from syncpoint.measure.tuning import models
from syncpoint.measure.tuning.checker import Checker
from syncpoint.measure.tuning.constructors import Constructors
from syncpoint.measure.tuning.script import ScriptTrial
from syncpoint.measure.workloads import builder
from syncpoint.measure.workloads.base import Workload
from syncpoint.protocol import codec
from syncpoint.protocol.failures import BenchmarkError
from syncpoint.protocol.messages import Checked, SetUp
from syncpoint.protocol.requests import RunCheck, TimeLoop, Trial, TrialCommand, WarmUp
from syncpoint.python_versions import assert_never


def run(task: Trial, reporter: Reporter, command_lines: Iterable[bytes]) -> None:
    checker = _prepare(task)
    side = ComparisonSide(task.benchmark, reporter)

    def check() -> Checked:
        assert checker
        return checker.run_calls(side.workload)

    def try_out(workload: Workload) -> None:
        if workload.prepare:
            raise BenchmarkError(
                "trials make calls back to back, and the test has a setup or a teardown between them."
            )
        side.attach(models.edited(workload, task.edits))
        _serve(side, check, reporter, command_lines)

    builder.run_with(task.benchmark, side.device, reporter, try_out)


def run_script(
    task: Trial, reporter: Reporter, script: RunningScript, command_lines: Iterable[bytes]
) -> None:
    checker = _prepare(task)
    side = ScriptSide(task.benchmark, reporter, script)
    script.listener = trial = ScriptTrial(task, script, checker)

    def check() -> Checked:
        assert checker
        script.find_steps()
        script.step_until(lambda: checker.is_complete)
        return checker.finish(trial.models, script.workload)

    with needing_steps(script):
        _serve(side, check, reporter, command_lines)


def _prepare(task: Trial) -> Checker | None:
    (constructors := Constructors(task.edits.arguments)).install()
    return Checker(task, constructors, builder.start_device(task.benchmark)) if task.check else None


def _serve(
    side: ComparisonSide, check: Callable[[], Checked], reporter: Reporter, command_lines: Iterable[bytes]
) -> None:
    reporter.send(SetUp())
    for line in command_lines:
        command: TrialCommand = codec.loads(TrialCommand, line)
        match command:
            case RunCheck():
                reporter.send(check())
            case WarmUp():
                warmed = side.warm_up(command)
                memory = warmed.memory
                if memory is not None and torch.cuda.get_allocator_backend() == "native":
                    memory += holdings.spare_graph_bytes()
                reporter.send(dataclasses.replace(warmed, memory=memory, compilation=compilation_seconds()))
            case TimeLoop():
                reporter.send(side.time_loop(command))
            case _:
                assert_never(command)
