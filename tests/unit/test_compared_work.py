"""FLOPs and the rates describe a comparison, and never decide it."""

import pytest

from syncpoint.compare.judgement import of_stored
from syncpoint.contract.diagnosis import CardPeaks
from syncpoint.contract.gate import Thresholds
from syncpoint.contract.result import Note
from syncpoint.diagnose.host_metrics import count_metric
from syncpoint.diagnose.rates import _rate
from syncpoint.report import gate
from tests.support import recordings

WORK = {"flops", "flop_rate", "bandwidth", "efficiency"}


def plain():
    return recordings.result("item_for_progress_bar, fixed").model_copy(deep=True)


def working(flops, counted=True, unmodelled=0.0, memory_peak=4e12):
    result = plain()
    busy, total = result.metrics["busy"], result.diagnosis.total
    amounts = {"flop_rate": flops, "bandwidth": flops / 10, "efficiency": busy.median * flops / 1e10}
    result.metrics |= {name: _rate(amount, busy) for name, amount in amounts.items()}
    result.metrics["flops"] = count_metric([flops])
    total.flops, total.bytes = (flops, flops / 10) if counted else (1, 1)
    total.unmodelled = total.gpu * unmodelled
    result.diagnosis.peaks = CardPeaks(flops={"float16": 7e14}, memory=memory_peak, cache=8e12, transfer=5e10)
    return result


def compare(old, new):
    return of_stored(old, new, Thresholds(wall="off"))


@pytest.mark.parametrize("sides", [(1e9, 5e9), (5e9, 1e9), (None, 1e9), (1e9, None)])
def test_work_changes_no_verdict_and_adds_no_remark(sides):
    old, new = (working(flops) if flops else plain() for flops in sides)
    new.comparison = compared = compare(old, new)
    assert (compared.verdict, compared.warnings, gate.remarks(new)) == ("same", [], [])
    assert WORK & compared.metrics.keys() == (WORK if all(sides) else set())


def test_efficiency_has_the_interval_of_busy():
    metrics = compare(working(4e9), working(8e9)).metrics
    busy, efficiency = metrics["busy"], metrics["efficiency"]
    assert (efficiency.baseline, efficiency.candidate) == pytest.approx((0.4, 0.8), rel=0.01)
    assert (efficiency.low, efficiency.high) == pytest.approx((2 / busy.high, 2 / busy.low))


def test_another_workers_peaks_are_no_change_in_efficiency():
    new = working(4e9, memory_peak=4.12e12)
    new.metrics["efficiency"] = _rate(new.metrics["busy"].median * 0.4 / 1.03, new.metrics["busy"])
    efficiency = compare(working(4e9), new).metrics["efficiency"]
    assert efficiency.ratio < 0.98 and efficiency.high > 1


@pytest.mark.parametrize("how", [{"counted": False}, {"unmodelled": 0.08}])
def test_work_that_was_found_in_another_way_is_compared_only_if_it_is_the_same(how):
    assert WORK & compare(working(4e9), working(3e9, **how)).metrics.keys() == {"efficiency"}
    assert compare(working(4e9), working(4e9, **how)).metrics.keys() >= WORK


def test_a_reader_is_told_nothing_about_a_metric_that_it_lacks():
    result = working(1e9)
    result.unmeasured = {"gpu": "No work.", "efficiency": "No model."}
    result.notes = [Note(kind="a", message="", metric=name) for name in ("efficiency", "gpu", None)]
    result.keep_metrics(["wall", "gpu"])
    assert (list(result.metrics), list(result.unmeasured)) == (["wall", "gpu"], ["gpu"])
    assert [note.metric for note in result.notes] == ["gpu", None]
