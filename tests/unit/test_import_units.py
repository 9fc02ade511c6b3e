"""Figures come to one unit a kind, with the direction that the kind implies."""

import pytest

from syncpoint.contract.points import NewPoint, Reading
from syncpoint.imports.units import figures_of


def metrics_of(metrics, **fields):
    figures = figures_of(NewPoint(benchmark="b", metrics=metrics, **fields))
    return {name: Reading(**figure) for name, figure in figures.items()}


@pytest.mark.parametrize(
    ("unit", "value", "stored", "direction"),
    [
        ("ns", 2e-9, "seconds", "lower"),
        ("µs", 2e-6, "seconds", "lower"),
        ("MS", 0.002, "seconds", "lower"),
        ("Minutes", 120, "seconds", "lower"),
        ("ns/iter", 2e-9, "seconds", "lower"),
        ("s/it", 2, "seconds", "lower"),
        ("nanoseconds (ns)", 2e-9, "seconds", "lower"),
        ("Megabytes", 2e6, "bytes", None),
        ("KiB", 2048, "bytes", None),
        ("B/op", 2, "bytes", None),
        ("GB/s", 2e9, "bytes/s", "higher"),
        ("Gb/s", 2.5e8, "bytes/s", "higher"),
        ("Mbps", 2.5e5, "bytes/s", "higher"),
        ("MBps", 2e6, "bytes/s", "higher"),
        ("ops/ms", 2000, "ops/s", "higher"),
        ("req per minute", 2 / 60, "req/s", "higher"),
        ("Mops/sec", 2e6, "ops/s", "higher"),
        ("k tokens/s", 2000, "tokens/s", "higher"),
        ("msgs/s", 2, "msgs/s", "higher"),
        ("tokens/sec/GPU", 2, "tokens/s/gpu", "higher"),
        ("TFLOPS", 2e12, "flop/s", "higher"),
        ("GFLOPs", 2, "GFLOPs", None),
        ("fps", 2, "frames/s", "higher"),
        ("Percent", 2, "%", None),
        ("counts", 2, "count", None),
        ("Joules", 2, "Joules", None),
        (None, 2, None, None),
    ],
)
def test_a_unit_is_converted_once(unit, value, stored, direction):
    once = metrics_of({"x": {"value": 2, "unit": unit}})
    assert (once["x"].value, once["x"].unit, once["x"].direction) == (pytest.approx(value), stored, direction)
    assert metrics_of(once) == once


def test_one_time_in_two_units_is_one_number():
    assert metrics_of({"wall": 12.3}, unit="ms") == metrics_of({"wall": 0.0123})


def test_bounds_are_converted_or_dropped():
    def bounds(low, high):
        reading = metrics_of({"wall": {"value": 5, "low": low, "high": high, "unit": "ms"}})["wall"]
        return reading.low, reading.high

    assert bounds(4, 6) == (0.004, 0.006)
    assert bounds(-1, 11) == (0, 0.011)
    assert bounds(1, 1) == bounds(6, 7) == (None, None)


def test_the_points_unit_and_direction_are_for_the_metric_that_is_not_ours():
    found = metrics_of({"wall": 0.5, "speed": 3}, unit="k img/s", direction="higher")
    assert [(each.value, each.unit, each.direction) for each in found.values()] == [
        (0.5, "seconds", "lower"),
        (3000, "img/s", "higher"),
    ]


@pytest.mark.parametrize(
    ("metrics", "unit", "message"),
    [
        ({"wall": 1}, "MB", "wall is kept in seconds"),
        ({"launches": -1}, None, "launches is -1"),
        ({"latency": -1}, "ms", "latency is -1 ms"),
        ({"file": 1e99}, "TB", "file is 1e.99, which is out of range"),
        ({"wall": 1, "ttft": 2}, "ms", "wall may be in ms or in seconds"),
    ],
)
def test_an_impossible_figure_is_refused_by_name(metrics, unit, message):
    with pytest.raises(ValueError, match=message):
        metrics_of(metrics, unit=unit)
