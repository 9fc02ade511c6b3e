"""The registry of findings, and results from versions whose registry or fields differ."""

import pkgutil

import pytest

from syncpoint.contract.comparison import Comparison, MetricChange
from syncpoint.contract.diagnosis import Finding, KernelCost
from syncpoint.contract.findings import KINDS
from syncpoint.contract.result import Result
from syncpoint.diagnose import breakdown
from syncpoint.diagnose import findings as detectors
from syncpoint.report import findings
from tests.support import recordings

UNKNOWN = Finding(kind="slow_network", message="Each call sends 4 MB.")


def slower_than(baseline, result, metric="wall", added=0.001):
    change = MetricChange(baseline=1, candidate=1 + added, ratio=None, low=None, high=None, verdict="slower")
    compared = Comparison(verdict="slower", metrics={metric: change})
    return result.model_copy(update={"baseline": baseline, "comparison": compared})


def test_every_detector_has_an_entry():
    assert {module.name for module in pkgutil.iter_modules(detectors.__path__)} == set(KINDS)


def test_a_kind_from_another_version_is_still_shown():
    document = recordings.result(recordings.DETECTION).model_dump()
    result = Result.model_validate(document | {"findings": [*document["findings"], UNKNOWN.model_dump()]})
    assert findings.leading_and_minor(result.findings)[0][-1] == UNKNOWN
    assert "Slow network" in findings.tags(result.findings)


def test_a_slowdown_names_the_findings_that_its_baseline_lacks():
    fixed = recordings.result("gpu_index")
    gained = [UNKNOWN, Finding(kind="throttled", message="Hot."), *recordings.result("item").findings]
    result = fixed.model_copy(update={"findings": gained})
    said = findings.new_since_baseline(slower_than(fixed, result))
    assert said == ["New finding: Slow network. Each call sends 4 MB."]
    assert findings.new_since_baseline(slower_than(result, result)) == []
    unchecked = fixed.model_copy(update={"undiagnosed": "The profiler failed."})
    assert findings.new_since_baseline(slower_than(unchecked, result)) == []


@pytest.mark.parametrize(
    ("metric", "times_the_saving", "is_named"),
    [("wall", 1, True), ("busy", 2, True), ("wall", 10, False), ("wall", 0.1, False), ("memory", 1, False)],
)
def test_a_new_finding_is_named_only_if_it_fits_the_time_added(metric, times_the_saving, is_named):
    fast, slow = recordings.result("tf32_off, fixed"), recordings.result("tf32_off")
    said = findings.new_since_baseline(
        slower_than(fast, slow, metric, times_the_saving * slow.findings[0].saving)
    )
    assert any("Float32 without tensor cores" in one for one in said) == is_named


def test_a_known_kind_of_finding_on_another_operator_is_new():
    slow = recordings.result("tf32_off")
    before = slow.model_copy(update={"findings": [slow.findings[0].model_copy(update={"operator": "conv"})]})
    assert findings.new_since_baseline(slower_than(before, slow, added=slow.findings[0].saving))


def test_the_row_for_all_other_kernels_is_marked_in_new_and_in_stored_results(monkeypatch):
    monkeypatch.setattr(breakdown, "_MOST_KERNELS", 3)
    diagnosis = recordings.build(recordings.load(recordings.TRAINING))[0].diagnosis
    stored = [KernelCost(**kernel.model_dump(exclude={"is_remainder"})) for kernel in diagnosis.kernels]
    assert [kernel.is_remainder for kernel in diagnosis.kernels] == [False, False, False, True]
    assert stored == diagnosis.kernels
    assert sum(kernel.count for kernel in stored) == diagnosis.total.launches
