"""What a reader is told first, and how the tables word a share of peak."""

import pytest

from syncpoint.contract.diagnosis import Cost, Finding, KernelCost
from syncpoint.contract.spec import JobSpec
from syncpoint.report import answer, findings, grid, roofline, sentences
from tests.support import recordings


def finding(kind, **fields):
    return Finding(kind=kind, message="", **fields)


def test_warnings_and_the_best_fix_come_before_the_other_findings():
    unfixable, best, smaller = (
        finding("slow_operator", saving=3),
        finding("layout", saving=2, fix="Use channels_last."),
        finding("float64", saving=1, fix="Cast."),
    )
    warning, unknown = finding("zero_inputs"), finding("from_the_future")
    ranking = answer.ranking([unfixable, best, smaller, warning, unknown])
    assert ranking == ([unfixable, best, warning], [smaller, unknown], [], best)


def test_a_harmless_stall_is_never_the_best_fix():
    assert answer.ranking([finding("stall", saving=1, fix="Batch it.", harmless=True)]).best is None


@pytest.mark.parametrize("name", ["anomaly_detection_left_on", "allocator_retries"])
def test_stalls_that_another_finding_explains_are_folded_under_its_name(name):
    found = recordings.result(name).findings
    leading, minor = findings.leading_and_minor(found)
    assert minor and "stall" not in {one.kind for one in leading}
    assert findings.minor_label(minor, found).endswith(f'explained by "{findings.title(found[0])}"')


@pytest.mark.parametrize("name", ["tf32_off", "pyg_pool_without_size", "python_gc_pauses"])
def test_the_saving_is_left_to_its_finding(name):
    result = recordings.result(name)
    assert "could save" in result.diagnosis.summary
    assert answer.limit(result).startswith("It is limited by ")
    evidence, saving = answer.evidence_and_saving(answer.ranking(result.findings).best)
    assert "a call" in saving and "A fix could save" not in evidence


def test_counted_rates_stay_out_of_the_headline_and_of_a_grid_unless_they_were_declared():
    result = recordings.result("tf32_off")
    assert "FLOP/s" not in sentences.headline(result) and "TFLOP/s (flop_rate)" in answer.limit(result)
    assert grid.Table([result]).headings == ["wall", "gpu", "busy", "efficiency"]
    cases = JobSpec(project="p", benchmarks=[{"name": "n", "stmt": "f()", "flops": 1}]).cases()
    assert grid.Table([result], cases).headings == ["wall", "busy", "flop_rate", "efficiency"]


def test_a_share_of_peak_is_never_zero_and_says_what_it_leaves_out():
    rest = KernelCost(name="9 other kernels", operator=None, count=9, gpu=1, lines=[])
    costs = (Cost(gpu=1, efficiency=1e-4), Cost(gpu=1, unmodelled=1), Cost(host=1), rest)
    assert [roofline.of_peak(cost) for cost in costs] == ["<1%", "no model", "", ""]
    assert roofline.left_out(Cost(gpu=4, efficiency=0.5, unmodelled=1)) == 0.25
