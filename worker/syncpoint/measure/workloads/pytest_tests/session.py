"""Runs pytest on one file: to list its benchmarks, or to run one of them around a task."""

import contextlib
import inspect
import json
import sys
import tempfile
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any

import pytest

from syncpoint.measure.reporter import Reporter
from syncpoint.measure.workloads import base
from syncpoint.measure.workloads.checkout import Checkout
from syncpoint.measure.workloads.pytest_tests import calls, names, settings
from syncpoint.measure.workloads.pytest_tests.fixture import BenchmarkFixture
from syncpoint.measure.workloads.pytest_tests.stats import Stats
from syncpoint.protocol.failures import BenchmarkError, SkippedError
from syncpoint.protocol.messages import FoundBenchmark
from syncpoint.protocol.requests import SuiteFunction

_HIDDEN_PACKAGES = ("_pytest", "pluggy")
_LONGEST_TEXT = 1_000
_PREPARED = "The test's setup and teardown ran between the calls, untimed. They do count in the peak memory."
_CUT_SHORT = "The rest of the test, with any asserts after its benchmark call, was not run."
_ROUNDS_IGNORED = "Syncpoint has made as many calls as its timers need, whatever rounds and iterations say."


def collect(checkout: Checkout, file: str) -> tuple[ModuleType, list[FoundBenchmark]]:
    """Returns the file's module too. A benchmark's `function` is FILE::NAME."""
    (session := _Session(checkout, file)).run()
    assert session.module
    return session.module.obj, [
        FoundBenchmark(f"{file}::{name}", _line_of(test), {"name": name})
        for name, test in session.tests.items()
    ]


def run_around(code: SuiteFunction, reporter: Reporter, use: base.Use) -> None:
    """Runs the test, and gives `use` its workload from within `benchmark(...)`."""
    _TestRun(code, reporter, use).run()


class _NotNeeded(BaseException):
    """Ends a test whose task has no use for the rest of it."""


class _Session:
    """A plugin that collects a file's benchmarks, and keeps the first thing that goes wrong."""

    def __init__(self, checkout: Checkout, file: str) -> None:
        self._checkout, self._file = checkout, file
        self.module: pytest.Module | None = None
        self.tests: dict[str, pytest.Item] = {}
        self._problem: BaseException | None = None

    def run(self) -> None:
        checkout, path = self._checkout, self._checkout.root / self._file
        sys.path[:0] = checkout.root_folders()
        # Beside the tree, where it goes with the job even if this process is killed.
        scratch = Path(tempfile.mkdtemp(prefix="pytest-", dir=checkout.root.parent))
        plugins = [self, settings.Lenient(path), settings.STAND_IN]
        status = pytest.main(settings.arguments(path, scratch), plugins)
        if problem := self._outcome():
            raise _without_pytests_frames(problem)
        if not self.module:
            raise BenchmarkError(f"pytest did not collect {self._file}, and ended with status {int(status)}.")

    def _outcome(self) -> BaseException | None:
        return self._problem

    def _note(self, problem: BaseException) -> None:
        self._problem = self._problem or _explained(problem)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_parse(self) -> Generator[None, Any, None]:
        if raised := (yield).excinfo:
            self._note(raised[1])

    # pytest would only print what goes wrong in any of the three.
    pytest_cmdline_main = pytest_collection = pytest_cmdline_parse

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> bool:
        self._note(excinfo.value)
        return True

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._note(excinfo.value)

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.Module) and collector.path == self._checkout.root / self._file:
            self.module = collector

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped:
            self._note(_skipped(report))

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        if call.when == "collect" and call.excinfo:
            self._note(call.excinfo.value)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self.tests = names.of_tests(list(filter(_is_a_benchmark, session.items)), self._checkout.root)
        return True


class _TestRun(_Session):
    def __init__(self, code: SuiteFunction, reporter: Reporter, use: base.Use) -> None:
        super().__init__(Checkout(code.tree), code.file)
        self._name, self._reporter, self._use = code.function.removeprefix(f"{code.file}::"), reporter, use
        self._call: calls.Call | None = None
        # What ended the task. The test may have caught it, and there would still be no timings.
        self._interruption: BaseException | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        super().pytest_runtestloop(session)
        if not (test := self.tests.get(self._name)):
            self._note(BenchmarkError(f"{self._file} has other tests each time that pytest collects it."))
        elif _replaces_the_fixture(test):
            self._note(
                SkippedError("Not measured: the repository replaces the benchmark fixture with its own.")
            )
        elif not self._problem:
            test.ihook.pytest_runtest_protocol(item=test, nextitem=None)
        return True

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[Any]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.skipped:
            self._note(_skipped(report))
        elif report.failed:
            self._note(call.excinfo.value if call.excinfo else BenchmarkError(f"Failed: {report.longrepr}"))

    @pytest.fixture
    def benchmark(self, request: pytest.FixtureRequest) -> Iterator[BenchmarkFixture]:
        with contextlib.ExitStack() as ending:
            yield (fixture := BenchmarkFixture(request.node, self._measure, ending))
        if fixture.extra_info:
            text = json.dumps(
                {str(key): one for key, one in fixture.extra_info.items()}, default=str, skipkeys=True
            )
            self._reporter.note("extra_info", f"The test's extra_info: {text[:_LONGEST_TEXT]}")

    @pytest.fixture
    def benchmark_weave(self, benchmark: BenchmarkFixture) -> Callable[..., None]:
        return benchmark.weave

    def _measure(self, call: calls.Call) -> tuple[object, Stats]:
        if self._call:
            raise RuntimeError("a test can call the benchmark fixture only once")
        self._call = call
        try:
            self._checkout.check_no_copy_is_loaded()
            rounds = calls.Rounds(call) if call.setup or call.teardown else None
            workload = calls.workload_of(call, rounds, self._checkout)
            if not (samples := self._use(workload)):
                raise _NotNeeded
        except BaseException as error:
            self._interruption = error
            raise
        self._reporter.phase("teardown")
        # The timers keep no call's value, which would count in the next one's memory.
        returned = workload.observable.evaluate()
        if rounds:
            rounds.tear_down()
            self._reporter.note("prepared", _PREPARED)
        return returned, Stats(samples)

    def _outcome(self) -> BaseException | None:
        problem, interruption = self._problem, self._interruption
        if isinstance(interruption, _NotNeeded):
            return None
        if interruption:
            # A result is kept, and shows this, if only its diagnosis failed.
            self._reporter.note("unchecked", _CUT_SHORT)
            return problem if isinstance(problem, SkippedError) else interruption
        if not self._call:
            return problem or SkippedError("Not measured: the test never calls its benchmark fixture.")
        if isinstance(problem, AssertionError) and self._call.is_pedantic:
            problem.args = (f"{problem}\n{_ROUNDS_IGNORED}".lstrip(),)
        return problem


def _is_a_benchmark(test: pytest.Item) -> bool:
    is_a_parameter = hasattr(test, "callspec") and "benchmark" in test.callspec.params
    return "benchmark" in getattr(test, "fixturenames", ()) and not is_a_parameter


def _replaces_the_fixture(test: Any) -> bool:
    """One that only wraps it asks for it in turn."""
    _, *overrides = test._fixtureinfo.name2fixturedefs["benchmark"]
    return any("benchmark" not in one.argnames for one in overrides)


def _line_of(test: Any) -> int:
    """Returns 1 for a test that is defined in another file."""
    code = getattr(inspect.unwrap(test.function), "__code__", None)
    return int(code.co_firstlineno) if code and code.co_filename == str(test.path) else 1


def _skipped(report: pytest.CollectReport | pytest.TestReport) -> SkippedError:
    if hasattr(report, "wasxfail"):
        reason = f"it is expected to fail. {report.wasxfail.removeprefix('reason: ')}"
    else:
        reason = str(report.longrepr[2] if isinstance(report.longrepr, tuple) else "")
    reason = reason.removeprefix("Skipped").removeprefix(": ").strip()[:_LONGEST_TEXT]
    return SkippedError(f"Skipped: {reason or 'the test gives no reason.'}")


def _explained(error: BaseException) -> BaseException:
    """Replaces pytest's own exceptions by their causes, or by their messages."""
    if isinstance(error, pytest.FixtureLookupError):
        reason = error.formatrepr().errorstring.partition("\n")[0]
        return BenchmarkError(f"pytest: {reason}. Is a plugin missing from the worker's environment?")
    if isinstance(error, pytest.skip.Exception):
        return SkippedError(f"Skipped: {error}")
    is_pytests = type(error).__module__.partition(".")[0] in ("pytest", *_HIDDEN_PACKAGES)
    if is_pytests and error.__cause__:
        return _explained(error.__cause__)
    return BenchmarkError(f"pytest: {str(error).strip()[:_LONGEST_TEXT]}") if is_pytests else error


def _without_pytests_frames(error: BaseException) -> BaseException:
    seen, linked = set[int](), [error]
    while linked:
        seen.add(id(one := linked.pop()))
        one.__traceback__ = _users_part(one.__traceback__)
        linked += [other for other in (one.__cause__, one.__context__) if other and id(other) not in seen]
    return error


def _users_part(entry: TracebackType | None) -> TracebackType | None:
    entries = []
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    for one in reversed(entries):
        if str(one.tb_frame.f_globals.get("__name__")).partition(".")[0] not in _HIDDEN_PACKAGES:
            entry = TracebackType(entry, one.tb_frame, one.tb_lasti, one.tb_lineno)
    return entry
