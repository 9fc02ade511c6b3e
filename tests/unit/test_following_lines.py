"""Following the user's code needs no GPU. On Python 3.12 and later this tests sys.monitoring."""

import itertools
import sys
import types

import pytest
import torch

from syncpoint.measure.compiler_guard import hide_from_compiler
from syncpoint.measure.profile.library_lines import LibraryLineTracer
from syncpoint.measure.profile.lines import LineTracer
from syncpoint.measure.profile.module_names import name_modules
from syncpoint.measure.workloads import snippet

NO_BLOCKER = types.SimpleNamespace(on_line=lambda: None, needs_instructions=False)


@pytest.fixture
def build(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    return lambda setup, stmt: snippet.build(setup, stmt, {}, torch.device("cpu"), None)


def stack(frame):
    return [*stack(frame[0]), frame[2]] if frame else []


def followed(workload, tracer):
    with tracer.installed():
        workload.call()
    return [lines for lines, _ in itertools.groupby(stack(frame) for _, frame in tracer.events)]


def test_a_line_gets_its_time_back_after_a_helper_returns_yields_or_raises(build):
    workload = build(
        "def bad():\n    raise ValueError\ndef one():\n    yield 1",
        "try: bad()\nexcept ValueError: pass\nv = list(one())",
    )
    seen = followed(workload, LineTracer(workload.is_users, 1000))
    assert seen[seen.index([1, 2]) + 1] == [1] and seen[seen.index([3, 4]) + 1] == [3]
    assert seen[-2:] == [[3], []]


def test_our_own_preparations_are_on_no_line_of_the_users(build):
    workload = build("", "y = 1")
    assert followed(workload, LineTracer(workload.is_users, 1000)) == [[0], [1], []]


def test_following_stops_at_its_limit_and_the_call_goes_on(build):
    workload = build("n = 0", "for _ in range(100):\n    n += 1")
    lines = LineTracer(workload.is_users, 10)
    followed(workload, lines)
    assert len(lines.events) == 10 and lines.gave_up and workload.variables["n"] == 100


def test_only_the_users_own_readings_of_a_clock_count(build):
    setup = "import datetime, logging\nfrom timeit import default_timer as tick"
    workload = build(setup, "tick()\nlogging.makeLogRecord({})\ndatetime.datetime.now()")
    tracer = LibraryLineTracer(workload.is_users, NO_BLOCKER, {})
    followed(workload, tracer)
    assert [stack(frame) for _, frame in tracer.clock_readings] == [[1], [3]]


def test_a_state_that_lasts_for_part_of_a_line_is_seen(build):
    workload, seen = build("import threading\nlock = threading.Lock()", "with lock: y = 1"), set()
    blocker = types.SimpleNamespace(
        on_line=lambda: seen.add(workload.variables["lock"].locked()), needs_instructions=True
    )
    followed(workload, LibraryLineTracer(workload.is_users, blocker, {}))
    assert seen == {False, True}


def test_modules_are_named_after_the_largest_variable_that_contains_them(build):
    setup = "first = torch.nn.ReLU()\nnet = torch.nn.Sequential(first)"
    workload, modules = build(setup, "torch.nn.Tanh()(net(torch.ones(1)))"), {}
    followed(workload, LibraryLineTracer(workload.is_users, NO_BLOCKER, modules))
    named = name_modules(list(modules.values()), workload.variables)
    assert named == [("net", "Sequential"), ("net.0", "ReLU"), ("Tanh", "Tanh")]


def test_torch_compile_does_not_compile_our_hooks(build):
    workload = build("f = torch.compile(lambda t: t.sin(), backend='eager')\nx = torch.ones(1)", "f(x)")
    workload.call()
    before = dict(torch._dynamo.utils.counters["frames"])
    hide_from_compiler(LineTracer, LibraryLineTracer)
    blocker = types.SimpleNamespace(on_line=lambda: torch.ones(1) + 1, needs_instructions=True)
    followed(workload, LibraryLineTracer(workload.is_users, blocker, {}))
    assert dict(torch._dynamo.utils.counters["frames"]) == before
