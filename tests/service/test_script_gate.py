"""`syncpoint ci` on a repository whose settings list scripts."""

from xml.etree import ElementTree

import pytest

from tests.support.repository import SLEEPER, Repository
from tests.support.script_repository import TRAINER, settings
from tests.support.service import run_cli


@pytest.fixture
def team(tmp_path):
    return Repository(tmp_path / "team", TRAINER | settings("train.py --extra 0.01"))


def reports(team, service, tmp_path, *arguments):
    """Returns the exit status, the job, and its Markdown and JUnit reports."""
    markdown, junit = tmp_path / "report.md", tmp_path / "report.xml"
    status, job = team.job(service, "--base=main", "--markdown", markdown, "--junit", junit, *arguments)
    return status, job, markdown.read_text(), ElementTree.parse(junit)


def commands(job):
    return [result["script"]["command"] for result in job["results"]]


def test_a_slower_step_fails_the_gate_and_its_mean_joins_the_dashboard(networked, team, tmp_path):
    team.git("checkout", "-b", "topic")
    team.edit("parts.py", "seconds=0.003", "seconds=0.013")
    commit = team.commit()
    status, job, markdown, junit = reports(team, networked, tmp_path, "--project=scripts")
    assert (status, job["gate"], job["benchmarks"]) == (1, "regression", ["train.py"]), job["error"]
    assert job["results"][0]["comparison"]["metrics"]["wall"]["ratio"] == pytest.approx(1.5, rel=0.01)
    assert "| Benchmark | Verdict | wall | loop | outputs |" in markdown
    assert "| `train.py` | ▲ slower |" in markdown and "| not compared |" in markdown
    assert "The wait for data (input_wait) went from 3.00 ms to 13.0 ms" in markdown
    [case] = junit.findall("testsuite/testcase")
    assert case.get("file") == "train.py" and case.find("failure") is not None
    [trend] = networked.items("scripts", "trends", branch="topic")
    assert (trend["metric"], trend["commit"], trend["value"]) == (
        "loop",
        commit,
        pytest.approx(0.03, rel=0.01),
    )


def test_a_script_that_was_renamed_or_moved_is_compared_and_others_are_new_or_removed(embedded, team):
    team.commit(
        settings("train.py --extra 0.01", "{name='moved', file='old.py'}", "{name='gone', module='x'}")
    )
    team.commit({"old.py": TRAINER["train.py"], "x.py": ""})
    team.git("mv", "old.py", "moved.py")
    listed = ("{name='renamed', file='train.py', args='--extra 0.01'}", "{name='moved', file='moved.py'}")
    team.write({"fresh.py": TRAINER["train.py"]} | settings(*listed, "-m fresh"))
    status, job = team.job(embedded, "--base=main")
    assert (status, job["gate"]) == (0, "passed"), job["error"]
    verdicts = [
        (one["benchmark"], one["file"], (one["comparison"] or {}).get("verdict")) for one in job["results"]
    ]
    assert verdicts == [
        ("renamed", "train.py", "same"),
        ("moved", "moved.py", "same"),
        ("fresh", "fresh.py", None),
    ]
    assert [[case["name"] for case in job[kind]] for kind in ("new", "removed")] == [["fresh"], ["gone"]]


def test_lighter_arguments_do_not_hide_slower_code(embedded, team, tmp_path):
    team.write(settings("train.py --extra 0"))
    team.edit("parts.py", "spend(0.002)", "spend(0.007)")
    status, job, markdown, _ = reports(team, embedded, tmp_path)
    [result] = job["results"]
    assert (status, result["baseline"]["script"]["command"], job["removed"]) == (1, "train.py --extra 0", [])
    assert "from `train.py --extra 0.01` to `train.py --extra 0`. Both sides ran with the new" in markdown


def test_arguments_that_the_base_lacks_are_not_compared_and_that_is_no_plain_pass(embedded, team, tmp_path):
    team.write(settings("train.py --more 0.01"))
    team.edit("train.py", '"--extra",', '"--more", dest="extra",')
    status, job, markdown, junit = reports(team, embedded, tmp_path)
    assert (status, job["results"][0]["comparison"], len(job["new"])) == (0, None, 1), job["error"]
    assert markdown.startswith("### ⚠️ Syncpoint · Nothing was compared")
    assert "cannot run with the new arguments" in junit.find("testsuite/testcase/skipped").get("message")


def test_a_newly_listed_script_is_compared_and_unchecked_outputs_are_not_passed_off(embedded, tmp_path):
    team = Repository(tmp_path / "team", TRAINER)
    team.write(settings("train.py", more="check-outputs = true") | {"requirements.txt": "torch"})
    status, job, markdown, _ = reports(team, embedded, tmp_path)
    compared = job["results"][0]["comparison"]
    assert (status, compared["verdict"], compared["outputs"]["agree"]) == (0, "same", None)
    assert job["unmeasured_changes"] == ["requirements.txt"]
    assert "⚠️ Syncpoint · Passed in part" in markdown and "outputs of 1 benchmark could not be" in markdown


def test_slower_periodic_work_which_the_median_hides_makes_the_pass_a_partial_one(embedded, team, tmp_path):
    team.edit("train.py", "    optimizer.step()", "    spend(0.4 * (step % 5 == 0))\n    optimizer.step()")
    team.write(settings("{file='train.py', args='--extra 0.01', steps=100}"))
    status, _, markdown, _ = reports(team, embedded, tmp_path)
    assert status == 0
    assert (
        "Passed in part" in markdown
        and "The mean step, which is not gated, is slower in 1 script" in markdown
    )
    assert "The mean step (loop) went from 20.0 ms to 100 ms" in markdown


def test_a_script_that_ends_too_soon_to_be_compared_is_an_error(embedded, team):
    team.edit("train.py", "Rows()", "Rows(rows=8)")
    done = team.ci(embedded, "--base=main")
    assert done.returncode == 2 and "a comparison needs more" in " ".join(done.stdout.split())


def test_scripts_and_functions_are_chosen_by_path_and_by_filter(embedded, tmp_path):
    grid = "{file='train.py', args='--extra {extra}', params={extra=[0.02, 0.03]}}"
    team = Repository(tmp_path / "team", SLEEPER | TRAINER | settings("train.py --extra 0.01", grid))
    _, job = team.job(embedded, "train.py", "-k", "not 0.02")
    assert commands(job) == ["train.py --extra 0.01", "train.py --extra 0.03"]
    page = embedded.http.get(f"/jobs/{job['id']}?result=1").text
    assert "python train.py --extra 0.03" in page and "--extra 0.01" not in page
    _, job = team.job(embedded, "benchmarks")
    assert job["benchmarks"] == ["pause"]


def test_init_lists_a_script_in_place_of_the_example(embedded, tmp_path):
    team = Repository(tmp_path / "team", {f"app/{name}": text for name, text in TRAINER.items()})
    folder = team.root / "app"
    refused = run_cli("init", "--script", "trian.py", cwd=folder)
    assert (refused.returncode, (folder / "pyproject.toml").exists()) == (2, False)
    assert "no file named trian.py" in refused.stderr
    assert run_cli("init", "--script", "python train.py --extra 0.01", cwd=folder).returncode == 0
    done = run_cli("ci", "--base=main", cwd=folder, **embedded.client_settings)
    assert not (folder / "benchmarks").exists()
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "Passed: 1 same."), done.stderr
