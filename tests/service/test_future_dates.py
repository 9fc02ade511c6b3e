import json
import re
from datetime import timedelta
from pathlib import Path

import pytest
from alembic import command
from sqlalchemy import MetaData, select

from syncpoint.contract.alerts import AlertUpdate
from syncpoint.contract.points import NewPoint
from syncpoint.contract.result import Result
from syncpoint.store import clock, future_dates
from syncpoint.store.database import Database
from syncpoint.store.schema import alembic_config, migrate
from syncpoint.store.tables import Base
from syncpoint.trends import alerts, analysis, chart, dashboard, history, ingestion, triage
from syncpoint.web.figures import trend
from tests.support.histories import TODAY, Worker, noisy, points, time_of
from tests.support.service import run_cli

STEP = points(noisy((1, 20), (1.5, 10)))


def misdated(sent):
    return [point | {"time": f"2062-01-{day:02}T00:00:00Z"} for day, point in enumerate(sent, 1)]


def states(server, project, **query):
    return [(alert["commit"], alert["status"]) for alert in server.items(project, "alerts", **query)]


def latest(server, project):
    [standing] = server.items(project, "trends")
    return standing["commit"], standing["points"], standing["future_points"]


def test_future_points_are_pointed_out_and_neither_close_an_alert_nor_freeze_the_latest_value(server):
    # The history ends an hour ago. An older one would count as stopped at some times of day.
    *step, newest = [
        point | {"time": time_of(number, ends=31).isoformat()}
        for number, point in enumerate(STEP + points([1.51], first=30))
    ]
    [note] = server.add_points("ahead", step + misdated(points([1, 1, 1], first=90)))["notes"]
    assert "3 points" in note and "2062" in note and "c90" in note
    assert states(server, "ahead") == [("c20", "open")] and states(server, "ahead", status="improved") == []
    assert server.add_points("ahead", [newest])["notes"] == []
    [standing] = server.items("ahead", "trends")
    assert (standing["value"], standing["points"], standing["future_points"]) == (1.51, 31, 3)
    assert standing["clear"] and standing["ratio"] == pytest.approx(1.5, abs=0.05)
    assert standing["health"] == "reporting"

    listed = server.items("ahead", "history")
    assert [item["flags"] for item in listed] == [[]] * 31 + [["future_date"]] * 3
    assert server.items("ahead", "history", export="json") == listed
    server.api("PATCH", "projects/ahead", json={"badges": True})
    for path, said in (
        (f"/badges/{standing['series']}.svg", "1.51 s (regressed)"),
        ("/projects/ahead", "3 future dates"),
        (f"/series/{standing['series']}", "3 points are dated more than a day in the future"),
        (f"/points/{listed[-1]['id']}", "This point is dated more than a day in the future"),
    ):
        assert said in server.http.get(path).text
    assert "in the future" not in server.http.get(f"/points/{listed[0]['id']}").text

    for item in listed[-3:]:
        server.api("POST", f"points/{item['id']}/exclude")
    assert latest(server, "ahead") == ("c30", 31, 0)
    assert "in the future" not in server.http.get(f"/series/{standing['series']}").text


def test_a_time_less_than_a_day_ahead_counts(server):
    soon = (TODAY + timedelta(hours=23)).isoformat()
    assert server.add_points("zones", points([1], time=soon))["notes"] == []
    assert latest(server, "zones") == ("c0", 1, 0)


def test_a_series_with_only_future_points_is_listed_and_can_be_found(server):
    server.add_points("only", misdated(points(noisy((1, 20), (2, 9)))) + points([1], benchmark="fine"))
    [standing] = server.items("only", "trends", future=True)
    assert (standing["benchmark"], standing["value"], standing["future_points"]) == ("step", None, 29)
    assert states(server, "only") == []
    assert "1 with future dates" in server.http.get("/projects/only").text
    page = server.http.get(f"/series/{standing['series']}").text
    assert "29 points are dated" in page and "Show all of the history" not in page


def test_a_future_point_does_not_hide_that_a_series_has_stopped(server):
    daily = [point | {"time": time_of(day, 24, 40).isoformat()} for day, point in enumerate(points([1] * 9))]
    server.add_points("silent", daily + misdated(points([1], first=9)))
    assert [standing["health"] for standing in server.items("silent", "trends")] == ["stopped"]


def test_sending_a_commit_again_corrects_its_date_without_doubling_its_run(server):
    right = [point | {"metrics": point["metrics"] | {"memory": 5}} for point in STEP]
    wrong = right[:20] + misdated(right[20:])
    server.add_points("typo", wrong)
    assert states(server, "typo") == []
    answer = server.add_points("typo", right)
    assert (answer["added"], answer["already_there"], answer["notes"]) == (20, 40, [])
    assert [server.add_points("typo", batch)["added"] for batch in (right, wrong)] == [0, 0]
    assert states(server, "typo") == [("c20", "open")] and latest(server, "typo") == ("c29", 30, 0)
    listed = server.items("typo", "history", metric="wall")
    assert [(item["time"][:19], item["runs"]) for item in listed] == [(one["time"][:19], 1) for one in right]


@pytest.mark.parametrize(("value", "is_excluded", "runs"), [(3, False, 2), (1, True, 1)])
def test_a_new_run_corrects_its_commits_date_too(server, value, is_excluded, runs):
    project = f"rerun-{value}"
    server.add_points(project, misdated(points([1])))
    if is_excluded:
        server.api("POST", f"points/{server.items(project, 'history')[0]['id']}/exclude")
    server.add_points(project, points([value]))
    assert latest(server, project) == ("c0", 1, 0) and server.items(project, "history")[0]["runs"] == runs


def test_a_jobs_future_result_counts_once_its_commit_is_run_with_the_right_time(server, monkeypatch):
    job = json.loads((Path(__file__).parents[1] / "fixtures/gpu_job.json").read_text())
    result, benchmark = Result.model_validate(job["results"][0]), {"name": "b", "stmt": "pass"}
    worker = Worker(server)
    worker.store("early", 0, result, benchmark)
    with monkeypatch.context() as patch:
        patch.setattr("tests.support.histories.time_of", lambda _: TODAY + timedelta(days=400))
        worker.store("early", 1, result, benchmark)
    assert latest(server, "early") == ("c0", 1, 1)
    worker.store("early", 1, result, benchmark)
    assert latest(server, "early") == ("c1", 2, 0)


def test_the_import_command_points_out_a_future_date(sqlite_server, tmp_path):
    (file := tmp_path / "times.csv").write_text("benchmark,commit,date,time (s)\nb,abc,2062-01-05,1\n")
    done = run_cli("import", file, "--project", "future-file", **sqlite_server.client_settings)
    assert done.returncode == 0 and "in the future (05 Jan 2062, commit abc)" in done.stdout


def add(database, sent):
    ingestion.add_points(database, "p", [NewPoint(**point) for point in sent], "someone")
    analyse(database)


def analyse(database):
    while analysis.analyse_due(database):
        pass


def standing_of(database):
    [standing] = dashboard.standings(database, "p", dashboard.View(), 0, 9)
    return standing


def alerts_of(database):
    return alerts.page(database, "p", history.Filters(), [], None, 9).items[::-1]


@pytest.mark.parametrize("days", [3, 500])
def test_a_point_counts_when_its_time_comes_with_no_further_write(database, monkeypatch, days):
    ancient = points([1], time="2001-01-01T00:00:00Z")
    add(database, ancient + points([2], first=1, time=(TODAY + timedelta(days=days)).isoformat()))
    for ahead, expected in ((days - 1.1, (1, 1)), (days - 0.99, (2, 0))):
        monkeypatch.setattr(clock, "_offset_seconds", timedelta(days=ahead).total_seconds())
        monkeypatch.setattr(clock, "synchronize", lambda _: None)
        analyse(database)
        assert (standing_of(database).value, standing_of(database).future_points) == expected


def test_the_chart_ends_at_the_latest_point_that_counts(database):
    add(database, STEP + misdated(points([9, 9, 9], first=90)))
    line = chart.line(database, standing_of(database).series, "wall", None, None)
    assert len(line.points) == 33
    by_date, by_commit = (trend.figure([line], [""], axis) for axis in ("date", "commit"))
    # As a year. The other points' timestamps move with the clock, and can hold the same four digits.
    assert not re.search(r"(?<!\d)2062(?!\d)", json.dumps([by_date, by_commit]))
    assert by_commit["layout"]["xaxis"]["range"] == [-0.5, 29.5]
    assert by_commit["layout"]["yaxis"]["range"][1] < 2


@pytest.fixture
def upgraded(database_url, tmp_path, monkeypatch):
    """Gives a database of the first release, which counted every point, after its upgrade."""

    def upgrade(sent, change=lambda database: None):
        migrate(source := Database(f"sqlite:///{tmp_path}/source.db"))
        with monkeypatch.context() as patch:
            patch.setattr(future_dates, "TOLERANCE", timedelta(days=100_000))
            add(source, sent)
            change(source)
        database = Database(database_url)
        with source.engine.connect() as reader, database.engine.begin() as writer:
            command.upgrade(alembic_config(writer), "0006")
            (old := MetaData()).reflect(writer)
            for table in (one for one in Base.metadata.sorted_tables if one.name in old.tables):
                columns = [column for column in table.columns if column.name in old.tables[table.name].c]
                if rows := [row._asdict() for row in reader.execute(select(*columns))]:
                    writer.execute(old.tables[table.name].insert(), rows)
            if writer.dialect.name == "postgresql":
                for name in ("points", "alerts", "remarks"):
                    writer.exec_driver_sql(f"SELECT setval(pg_get_serial_sequence('{name}', 'id'), 1000)")
        migrate(database)
        return database

    return upgrade


def test_an_upgrade_reopens_the_alert_that_future_points_closed(upgraded):
    database = upgraded(STEP + misdated(points([1, 1, 1], first=90)))
    [before] = alerts_of(database)
    assert (before.status, standing_of(database).commit) == ("recovered", "c92")
    analyse(database)
    assert [(one.id, one.commit, one.status) for one in alerts_of(database)] == [(before.id, "c20", "open")]
    assert alerts.page(database, "p", history.Filters(), ["improved"], None, 9).items == []
    assert (standing_of(database).commit, standing_of(database).future_points) == ("c29", 3)
    assert len(history.page(database, "p", history.Filters(), None, 99).items) == 33


def test_an_old_alert_at_a_future_point_is_withdrawn_until_the_date_is_corrected(upgraded):
    database = upgraded(STEP[:20] + misdated(STEP[20:]))
    [before] = alerts_of(database)
    analyse(database)
    assert (before.status, alerts.find(database, before.id).status) == ("open", "withdrawn")
    add(database, STEP)
    assert [(one.id, one.time, one.status) for one in alerts_of(database)] == [
        (before.id, time_of(20), "open")
    ]


def test_a_dismissed_alert_at_a_future_point_does_not_swallow_a_real_step(upgraded):
    def dismiss(database):
        triage.update(database, alerts_of(database)[0].id, AlertUpdate(status="false"), "someone")

    database = upgraded(STEP[:20] + misdated(points([1.5] * 3, first=90)), dismiss)
    add(database, STEP[20:])
    assert [(one.commit, one.status) for one in alerts_of(database)] == [("c20", "open"), ("c90", "false")]
    line = chart.line(database, standing_of(database).series, "wall", None, None)
    assert [step.commit for step in line.steps] == ["c20"]
