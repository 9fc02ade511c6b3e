"""Records when torch.compile compiles, and what it cannot. A call that does not compile pays nothing."""

import contextlib
import itertools
import logging
import re
import sys
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from syncpoint.measure.timers import clock
from syncpoint.measure.torch_versions import HIDDEN_CUDA_GRAPH_LOGGER, RECOMPILE_LIMIT, is_dynamo_compilation
from syncpoint.measure.workloads.base import Workload, library_file
from syncpoint.protocol.observations import (
    Compilation,
    CompiledFunction,
    CompilerActivity,
    GraphBreak,
    SkippedCudaGraph,
)

_MOST_REASON_CHARACTERS = 300
_AROUND_GUARD = re.compile(r"^[\d/]+: |(\s+# |\n).*", re.DOTALL)
_TRACEBACK_LINE = re.compile(r'File "(.+?)", line (\d+)')
_MOST_GRAPH_BREAKS = 200


class SkippedGraphLog(logging.Handler):
    """Make one before the set-up. The compiler says why it skips CUDA graphs only in its log."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []
        logging.getLogger("torch._inductor").addHandler(self)
        # As a filter. Python prints that logger's warnings only as long as it has no handler.
        logging.getLogger(HIDDEN_CUDA_GRAPH_LOGGER).addFilter(self._overhear)

    def detach(self) -> None:
        logging.getLogger("torch._inductor").removeHandler(self)
        logging.getLogger(HIDDEN_CUDA_GRAPH_LOGGER).removeFilter(self._overhear)

    def _overhear(self, record: logging.LogRecord) -> bool:
        self.emit(record)
        return True

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()).startswith("skipping cudagraphs"):
            self.messages.append(message)


class CompilerWatch:
    """Make one after the set-up, and start it after the first call, which is expected to compile."""

    def __init__(self, workload: Workload, log: SkippedGraphLog) -> None:
        self._workload, self._log = workload, log
        self._compilations: list[Compilation] = []
        self._started: float | None = None
        self._error: str | None = None
        self._is_watching = False
        # To be set once the warm-up is over.
        self.is_timing = False
        self._gave_up_in_setup = self._gave_up()

    @property
    def _dynamo(self) -> Any:
        """The module, if it is loaded. Importing it takes seconds, and code without it compiles nothing."""
        return sys.modules.get("torch._dynamo")

    def start(self) -> None:
        self._is_watching = True
        if self._dynamo:
            with self._noting_errors():
                self._dynamo.callback_handler.register_start_callback(self._on_start)
                self._dynamo.callback_handler.register_end_callback(self._on_end)

    def stop(self) -> CompilerActivity:
        self._is_watching, gave_up = False, self._gave_up()
        in_setup = gave_up is not None and gave_up == self._gave_up_in_setup
        breaks, skipped = list[GraphBreak](), list[SkippedCudaGraph]()
        if self._dynamo:
            with self._noting_errors():
                breaks += itertools.islice(self._graph_breaks(), _MOST_GRAPH_BREAKS)
                skipped += self._skipped_graphs()
        return CompilerActivity(self._compilations, gave_up, in_setup, self._error, breaks, skipped)

    def _graph_breaks(self) -> Iterator[GraphBreak]:
        def shown(file: str, line: int, function: str) -> tuple[str, int, str]:
            return *(self._workload.users_line(file, line) or (library_file(file), line)), function

        for found in self._dynamo.utils.graph_break_reasons:
            stack = [shown(frame.filename, frame.lineno, frame.name) for frame in found.user_stack]
            yield GraphBreak(_first_line(found.reason), stack, skips_function=False)
        for record in self._dynamo.utils.get_compilation_metrics():
            if record.fail_user_frame_lineno and not RECOMPILE_LIMIT.search(str(record.fail_reason)):
                stack = [
                    shown(record.co_filename, record.co_firstlineno, record.co_name),
                    shown(record.fail_user_frame_filename, record.fail_user_frame_lineno, record.co_name),
                ]
                yield GraphBreak(_first_line(record.fail_reason), stack, skips_function=True)

    def _skipped_graphs(self) -> Iterator[SkippedCudaGraph]:
        for reason in dict.fromkeys(self._log.messages):
            named = [(file, int(line)) for file, line in _TRACEBACK_LINE.findall(reason)]
            lines = (self._workload.users_line(*at) for at in reversed(named))
            yield SkippedCudaGraph(_first_line(reason), next(filter(None, lines), None))

    def _gave_up(self) -> CompiledFunction | None:
        with self._noting_errors():
            records = self._dynamo.utils.get_compilation_metrics() if self._dynamo else []
            if any(RECOMPILE_LIMIT.search(f"{record.fail_type} {record.fail_reason}") for record in records):
                failures = self._dynamo.utils.guard_failures
                return self._describe(max(reversed(failures), key=lambda code: len(failures[code])))
        return None

    @contextlib.contextmanager
    def _noting_errors(self) -> Iterator[None]:
        """These parts of torch are private. A change in them must not fail the benchmark."""
        try:
            yield
        except Exception as error:
            self._error = f"{type(error).__name__}: {error}"

    def _on_start(self, *arguments: object) -> None:
        with self._noting_errors():
            if self._is_watching and is_dynamo_compilation(arguments):
                self._started = clock.seconds()

    def _on_end(self, *_: object) -> None:
        if self._started is not None:
            seconds, self._started = clock.seconds() - self._started, None
            with self._noting_errors():
                self._compilations.append(self._compilation(seconds))

    def _compilation(self, seconds: float) -> Compilation:
        lines, compiled = [], None
        frame: FrameType | None = sys._getframe()
        while frame:
            if self._workload.is_users(frame.f_code):
                lines.append(self._workload.locate(frame.f_code, frame.f_lineno))
            elif frame.f_code.co_name == "compile_inner":
                compiled = frame.f_locals.get("code")
            frame = frame.f_back
        return Compilation(self._describe(compiled), seconds, self.is_timing, lines[::-1])

    def _describe(self, code: CodeType | None) -> CompiledFunction:
        reasons = self._dynamo.utils.guard_failures.get(code)
        reason = (
            _AROUND_GUARD.sub("", str(reasons[-1]).strip())[:_MOST_REASON_CHARACTERS] if reasons else None
        )
        defined = f"{code.co_filename}:{code.co_firstlineno}" if code else None
        return CompiledFunction(code.co_name if code else None, defined, reason)


def detach_all() -> None:
    """Removes every log and watch from the compiler, for a process that goes on after its measurement."""
    logger = logging.getLogger("torch._inductor")
    for handler in [one for one in logger.handlers if isinstance(one, SkippedGraphLog)]:
        handler.detach()
    registry = getattr(sys.modules.get("torch._dynamo"), "callback_handler", None)
    for callbacks in (getattr(registry, name, []) for name in ("start_callbacks", "end_callbacks")):
        callbacks[:] = [
            one for one in callbacks if not isinstance(getattr(one, "__self__", None), CompilerWatch)
        ]


def _first_line(reason: object) -> str:
    return str(reason).strip().partition("\n")[0][:_MOST_REASON_CHARACTERS]
