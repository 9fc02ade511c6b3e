import pytest
from playwright.sync_api import expect

from syncpoint.contract.spec import JobSpec
from tests.support.full_jobs import JOBS, WITHOUT_A_SUITE


@pytest.mark.parametrize("name", WITHOUT_A_SUITE)
def test_a_job_comes_back_whole_from_edit_and_run_again(open_page, embedded, name):
    """It asks for a worker that does not exist, so neither job runs."""
    stored = JOBS[name].model_copy(update={"project": "edited-whole"})
    first = embedded.api("POST", "jobs", 202, json=stored.document())["id"]
    page = open_page(f"/jobs/{first}")
    page.get_by_role("link", name="Edit and run again").click()
    case = stored.cases()[0]
    baselines = {f"Baseline {number}": one for number, one in enumerate(case.baselines, 1)}
    for who, baseline in ({"Baseline": case.baseline} if case.baseline else baselines).items():
        for label, field in (("model", "model"), ("statements", "stmt"), ("script", "script")):
            is_used = bool(getattr(baseline.benchmark, field))
            expect(page.get_by_label(f"{who}'s {label}")).to_be_visible(visible=is_used)
    expect(page.get_by_label("Threshold for wall")).to_be_visible()
    page.get_by_role("button", name="Run benchmark").click()
    expect(page.get_by_role("status")).to_contain_text("No live worker")
    second = page.url.rpartition("/")[2]
    for job_id in (first, second):
        embedded.api("POST", f"jobs/{job_id}/cancel")
    dropped = dict.fromkeys(("commit", "commit_time", "submitter")) | {"background": False}
    assert JobSpec.model_validate(embedded.job(second)["spec"]) == stored.model_copy(update=dropped)


def test_a_fix_in_the_set_up_of_a_job_that_had_none_changes_only_the_new_side(open_page, embedded):
    stmt = "import time\nchecks = torch.distributions.Distribution._validate_args\n"
    stmt += "time.sleep(0.02 if checks else 0.002)\nfloat(checks)"
    job = embedded.run({"stmt": stmt, "budget": 0.05, "diagnose": False}, project="fixed-set-up")
    page = open_page(f"/jobs/{job['id']}/results/0/fix")
    expect(page.get_by_label("Device")).to_have_value("cpu")
    fix = "torch.distributions.Distribution.set_default_validate_args(False)"
    page.get_by_label("Set-up", exact=True).fill(fix)
    page.get_by_role("button", name="Run benchmark").click()
    expect(page.locator("#comparison .headline")).to_be_visible()
    compared = embedded.job(page.url.rpartition("/")[2])["results"][0]["comparison"]
    assert compared["metrics"]["wall"]["baseline"] >= 0.02 and compared["outputs"]["agree"] is False
