import json

import pytest

from tests.support import webhooks
from tests.support.service import wait_for
from tests.support.slowing_history import BROKEN, SlowingHistory


def bisected(service, team, *arguments):
    done = team.run(service, "bisect", "--json", *(arguments or ["--good", team.commits[0], "--bad", "main"]))
    assert done.stdout, done.stderr
    return done.returncode, json.loads(done.stdout)


def test_two_culprits_are_confirmed_around_a_broken_commit(embedded, tmp_path):
    team = SlowingHistory(tmp_path, "two-steps", [10, 12, BROKEN, 12, 18])
    status, found = bisected(embedded, team)
    culprits = {team.commits.index(one["commit"]): one["ratio"] for one in found["culprits"]}
    assert status == 0 and culprits == pytest.approx({1: 1.2, 4: 1.5}) and not found["notes"]
    first = found["culprits"][0]
    assert first["parent"] == team.commits[0] and "Files changed: src/work/pace.py." in first["evidence"]
    page = embedded.http.get(f"/projects/two-steps/bisections/{found['id']}").text
    assert "Take &lt;b&gt;12&lt;/b&gt; ms" in page and "<b>12" not in page and "missing" in page
    assert page.count("Files changed: src/work/pace.py.") == 2
    assert "+    sleep(18 / 1000)" in page and not embedded.items("two-steps", "history")


def test_ends_that_do_not_differ_exit_with_1_and_say_what_was_not_measured(embedded, tmp_path):
    team = SlowingHistory(tmp_path, "no-step", [10, 20])
    team.write({"src/requirements.txt": "einops"})
    team.add(10.1)
    status, found = bisected(embedded, team)
    assert (status, found["status"], found["culprits"]) == (1, "same", [])
    assert "Not measured: the change to src/requirements.txt" in found["notes"][0]


def test_a_step_behind_a_broken_commit_is_a_range_and_names_nobody(embedded, tmp_path):
    team = SlowingHistory(tmp_path, "hidden", [10, BROKEN, 15])
    status, found = bisected(embedded, team)
    [hidden] = found["ranges"]
    assert (status, found["culprits"]) == (2, [])
    assert [one["commit"] for one in hidden["commits"]] == team.commits[1:]
    assert "One of 2 commits" in embedded.http.get(f"/projects/hidden/bisections/{found['id']}").text


def test_a_broken_end_is_not_taken_for_no_difference(embedded, tmp_path):
    status, found = bisected(embedded, SlowingHistory(tmp_path, "broken-end", [BROKEN, 10]))
    assert (status, found["status"]) == (2, "unsure") and "No module named 'missing'" in found["notes"][0]


def test_it_follows_the_first_parent_and_blames_the_merge(embedded, tmp_path):
    team = SlowingHistory(tmp_path, "merged", [10])
    team.git("checkout", "-b", "side")
    team.add(BROKEN), team.add(15)
    team.git("checkout", "main")
    team.git("merge", "--no-ff", "side")
    [culprit] = bisected(embedded, team)[1]["culprits"]
    assert culprit["commit"] == team.git("rev-parse", "main") and "It is a merge" in culprit["evidence"][-1]


def test_an_alert_over_unmeasured_commits_is_answered_once_on_it_and_in_a_notification(embedded, tmp_path):
    team = SlowingHistory(tmp_path, "bisected-nightly", [10] * 11 + [15] * 6)
    embedded.run({"stmt": "pass", "budget": 0.01}, project="bisected-nightly", track=False)
    with webhooks.receiver() as listener:
        embedded.api("POST", "projects/bisected-nightly/webhooks", 201, json={"url": f"{listener.url}/hook"})
        team.run(embedded, "backfill", "..main", "--every=2")
        [alert] = embedded.items("bisected-nightly", "alerts")
        command = f"syncpoint bisect --alert {alert['id']}"
        assert (
            alert["commit"] == team.commits[12]
            and command in embedded.http.get(f"/alerts/{alert['id']}").text
        )
        waited = team.run(embedded, "bisect", "--open-alerts", "--device=V100", "--queue-timeout=0.1")
        assert waited.returncode == 2 and "V100" in waited.stderr
        status, found = bisected(embedded, team, "--open-alerts")
        assert (status, [one["commit"] for one in found["culprits"]]) == (0, [team.commits[11]])
        wait_for(lambda: len(listener.at("/hook")) == 2, "both notifications")
    sent = {one["type"]: one["data"] for one in (json.loads(body) for _, body in listener.at("/hook"))}
    assert sent["alerts.opened"]["bisect_command"] == command
    assert sent["alerts.bisected"]["bisection"]["culprits"] == found["culprits"]
    page = embedded.http.get(f"/alerts/{alert['id']}").text
    assert f"The culprit is {team.commits[11][:7]}" in page and command not in page
    done = team.run(embedded, "bisect", "--open-alerts", "--json")
    assert not done.stdout and "has no open alert to bisect on the branch main" in done.stderr
    path, again = (
        f"projects/bisected-nightly/bisections/{found['id']}",
        {"good": found["good"], "bad": found["bad"]},
    )
    assert "has ended" in embedded.api("PUT", path, 422, json=again)["message"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--good=main", "--bad=main~1"], "--good is the older commit"),
        (["--good=v9"], "git does not know the commit v9"),
        (["--good=main~1", "--threshold=2"], "should be a percentage"),
        ([], "Give --good and --bad"),
        (["--alert=99999"], "There is no alert"),
    ],
)
def test_a_wrong_question_exits_with_2(embedded, tmp_path, arguments, said):
    done = SlowingHistory(tmp_path, "never", [1, 2]).run(embedded, "bisect", *arguments)
    assert done.returncode == 2 and said in done.stderr
