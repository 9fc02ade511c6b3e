"""Comparing two scripts' steps."""

import pytest
from pytest import approx


def test_a_script_is_compared_with_itself_under_other_arguments(run_script, tmp_path):
    code = """
        while True:
            spend(float(sys.argv[1]))
            optimizer.step()
    """
    benchmark = {"params": {"seconds": 0.029}, "against": {"params": {"seconds": 0.019}}}
    ran = run_script(code, args=["{seconds}"], benchmark=benchmark)
    compared = ran.result.comparison
    assert (compared.verdict, compared.metrics["wall"].ratio) == ("slower", approx(1.5, rel=1e-3))
    assert compared.outputs.agree is None
    assert ran.report.command.endswith("train.py 0.029")


@pytest.mark.parametrize("steps", [30, 75])
def test_a_script_that_ends_too_soon_is_not_passed_as_the_same(run_script, steps):
    code = f"""
        for _ in range({steps}):
            spend(0.02)
            optimizer.step()
    """
    compared = run_script(code, benchmark={"against": {}, "diagnose": False}, steps=40).result.comparison
    assert compared.verdict == "unsure"
    assert f"ended after {steps} steps, and a comparison needs more" in compared.error
