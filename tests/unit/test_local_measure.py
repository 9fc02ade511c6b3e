"""`measure` on live callables, in this process and in others."""

import functools
import gc
import itertools
import pickle
import random
import sys
import traceback
import weakref

import numpy
import pytest
import torch

from syncpoint.contract.result import Result
from syncpoint.local import compare, measure
from syncpoint.measure.live import placement
from tests.support import live

CPU, FIRST, SECOND = map(torch.device, ("cpu", "cuda:0", "cuda:1"))


@pytest.fixture
def sleep():
    with live.virtual_sleep() as virtual:
        yield virtual


def test_a_call_gets_the_usual_result_with_its_rates_and_what_the_process_costs(sleep):
    def forward():
        sleep(0.002)

    result = measure(forward, items=numpy.int64(32))
    assert isinstance(result, Result) and (result.benchmark, result.device_type) == ("forward", "cpu")
    assert result.metrics["wall"].median == pytest.approx(0.002)
    assert result.metrics["throughput"].median == pytest.approx(16_000)
    assert "in_process" in result.kinds and "seed" not in result.environment
    assert Result.model_validate_json(result.model_dump_json()).metrics == result.metrics
    assert repr(pickle.loads(pickle.dumps(result))) == str(result)
    assert str(result).startswith("forward\nA call takes 2.00 ms") and "\x1b" not in str(result)


def test_the_first_call_is_the_very_first(sleep):
    seconds = itertools.chain([3], itertools.repeat(0.002))
    assert measure(lambda: sleep(next(seconds))).first_call == pytest.approx(3, rel=0.01)


def test_methods_partials_and_objects_are_named_after_themselves(sleep):
    class Trainer:
        def step(self):
            sleep(0.01)

        __call__ = step

    calls = (Trainer().step, Trainer(), functools.partial(sleep, 0.01))
    assert [measure(call).benchmark for call in calls] == ["step", "Trainer", "sleep"]


def test_a_recompilation_is_found_at_its_line_of_this_file(sleep):
    torch._dynamo.reset()
    double, sizes = torch.compile(lambda x: x * 2, backend="eager", dynamic=False), itertools.cycle((2, 3, 4))

    def call():
        sleep(0.01)
        return double(torch.ones(next(sizes)))

    [finding] = measure(call).findings
    assert (finding.kind, finding.count, finding.line) == ("recompile", 2, call.__code__.co_firstlineno + 2)
    assert __file__.endswith(finding.file)


@pytest.mark.parametrize("run", [measure, lambda call: compare(call, call)], ids=["measure", "compare"])
@pytest.mark.parametrize(
    ("error", "at_call"),
    [(None, 0), (ValueError, 1), (ValueError, 3), (StopIteration, 12), (KeyboardInterrupt, 20)],
)
def test_the_process_is_left_as_it_was_and_an_exception_keeps_its_own_traceback(sleep, run, error, at_call):
    import torch._dynamo

    numbers = itertools.count(1)

    def call():
        sleep(0.01)
        if next(numbers) == at_call:
            raise error
        return torch.rand(4) + random.random() + numpy.random.rand()

    before = live.process_settings()
    if error:
        with pytest.raises(error) as raised:
            run(call)
        frames = traceback.extract_tb(raised.value.__traceback__)
        assert frames[-1].name == "call" and all(frame.filename == __file__ for frame in frames)
        assert raised.value.__context__ is None
    else:
        run(call)
    assert live.process_settings() == before


def test_a_comparison_tunes_no_malloc_and_needs_neither_the_compiler_nor_the_servers_packages():
    code = (
        "import sys\n"
        "sys.modules.update(dict.fromkeys(['IPython', 'jinja2', 'psutil', 'pynvml', 'sqlalchemy']))\n"
        "from syncpoint.local import compare\n"
        "compared = compare(lambda: 1, lambda: 1, budget=0.1, compare_budget=0.1)\n"
        "print(compared._repr_html_().rpartition('<p>')[2], 'torch._dynamo' in sys.modules)\n"
        "del sys.modules['psutil']\n"
        "from tests.support.live import maps_large_blocks\n"
        "print(maps_large_blocks())"
    )
    assert live.run_python("-c", code).splitlines() == [
        'Charts need jinja2. Install Syncpoint with its "local" extra.</p> False',
        "True",
    ]


def test_what_a_failed_call_held_is_freed_with_its_exception():
    held = []

    def call():
        activations = torch.ones(4)
        held.append(weakref.ref(activations))
        raise torch.OutOfMemoryError

    gc.disable()
    try:
        measure(call)
    except torch.OutOfMemoryError:
        assert held[0]() is not None
    finally:
        gc.enable()
    assert held[0]() is None


def test_a_debuggers_hook_is_kept_and_mentioned(sleep):
    def hook(*_):
        return None

    earlier = sys.getprofile()
    sys.setprofile(hook)
    try:
        result = measure(lambda: sleep(0.1))
        assert sys.getprofile() is hook
    finally:
        sys.setprofile(earlier)
    assert "A debugger, a profiler or a coverage tool" in result.notes[-1].message


def lazy():
    yield


@pytest.mark.parametrize(
    ("call", "options", "error", "said"),
    [
        (torch.ones(1), {}, TypeError, "call should be a call to time.*type Tensor"),
        (lambda x: x, {}, TypeError, "missing a required argument: 'x'"),
        (lazy, {}, TypeError, "only makes a generator"),
        (lazy, {"device": "cpu"}, TypeError, "only makes a generator"),
        (int, {"budget": -1}, ValueError, "budget: should be greater than 0"),
        (int, {"l2": "hot"}, ValueError, "l2: should be 'warm' or 'cold'"),
        (int, {"flops": "2 * n"}, ValueError, "flops: should be a number above 0"),
        (int, {"device": "gpu"}, ValueError, 'device should be "cpu", "cuda"'),
        (int, {"device": "cuda:99"}, ValueError, 'device is "cuda:99", but'),
        (lambda: measure(int), {}, RuntimeError, "running in this process already"),
    ],
)
def test_bad_input_is_refused_with_the_cause(call, options, error, said):
    with pytest.raises(error, match=said):
        measure(call, **options)


def test_it_refuses_to_run_under_torchs_profiler():
    with torch.autograd.profiler.profile(), pytest.raises(RuntimeError, match="profiler is running"):
        measure(int)


@pytest.mark.parametrize(
    ("given", "seen", "current", "chosen", "caveat"),
    [
        (None, set(), None, CPU, ""),
        (None, {CPU}, 0, CPU, "no sign of GPU work"),
        # As with a CUDA graph's replay.
        (None, set(), 1, SECOND, ""),
        (None, {CPU, SECOND}, 0, SECOND, ""),
        (None, {FIRST, SECOND}, 1, SECOND, "has tensors on cuda:0"),
        (CPU, {FIRST}, 0, CPU, "has tensors on cuda:0"),
        (CPU, {torch.device("mps")}, None, CPU, ""),
    ],
)
def test_the_device_is_the_one_that_the_call_works_on(given, seen, current, chosen, caveat):
    device, said = placement.choose(given, seen, current)
    assert device == chosen and (caveat in said if caveat else said is None)


def test_a_device_that_cannot_be_waited_for_is_refused():
    with pytest.raises(ValueError, match="tensors on mps"):
        placement.choose(None, {torch.device("mps")}, None)
