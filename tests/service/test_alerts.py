import pytest

from tests.support.histories import noisy, points


def states(server, project, **query):
    return [(alert["commit"], alert["status"]) for alert in server.items(project, "alerts", **query)]


def test_a_step_alerts_once_within_three_points_and_closes_on_recovery(server):
    sent = points(noisy((1, 30), (1.1, 20), (1, 6), (1.1, 4)))
    server.add_points("life", sent[:32])
    assert states(server, "life") == []
    server.add_points("life", sent[32:33])
    [first] = server.items("life", "alerts")
    assert first["ratio"] == pytest.approx(1.1, abs=0.02) and first["previous_commit"] == "c29"
    for point in sent[33:50]:
        server.add_points("life", [point])
        assert [(one["id"], one["commit"]) for one in server.items("life", "alerts")] == [
            (first["id"], "c30")
        ]
    server.add_points("life", sent[50:56])
    assert states(server, "life") == [("c30", "recovered")]
    server.add_points("life", sent[56:])
    assert states(server, "life") == [("c56", "open"), ("c30", "recovered")]


def test_a_spike_does_not_alert_however_often_its_commit_is_run(server):
    server.add_points(
        "spike", points(noisy((1, 30))) + [points([value], first=30)[0] for value in noisy((2, 9))]
    )
    assert states(server, "spike") == []


def test_directions_are_respected(server):
    rise, fall = noisy((100, 20), (120, 9)), noisy((100, 20), (80, 9))
    for name, values, fields in (
        ("more", rise, {"unit": "items/s"}),
        ("fewer", fall, {"unit": "items/s"}),
        ("score", fall, {"direction": "lower"}),
        ("unstated", fall, {}),
    ):
        server.add_points("ways", points(values, benchmark=name, metric="m", **fields))
    assert {alert["benchmark"] for alert in server.items("ways", "alerts")} == {"fewer", "unstated"}
    assert {alert["benchmark"] for alert in server.items("ways", "alerts", status="improved")} == {
        "more",
        "score",
    }


def test_a_pull_requests_branch_leaves_the_main_one_alone(server):
    server.add_points("branches", points(noisy((1, 30))) + points(noisy((2, 9)), first=30, branch="topic"))
    assert states(server, "branches") == []
    assert [(row["branch"], row["points"]) for row in server.items("branches", "trends")] == [("main", 30)]


def test_a_late_point_moves_an_alert_and_exclusions_withdraw_it(server):
    sent = points(noisy((1, 20), (1.3, 4)))
    server.add_points("late", sent[:20] + sent[21:])
    [alert] = server.items("late", "alerts")
    assert alert["commit"] == "c21"
    server.add_points("late", sent[20:21])
    assert server.api("GET", f"alerts/{server.items('late', 'alerts')[0]['id']}")["id"] == alert["id"]
    for action, expected in (("exclude", []), ("restore", [("c20", "open")])):
        for item in server.items("late", "history", excluded=True)[20:]:
            server.api("POST", f"points/{item['id']}/{action}")
        assert states(server, "late") == expected
    assert [one["id"] for one in server.items("late", "alerts")] == [alert["id"]]


def test_filling_in_a_long_gap_moves_an_alert_with_its_triage(server):
    sent = points(noisy((1, 20), (1.3, 60)))
    server.add_points("gap", sent[:15] + sent[65:])
    [alert] = server.items("gap", "alerts")
    server.api("PATCH", f"alerts/{alert['id']}", json={"status": "expected"})
    server.add_points("gap", sent)
    assert states(server, "gap") == [("c20", "expected")]


def test_a_version_that_differs_every_night_is_still_a_suspect(server):
    sent = points(noisy((1, 20), (1.3, 5)))
    server.add_points("nightlies", [point | {"environment": {"torch": point["commit"]}} for point in sent])
    explanation = server.items("nightlies", "alerts")[0]["explanation"]
    assert (explanation["cause"], explanation["environment"]) == ("either", ["torch c19 → c20"])


def test_a_commits_alerts_are_triaged_together_and_keep_their_verdict(server):
    for name in ("a", "b"):
        server.add_points("triage", points(noisy((1, 20), (1.3, 5)), benchmark=name))
    first, second = server.items("triage", "alerts")
    assert first["group"] == second["group"]
    server.api("PATCH", f"alerts/{first['id']}", json={"status": "acknowledged", "whole_group": True})
    changed = server.api(
        "PATCH", f"alerts/{second['id']}", json={"status": "expected", "comment": "Wider\nmodel"}
    )
    assert [(remark["author"], remark["status"], remark["text"]) for remark in changed["remarks"]] == [
        ("admin", "acknowledged", None),
        ("admin", "expected", "Wider\nmodel"),
    ]
    for name in ("a", "b"):
        server.add_points("triage", points(noisy((1, 6)), first=25, benchmark=name))
    assert states(server, "triage") == [("c20", "recovered"), ("c20", "expected")]
    assert "imported" in server.api("POST", f"alerts/{first['id']}/confirm", 422)["message"]
    assert (
        "status" in server.api("PATCH", f"alerts/{first['id']}", 422, json={"status": "recovered"})["message"]
    )


def test_a_muted_benchmark_raises_nothing_until_it_is_unmuted(server):
    server.add_points("muting", points(noisy((1, 20))))
    assert server.api("POST", "projects/muting/mutes", json={"benchmark": "step"})["items"] == ["step"]
    server.add_points("muting", points(noisy((1.3, 5)), first=20))
    assert states(server, "muting") == [] and states(server, "muting", status="muted") == [("c20", "muted")]
    server.api("POST", "projects/muting/mutes", json={"benchmark": "step", "muted": False})
    assert states(server, "muting") == [("c20", "open")]


def test_alerts_are_paged_newest_first(server):
    server.add_points("paging", points(noisy((1, 20), (2, 20), (4, 20), (8, 20))))
    first = server.api("GET", "projects/paging/alerts", params={"limit": 2})
    rest = server.items("paging", "alerts", cursor=first["next"])
    assert [alert["commit"] for alert in first["items"] + rest] == ["c60", "c40", "c20"]
