"""Declared work: what is accepted, and the rates that it gives on timings recorded on a GPU."""

import dataclasses
import json

import pytest

from syncpoint.compare.judgement import of_stored
from syncpoint.contract.gate import Thresholds
from syncpoint.contract.metrics import METRICS
from syncpoint.contract.parsing import InvalidInputError, validate_job
from syncpoint.protocol import codec
from syncpoint.protocol.observations import HostTimings, Outcome, Work
from syncpoint.report import grid, sentences
from syncpoint.report.units import figure
from tests.support import recordings

SNIPPET = {"name": "b", "setup": "x = torch.randn(size)", "stmt": "x + 1", "params": {"size": 8}}
MODEL = {"name": "b", "model": "timm:a", "params": {"batch": 2}, "flops": 5, "bytes": 6, "items": "batch"}


def case(benchmark):
    return validate_job({"project": "p", "benchmarks": [benchmark]}).cases()[0]


@pytest.mark.parametrize(
    ("given", "expression"),
    [
        (10**12, "1000000000000"),
        (2.5e9, "2500000000.0"),
        (" 2 *\xa0size\r\n** 3 ", "2 * size ** 3"),
        ("math.prod(x.shape) * sum(i for i in range(size))", None),
        ("(lambda k: k * size)(2)", None),
    ],
)
def test_work_is_a_number_or_an_expression(given, expression):
    assert case(SNIPPET | {"flops": given}).benchmark.work() == {"flops": expression or given}


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        *[(one, "a number above 0") for one in (0, -1, True, [1], "", "0", "2 size", "4 GB", "'8'", "a = 1")],
        ("2 * size^3", "write a power as"),
        ("size  # bias\n+ size**3", "comment before its last line"),
        ("1,024", "has a comma"),
        ("1,000,000", "has a comma"),
        ("2 * Size", "did you mean size?"),
        ("y.numel()", "y, which is neither a parameter nor in the set-up"),
        ("1+" * 600 + "1", "at most 1,000 characters"),
    ],
)
def test_anything_else_is_refused_with_its_field(given, reason):
    with pytest.raises(InvalidInputError) as refused:
        case(SNIPPET | {"bytes": given})
    [error] = refused.value.fields
    assert error.field == "benchmarks[0].bytes" and reason in error.message


@pytest.mark.parametrize(
    ("against", "work"),
    [
        ({"params": {"batch": 1}}, {"items": "batch"}),
        ({"model": "timm:a", "mode": "inference"}, {"flops": "5", "bytes": "6", "items": "batch"}),
        ({"model": "timm:b"}, {"items": "batch"}),
        ({"mode": "train", "flops": 15}, {"flops": "15", "items": "batch"}),
        ({"flops": "", "items": ""}, {"bytes": "6"}),
        ({"stmt": "f()"}, {"items": "batch"}),
    ],
)
def test_a_baseline_inherits_the_work_unless_it_is_another_models(against, work):
    assert case(MODEL | {"against": against}).baseline.benchmark.work() == work


def test_declaring_work_does_not_start_a_new_history():
    assert case(SNIPPET | {"flops": 1, "items": 2}).identity() == case(SNIPPET).identity()


def recorded(name, work, **observed):
    recording = recordings.load(name)
    observations = codec.loads(Outcome, json.dumps(recording["outcome"])).observations
    return recordings.build(recording, observations=dataclasses.replace(observations, work=work, **observed))[
        0
    ]


def test_each_rate_is_its_work_over_its_own_timing():
    result = recorded("add, 1k floats", Work({"flops": 1024, "bytes": 8192, "items": 4}, item_name="rows"))
    assert result.metrics["flops"].median == 1024
    for name, work, timing in (
        ("flop_rate", 1024, "busy"),
        ("bandwidth", 8192, "busy"),
        ("throughput", 4, "loop"),
    ):
        rate, time = result.metrics[name], result.metrics[timing]
        assert (rate.low, rate.median, rate.high) == (work / time.high, work / time.median, work / time.low)
    headline = sentences.headline(result)
    assert "FLOP/s (flop_rate, from busy), " in headline and "B/s (bandwidth, from busy) and " in headline
    assert headline.endswith("rows/s (throughput, from loop).")


def test_without_the_cards_peaks_nothing_is_counted_and_the_result_says_why():
    result = recorded("add, 1k floats", Work())
    assert not [name for name in result.metrics if METRICS[name].work]
    assert "peaks could not be measured" in result.unmeasured["efficiency"]
    assert "throughput" not in result.unmeasured


def test_a_rate_whose_timing_is_missing_has_its_reason():
    result = recorded("add, 1k floats", Work({"items": 4}), loop=None, unmeasured={"loop": "No time."})
    assert "throughput" not in result.metrics and result.unmeasured["throughput"] == "No time."


def test_a_loop_that_was_withdrawn_has_no_part_in_the_diagnosis():
    skipped = {"loop": "No time."}
    stale = recorded("item_for_progress_bar", Work(), loop=HostTimings([1e-6] * 5), unmeasured=skipped)
    assert stale == recorded("item_for_progress_bar", Work(), loop=None, unmeasured=skipped)


def test_more_work_in_the_same_time_changes_the_rates_and_not_the_verdict():
    old, new = (recorded("item_for_progress_bar, fixed", Work({"flops": flops})) for flops in (1e9, 2e9))
    compared = of_stored(old, new, Thresholds(wall="off"))
    assert compared.verdict == "same" and compared.metrics["flops"].ratio == 2
    assert compared.metrics["flop_rate"].low < compared.metrics["flop_rate"].ratio == pytest.approx(2)


def test_throughputs_of_unlike_items_are_not_compared():
    images, tokens = (recorded("item", Work({"items": 8}, item_name=name)) for name in ("images", "tokens"))
    assert "throughput" in of_stored(images, images, Thresholds()).metrics
    assert "throughput" not in of_stored(images, tokens, Thresholds()).metrics


def test_a_grids_table_has_the_metric_that_gave_the_verdict():
    old = recorded("item_for_progress_bar, fixed", Work())
    new = recorded("item_for_progress_bar, fixed", Work(), memory=old.metrics["memory"].median * 2)
    new.comparison, new.baseline = of_stored(old, new, Thresholds()), old
    rows = grid.Table([new]).rows(new)
    assert [(row[0].text, row[3].text) for row in rows] == [
        ("wall", "0%"),
        ("busy", "0%"),
        ("memory", "+100%"),
    ]


@pytest.mark.parametrize(
    ("metric", "value", "text"),
    [
        ("flops", 2.15e9, "2.15 GFLOP"),
        ("flop_rate", 7.994e14, "799 TFLOP/s"),
        ("throughput", 31.25, "31.2 items/s"),
    ],
)
def test_a_rate_is_written_with_its_unit(metric, value, text):
    assert figure(metric, value) == text
