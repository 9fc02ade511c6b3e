"""The workflow that `init` writes, the action and the GitLab job, run for each kind of event."""

import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from syncpoint.ci import scaffold
from tests.support import actions
from tests.support.github import stand_in
from tests.support.repository import SLEEPER, Repository
from tests.support.shell import bash

ROOT = Path(__file__).parents[2]
DEPENDABOT, FORK = {"actor": "dependabot[bot]"}, {"source_repository": "stranger/repo"}
NOTHING = "Syncpoint measured nothing"


@pytest.fixture(scope="module")
def origin(tmp_path_factory):
    """Its pull request makes the benchmark five times slower."""
    made = Repository(tmp_path_factory.mktemp("origin"), SLEEPER)
    made.edit("pyproject.toml", "'team'", "'events'")
    for service in ("github", "gitlab"):
        list(scaffold.write(made.root, made.root, "events", service, "main"))
    (made.root / "benchmarks/bench_example.py").unlink()
    made.commit()
    made.git("checkout", "-b", "topic")
    made.edit("src/work/pace.py", "0.002", "0.01")
    made.commit()
    actions.add_pull_request(made)
    return made


@pytest.fixture
def github():
    with stand_in() as server:
        yield server


@pytest.fixture
def runner_for(embedded, origin, github, tmp_path):
    def make(event, has_token=True, **details):
        contexts = {"vars": {"SYNCPOINT_URL": embedded.url}}
        contexts["secrets"] = {"SYNCPOINT_TOKEN": embedded.token} if has_token else {}
        return actions.Runner(
            tmp_path, origin, actions.event(event, origin, **details), github.url, **contexts
        )

    return make


def document(folder, name):
    return yaml.safe_load((folder / name).read_text())


@pytest.fixture
def workflow(origin):
    return document(origin.root, ".github/workflows/syncpoint.yml")


def run_action(runner, **inputs):
    """With the tests' own environment in place of the one that it installs."""
    action = document(ROOT, "action.yml")
    action["runs"]["steps"] = [
        one for one in action["runs"]["steps"] if one.get("name") != "Install the client"
    ]
    (runner.temp / "syncpoint").symlink_to(sys.prefix)
    usual = {"url": "${{ vars.SYNCPOINT_URL }}", "token": "${{ secrets.SYNCPOINT_TOKEN }}"}
    return runner.action(action, usual | inputs)


def newest_job(service):
    return service.api("GET", "jobs", params={"project": "events"})["items"][0]


def test_the_workflow_starts_for_a_merge_queue(workflow):
    # YAML 1.1 reads the key `on` as true.
    assert workflow[True].keys() == {"pull_request", "merge_group", "push"}


@pytest.mark.parametrize(
    ("event", "details", "comments"),
    [("pull_request", DEPENDABOT, 1), ("merge_group", {}, 0)],
)
def test_the_workflow_fails_a_slower_change(runner_for, workflow, github, event, details, comments):
    job = runner_for(event, **details).workflow(workflow)["benchmarks"]
    assert job.result == "failure" and "Regression: 1 slower" in job.summary, job.log
    assert len(github.comments) == comments


@pytest.mark.parametrize(
    ("event", "branch"), [("push", "main"), ("schedule", "topic"), ("workflow_dispatch", "main")]
)
def test_the_workflow_adds_to_the_history_of_the_branch_that_it_checks_out(
    runner_for, workflow, embedded, origin, event, branch
):
    workflow["jobs"]["benchmarks"]["steps"][0]["with"] = {"ref": f"refs/heads/{branch}"}
    job = runner_for(event).workflow(workflow)["benchmarks"]
    assert job.result == "success" and "1 measured" in job.summary and "::warning" not in job.log, job.log
    stored = newest_job(embedded)
    assert (stored["branch"], stored["commit"]) == (branch, origin.git("rev-parse", branch))


@pytest.mark.parametrize(
    ("has_token", "details", "reason"),
    [(False, FORK, "fork"), (True, FORK, "fork"), (False, DEPENDABOT, "Dependabot")],
)
def test_the_workflow_skips_only_a_fork_and_dependabot_and_says_so(
    runner_for, workflow, has_token, details, reason
):
    access, benchmarks = runner_for("pull_request", has_token, **details).workflow(workflow).values()
    assert (access.result, benchmarks.result) == ("success", "skipped")
    assert (
        f"::warning title={NOTHING}::" in access.log
        and NOTHING in access.summary
        and reason in access.summary
    )


@pytest.mark.parametrize("event", ["pull_request", "merge_group", "push", "schedule", "workflow_dispatch"])
def test_the_workflow_fails_any_other_run_that_has_no_token(runner_for, workflow, event):
    job = runner_for(event, has_token=False).workflow(workflow)["benchmarks"]
    assert job.result == "failure" and "SYNCPOINT_TOKEN: add this secret" in job.log


@pytest.mark.parametrize(("event", "comments"), [("pull_request", 1), ("merge_group", 0)])
def test_the_action_fails_a_slower_change(runner_for, github, event, comments):
    job = run_action(runner_for(event))
    assert job.result == "failure" and "Regression: 1 slower" in job.summary, job.log
    assert ElementTree.parse(job.outputs["report"]).find(".//failure") is not None
    assert (len(github.comments), job.outputs["skipped"]) == (comments, "")


@pytest.mark.parametrize(
    ("event", "warning"),
    [("schedule", None), ("merge_group", "nothing was compared"), ("pull_request_target", "other code")],
)
def test_a_pass_that_did_not_check_the_change_says_so(runner_for, github, event, warning):
    job = run_action(runner_for(event), base="")
    assert job.result == "success" and not github.comments, job.log
    assert ("::warning title=Syncpoint did not check this change::" in job.log) == bool(warning)
    assert (warning or "Passed") in job.summary


@pytest.mark.parametrize(
    ("details", "choice", "result", "reason"),
    [
        (FORK, "warn", "success", "fork"),
        (DEPENDABOT, "warn", "success", "Dependabot"),
        (DEPENDABOT, "", "success", "Dependabot"),
        (FORK, "", "failure", "fork"),
        (DEPENDABOT, "fail", "failure", "Dependabot"),
        ({}, "warn", "failure", "token is empty"),
    ],
)
def test_the_action_says_why_it_has_no_token(runner_for, details, choice, result, reason):
    job = run_action(runner_for("pull_request", has_token=False, **details), **{"if-no-token": choice})
    assert (job.result, job.outputs["skipped"]) == (result, "true")
    assert f" title={NOTHING}::" in job.log and NOTHING in job.summary and reason in job.summary
    [outcome] = ElementTree.parse(job.outputs["report"]).find(".//testcase")
    assert outcome.tag == ("skipped" if result == "success" else "error") and reason in outcome.get("message")


def test_each_program_that_the_action_starts_is_told_where_pythons_library_is(runner_for):
    runner, action = runner_for("push"), document(ROOT, "action.yml")
    runner.python, programs = runner.temp / "cache/bin/python", runner.temp / "syncpoint/bin"
    for program in (runner.python, programs / "pip", programs / "syncpoint"):
        program.parent.mkdir(parents=True, exist_ok=True)
        program.write_text('#!/bin/sh\necho "$LD_LIBRARY_PATH"')
        program.chmod(0o755)
    runner.variables["LD_LIBRARY_PATH"] = "/theirs"
    job = runner.action(action, {"url": "unused", "token": "unused"})
    assert job.log.split() == [f"{runner.temp}/cache/lib:/theirs"] * 3


@pytest.fixture
def gitlab_job(origin):
    return document(origin.root, ".gitlab/syncpoint.yml")["syncpoint"]


def test_the_gitlab_job_needs_no_stage_and_cannot_start_a_pipeline_alone(gitlab_job, origin):
    assert (gitlab_job["stage"], gitlab_job["needs"]) == (".post", [])
    # Where it is the only job, the project's file starts the pipelines, and so later jobs join them.
    project = document(origin.root, ".gitlab-ci.yml")
    assert project["include"] == [{"local": ".gitlab/syncpoint.yml"}] and project["syncpoint"] == {
        "stage": "test"
    }
    assert gitlab_job["rules"][0] in project["workflow"]["rules"]


def run_on_gitlab(job, clone, script, **variables):
    clone.git("checkout", "--detach")
    own = {"GITLAB_CI": "true", "CI_DEFAULT_BRANCH": "main", "CI_PROJECT_DIR": str(clone.root)}
    own["CI_COMMIT_SHA"] = clone.git("rev-parse", "HEAD")
    return bash("\n".join(script), clone.root, **job["variables"] | own | variables)


def test_a_gitlab_branch_pipeline_fails_a_slower_change(gitlab_job, origin, embedded, tmp_path):
    clone = actions.checkout(origin, tmp_path / "clone", "refs/heads/topic", depth=0)
    pip = {
        "PIP_TARGET": str(tmp_path / "installed"),
        "PIP_NO_DEPS": "1",
        "PIP_COMPILE": "0",
        "TMPDIR": str(tmp_path),
    }
    done = run_on_gitlab(
        gitlab_job, clone, gitlab_job["script"], CI_COMMIT_BRANCH="topic", **embedded.client_settings, **pip
    )
    assert done.returncode == 1 and newest_job(embedded)["branch"] == "topic", done.stderr
    assert (
        ElementTree.parse(clone.root / gitlab_job["artifacts"]["reports"]["junit"]).find(".//failure")
        is not None
    )


@pytest.mark.parametrize(
    ("variables", "base"),
    [
        ({"CI_COMMIT_BRANCH": "main"}, ""),
        ({"CI_COMMIT_BRANCH": "topic", "BASE_BRANCH": "develop"}, "origin/develop"),
        ({"CI_COMMIT_BRANCH": "develop", "BASE_BRANCH": "develop"}, ""),
        ({"CI_COMMIT_BRANCH": "main", "BASE_BRANCH": "develop"}, ""),
        ({"CI_MERGE_REQUEST_DIFF_BASE_SHA": "abc"}, "abc"),
        ({"CI_MERGE_REQUEST_DIFF_BASE_SHA": "abc", "CI_MERGE_REQUEST_TARGET_BRANCH_SHA": "def"}, "def"),
        ({"CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "release"}, "origin/release"),
    ],
)
def test_each_gitlab_pipeline_has_its_base(gitlab_job, tmp_path, variables, base):
    script = [*gitlab_job["script"][1:3], 'printf %s "$base"']
    assert run_on_gitlab(gitlab_job, Repository(tmp_path, {"a": ""}), script, **variables).stdout == base


def test_the_gitlab_job_names_the_variable_that_it_lacks(gitlab_job, embedded, tmp_path):
    done = run_on_gitlab(
        gitlab_job, Repository(tmp_path, {"a": ""}), gitlab_job["script"], SYNCPOINT_URL=embedded.url
    )
    assert done.returncode and "SYNCPOINT_TOKEN: add this CI/CD variable" in done.stderr
