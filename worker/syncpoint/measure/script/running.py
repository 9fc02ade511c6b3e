"""One script, from its start to its end. It has the main thread, and a task drives it from another."""

import dataclasses
import itertools
import linecache
import os
import signal
import sys
import threading
from collections import ChainMap
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import NoReturn, Protocol

import torch

from syncpoint.measure.compiler_guard import hide_from_compiler
from syncpoint.measure.script import launch, ranks, step_line
from syncpoint.measure.script.choice import StepChoice
from syncpoint.measure.script.hooks import Hooks
from syncpoint.measure.script.line_clock import LineClock
from syncpoint.measure.script.own_profiler import OwnProfiler
from syncpoint.measure.script.pauses import Pauses
from syncpoint.measure.script.sampler import Sampler
from syncpoint.measure.script.steady_run import SteadyRun
from syncpoint.measure.script.step_log import Source, StepLog
from syncpoint.measure.script.stepper import ScriptEndedError, Stepper, StopScript
from syncpoint.measure.script.users_files import UsersFiles
from syncpoint.measure.script.variables import of_script
from syncpoint.measure.timers import clock
from syncpoint.measure.timers.plans import Plan
from syncpoint.measure.workloads import base, builder
from syncpoint.protocol.failures import BenchmarkError
from syncpoint.protocol.requests import Benchmark, Script, SourceTree
from syncpoint.protocol.script import Ending, ScriptEnd
from syncpoint.protocol.trace import NANOSECOND

# How long a script gets to reach its next step before it is interrupted, and then to finish its clean-up.
_STEP_GRACE_SECONDS, _EXIT_GRACE_SECONDS = 0.5, 10.0
_RECURRING_STEPS = 2
_WAITS_PER_CHECK = 5
_MOST_AWAITED_STEPS = 100


class Listener(Protocol):
    """Is told of these on the script's thread."""

    def on_model(self, module: torch.nn.Module, line: tuple[str, int] | None) -> None: ...
    def on_end(self, source: Source) -> None: ...


class RunningScript:
    def __init__(self, benchmark: Benchmark, script: Script, tree: SourceTree | None) -> None:
        self._benchmark, self._script, self.files = benchmark, script, UsersFiles(tree)
        on_gpu = benchmark.device == "cuda"
        self.log = StepLog(on_gpu, lambda source: self.pauses.on_begin(source), self._on_end)
        self.stepper = Stepper(self.log, self._while_waiting)
        # The models and optimizers among its functions' variables. Tensors must not be kept alive.
        self._named: dict[str, object] = {}
        self._variables = ChainMap(self._named)
        workload = base.of_checkout(self.stepper, self.files, self._variables)
        observable = dataclasses.replace(workload.observable, variables=self.variables)
        self.workload = dataclasses.replace(workload, observable=observable, params=benchmark.params)
        self.choice = StepChoice(bool(script.step), self._running_code)
        self.own_profiler = OwnProfiler(self.stepper)
        self.steady = SteadyRun(self.log, self.own_profiler, script.steps)
        self.sampler = Sampler(workload.is_users)
        self.line_clock = LineClock(workload.is_users, self.log, on_gpu)
        self._hooks = Hooks(self.log, self._users_line, self._on_optimizer, self._on_model)
        self.listener: Listener | None = None
        self.pauses = Pauses(self.log, self.stepper, self.choice, self._hooks)
        self._may_start = threading.Event()
        self._pid, self._waits = os.getpid(), itertools.count()
        # Is asked regularly, and says why the script must end now, if it must.
        self.must_end: Callable[[], Ending | None] = lambda: None
        self._ending: Ending | None = None
        self.started = self._ended = 0
        self.error: BaseException | None = None

    def serve(self) -> NoReturn:
        """Is the main thread's work. The task's thread ends the process."""
        self._may_start.wait()
        launch.note_open_files()
        try:
            self._run()
        except StopScript:
            pass
        except BaseException as error:
            if not self.stepper.is_stopping:
                self.error = error
        if os.getpid() != self._pid:
            launch.exit_fork(self.error)
        self._finish()

    def find_steps(self) -> None:
        """Starts the script, and returns once it is paused at the end of a step."""
        self._may_start.set()
        self.stepper.perform(self._settle())
        if self.files.is_repository:
            self.files.check_no_copy_is_loaded()

    def step_until(self, is_done: Callable[[], bool]) -> None:
        for _ in range(_MOST_AWAITED_STEPS):
            if is_done():
                return
            self.stepper()
        raise BenchmarkError("Its steps call no module and no optimizer, so their results cannot be seen.")

    def step_as_calls(self) -> None:
        """Ends the free run, and lets the script go on to where its next step begins."""
        self.pauses.move_to_beginnings(self.steady.usual_counts())
        self.stepper()

    def stop(self) -> None:
        if self._may_start.is_set() and not self.stepper.has_ended.is_set():
            self._ending = self._ending or (None if self._ended else "stopped")
            self.stepper.stop()
            if not self.stepper.has_ended.wait(_STEP_GRACE_SECONDS) and self._ending != "stopped":
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
            self.stepper.has_ended.wait(_EXIT_GRACE_SECONDS)

    def end(self) -> ScriptEnd:
        ended, source = self._ended or clock.nanoseconds(), self.pauses.source()
        return ScriptEnd(
            "failed" if self.failure() else self._ending or "finished",
            (ended - self.started) * NANOSECOND if self.started else 0,
            self.pauses.steps_made(),
            (ended - source.last.nanoseconds) * NANOSECOND
            if source and source.last and self.log.is_marking
            else 0,
        )

    def failure(self) -> BaseException | None:
        """Returns what the script failed with. An exit with status 0 is an ordinary end."""
        is_clean_exit = isinstance(self.error, SystemExit) and self.error.code in (None, 0)
        return None if is_clean_exit else self.error

    def _run(self) -> None:
        ranks.refuse_several(self._script, self._refuse)
        folder = launch.prepare(self._script, self.files)
        self._variables.maps.append(vars(sys.modules["__main__"]))
        hide_from_compiler(RunningScript)
        if self._script.step:
            self._end_steps_at(self._script.step, folder)
        self._hooks.install()
        self.own_profiler.install()
        builder.seed(self._benchmark.seed)
        self.sampler.skip()
        self.started = clock.nanoseconds()
        self.line_clock.start()
        launch.run(self._script)

    def _finish(self) -> NoReturn:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        self._ended = clock.nanoseconds()
        try:
            self.line_clock.finish()
            self.stepper.abandon(ScriptEndedError())
            self.log.thread = None
            launch.clean_up(waits_for_threads=not (self.stepper.is_stopping or self.failure()))
        finally:
            self.stepper.has_ended.set()
            while True:
                threading.Event().wait()

    def _end_steps_at(self, step: str, folder: Path) -> None:
        source = Source("line", step)
        file, line = step_line.install(step, [Path.cwd(), folder], lambda: self._on_line(source))
        source.line = (self.files.name_of(str(file)) or file.name, line)

    def _refuse(self, reason: str) -> NoReturn:
        self.error = BenchmarkError(reason)
        self.stepper.stop()
        raise StopScript

    def _settle(self) -> Plan[None]:
        kinds = torch.nn.Module | torch.optim.Optimizer
        self._named |= {name: one for name, one in self.variables().items() if issubclass(type(one), kinds)}
        yield from ()

    def _on_line(self, source: Source) -> None:
        if self.log.is_running_script():
            self._on_end(source)

    def _on_optimizer(self) -> None:
        self.choice.has_optimizer = True
        # Before Python 3.12, tracing slows down every call, and the start-up's time is to be reported.
        self.line_clock.give_up()

    def _on_model(self, module: torch.nn.Module) -> None:
        if self.listener:
            self.listener.on_model(module, self._users_line())

    def _on_end(self, source: Source) -> None:
        if self.listener:
            self.listener.on_end(source)
        if self.stepper.has_raised_stop and self.log.chosen in (None, source):
            # It has caught that, and gone on to another step.
            self._finish()
        if self.line_clock.is_whole and len(source.steps) + 1 >= _RECURRING_STEPS:
            self.line_clock.give_up()
        self.pauses.on_end(source)

    def _while_waiting(self) -> None:
        if not self.started:
            return
        is_free = self.log.is_marking and not self._ended
        if is_free:
            self.sampler.sample(self.stepper.frames(), self.log.open[-1].source)
        # The script stands still meanwhile, so the rest is done less often.
        if next(self._waits) % _WAITS_PER_CHECK:
            return
        if is_free:
            self.sampler.shorten_switch_interval()
            self.pauses.look_further_if_late()
        if ending := self.must_end():
            self._ending = ending
            raise ScriptEndedError

    def variables(self) -> dict[str, object]:
        return of_script(self.stepper.frames(), self.files)

    def _running_code(self) -> list[str]:
        codes = (frame.f_code for frame in self.stepper.frames())
        files = {code.co_filename for code in codes if self.workload.is_users(code)}
        return ["".join(linecache.getlines(file)) for file in files]

    def _users_line(self) -> tuple[str, int] | None:
        frame: FrameType | None = sys._getframe(1)
        while frame and not self.workload.is_users(frame.f_code):
            frame = frame.f_back
        return self.workload.locate(frame.f_code, frame.f_lineno) if frame else None
