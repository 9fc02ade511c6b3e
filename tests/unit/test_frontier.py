"""Which configurations are best, and how a model is put into the channels-last format."""

import pytest
import torch

from syncpoint.contract import frontier
from syncpoint.contract.benchmark import BenchmarkSpec
from syncpoint.contract.result import Items, Metric, Result
from syncpoint.measure.workloads.models import layout
from syncpoint.measure.workloads.models.task import Task
from syncpoint.report import frontier as words


def metric(value):
    return Metric(median=value, low=value * 0.98, high=value * 1.02, p90=value, p99=value * 1.5, count=9)


def sweep(milliseconds, limit=None):
    """Takes each batch's time, or the kind of its error."""
    results = []
    for size, taken in milliseconds.items():
        result = Result(benchmark="b", params={"n": size}, device="H200", device_type="cuda")
        if isinstance(taken, str):
            result.error = result.error_kind = taken
        else:
            result.items = Items(count=size, name="images")
            result.metrics = {"wall": metric(taken / 1e3), "throughput": metric(size / taken * 1e3)}
        results.append(result)
    benchmark = BenchmarkSpec(name="b", stmt="1", items="len(x)", params={"n": list(milliseconds)})
    return frontier.of(benchmark, dict(enumerate(results)), limit)


def test_a_batch_that_only_adds_latency_is_not_among_the_best():
    found = sweep({1: 10.1, 8: 10, 16: 16, 32: 32.2})
    assert [one.is_best for one in found.configurations] == [False, True, True, False]
    assert (found.batch, found.choice, found.tied) == ("n", 2, [3])
    assert words.details(found) == [
        "Its throughput cannot be told from that of n=32 at 32.2 ms.",
        "The largest n measured, 32, fits in memory.",
    ]


def test_a_latency_whose_interval_includes_the_limit_is_not_chosen():
    found = sweep({8: 12, 16: 15.9}, limit=0.016)
    assert [one.within_limit for one in found.configurations] == ["yes", "unsure"]
    assert [words.headline(found), *words.details(found)[:2]] == [
        "The best throughput within 16.0 ms is 667 images/s, with n=8, at a latency of 12.0 ms.",
        "The limit applies to the median. Its p99, 18.0 ms, is over the limit.",
        "Too close to the limit to tell: n=16.",
    ]
    assert words.headline(sweep({8: 12, 16: 15.9}, limit=0.001)) == (
        "No configuration is surely within 1.00 ms. The lowest latency is 12.0 ms, with n=8."
    )


@pytest.mark.parametrize(
    ("last", "said"),
    [
        ({4: "memory", 8: "out_of_memory"}, "The largest n that fits is 2, and 4 ran out of memory."),
        ({4: "out_of_memory", 8: 5}, "The largest n that fits is 8, although 4 ran out of memory."),
        ({4: "exception"}, "The largest n measured, 2, fits in memory."),
    ],
)
def test_only_running_out_of_memory_says_that_a_batch_does_not_fit(last, said):
    assert words.details(sweep({1: 1, 2: 1.5} | last)) == [said]


def test_channels_last_converts_weights_and_inputs_of_four_and_five_dimensions():
    model = torch.nn.ModuleList([torch.nn.Conv2d(3, 4, 3), torch.nn.Conv3d(3, 4, 3), torch.nn.Linear(2, 2)])
    images, clips = torch.randn(2, 3, 8, 8), torch.randn(2, 3, 4, 8, 8)
    expected = model[0](images)
    task = layout.channels_last(Task(model, (images, [1]), {"clips": clips}))
    for tensor in (model[0].weight, task.args[0], model[0](task.args[0])):
        assert tensor.stride(1) == 1
    assert model[1].weight.stride(1) == task.kwargs["clips"].stride(1) == 1
    torch.testing.assert_close(model[0](task.args[0]), expected)
    assert layout.has_channels(model) and not layout.has_channels(model[2])
