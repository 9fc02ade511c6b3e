"""Imports are listed, undone, restored and replaced, and a metric's direction is changed."""

from datetime import timedelta

import pytest
from sqlalchemy import func, select, update

from syncpoint.contract.imports import DirectionChange
from syncpoint.contract.parsing import InvalidInputError
from syncpoint.store.tables import ImportRow, PointRow, RunRow, SeriesRow, now
from syncpoint.trends import (
    directions,
    import_effects,
    import_upkeep,
    import_writing,
    imports,
    triage,
)
from tests.support.histories import noisy
from tests.support.imports import Killed, Project, die, table, write_in_steps
from tests.support.service import run_cli


@pytest.fixture
def project(database):
    return Project(database)


@pytest.fixture
def in_steps(monkeypatch):
    write_in_steps(monkeypatch)


def test_undoing_takes_its_figures_series_and_alerts_and_restoring_brings_them_back(project):
    stored = project.add(table(noisy((10, 20), (15, 8))))
    before = project.points()
    assert project.alerts() == ["open"]
    undone = project.undo(stored)
    assert (undone.status, undone.added, undone.emptied_series, undone.alerts) == ("undone", 28, 1, 1)
    assert (project.points(), project.standings(), project.alerts()) == ([], [], ["withdrawn"])
    assert project.restore(stored.id).status == "stored"
    assert (project.points(), project.alerts(), len(project.standings())) == (before, ["open"], 1)


def test_undoing_leaves_other_runs_and_an_expired_import_is_purged(project):
    first, second = project.add(table([10, 20])), project.add(table([30, 50], first=1))
    assert project.values() == [0.01, 0.025, 0.05]
    project.undo(first)
    assert project.values() == [0.03, 0.05]
    again = project.add(table([10, 20]))
    assert again.added == 2 and project.add(table([10, 20])).added == 0
    with pytest.raises(InvalidInputError, match=f"import {again.id} .* undo that one first"):
        project.restore(first.id)
    project.undo(again), project.undo(second)
    project.write(update(ImportRow).values(changed_at=now() - timedelta(days=8)))
    with pytest.raises(InvalidInputError, match="more than 7 days ago"):
        project.restore(second.id)
    import_upkeep.run(project.database)
    assert [project.read(select(func.count()).select_from(row)) for row in (RunRow, PointRow, SeriesRow)] == [
        [0]
    ] * 3


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_grown_file_with_a_corrected_unit_replaces_the_earlier_import(project, in_steps, is_recorded):
    wrong = project.add(table([15, 16, 17]), "s")
    if not is_recorded:
        project.forget_imports()
    grown = table([15, 16, 17, 18])
    assert project.offered(grown) == [(wrong.id if is_recorded else None, ["unit"], 3)]
    right = project.add(grown, replace=True)
    assert project.values() == [0.015, 0.016, 0.017, 0.018] and project.add(grown).added == 0
    [replaced] = [one for one in imports.newest(project.database, "p", None, 9).items if one.replaced_by]
    with pytest.raises(InvalidInputError, match="blend"):
        project.restore(replaced.id)
    project.undo(right), project.restore(replaced.id)
    assert project.values() == [15, 16, 17]


@pytest.mark.parametrize(("commits", "is_recorded"), [(True, True), (False, True), (False, False)])
def test_a_corrected_date_order_replaces_the_earlier_import(project, commits, is_recorded):
    dates = ["01/02/2026", "02/02/2026", "03/02/2026", "02/03/2026", "13/03/2026"]
    rows = [f"step,{f'c{n}' if commits else ''},{date},{n + 1}" for n, date in enumerate(dates)]
    project.add("\n".join(["name,commit,date,time", *rows[:4]]), "s", date_order="month-first")
    if not is_recorded:
        project.forget_imports()
    # Its new row leaves no doubt about the order.
    grown = "\n".join(["name,commit,date,time", *rows])
    assert project.offered(grown, "s")[0][1] == ["date order"]
    project.add(grown, "s", replace=True)
    assert [(point.value, point.runs) for point in project.points()] == [(n, 1) for n in range(1, 6)]


def test_further_runs_and_constant_figures_are_not_taken_for_corrections(project):
    project.add(table([125, 300], heading="memory"), "MB", direction=["lower"])
    assert project.add(table([128, 301], heading="memory"), "MB", direction=["lower"]).added == 2
    constant = "name,date,time\nsame,02/01/2026,5"
    project.add(constant, date_order="day-first")
    project.forget_imports()
    assert project.add(f"{constant}\nsame,01/02/2026,5", date_order="day-first").added == 1
    project.add(table([1]), "s")
    assert project.add(table([1]), "ms", replace=False).added == 1


def test_a_unit_of_another_kind_replaces_the_unit_and_restoring_puts_it_back(project):
    wrong = project.add(table([2, 3], heading="copy"))
    assert project.offered(table([2, 3], heading="copy"), "GB/s") == [(wrong.id, ["unit"], 2)]
    right = project.add(table([2, 3], heading="copy"), "GB/s", replace=True)
    assert [(one.value, one.unit, one.direction) for one in project.standings()] == [
        (3e9, "bytes/s", "higher")
    ]
    project.undo(right), project.restore(wrong.id)
    assert [(one.value, one.unit, one.direction) for one in project.standings()] == [
        (0.003, "seconds", "lower")
    ]


def test_a_series_stays_listed_when_the_corrected_unit_renames_its_metric(project):
    file = table([2, 3], heading="value")
    project.add(file)
    assert project.offered(file, "img/s")
    project.add(file, "img/s", replace=True)
    assert [one.metric for one in project.standings()] == ["throughput"]


def test_an_import_that_stops_half_way_counts_wholly_or_not_at_all(project, in_steps, monkeypatch):
    project.add(table([10]))
    monkeypatch.setattr(import_upkeep, "LONGEST_SILENCE", timedelta(0))
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(import_writing.Writer, "_show", die)
        project.add(table([20, 30, 40, 50]))
    assert len(project.read(select(RunRow.key))) == 5 and project.values() == [0.01]
    import_upkeep.run(project.database)
    assert len(project.read(select(RunRow.key))) == 1 and project.values() == [0.01]

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(import_effects, "settle", die)
        project.add(table([20, 30, 40, 50]))
    import_upkeep.run(project.database)
    assert project.values() == [0.015, 0.03, 0.04, 0.05]


def test_a_changed_direction_turns_its_alerts_and_outlasts_later_imports(project):
    project.add(table(noisy((10, 20), (15, 8)), heading="score"), "%", direction=["lower"])
    assert project.alerts() == ["open"]
    change = DirectionChange(metric="score", direction="higher")
    assert directions.change(project.database, "p", change, "grace").series == 1
    assert project.alerts() == ["improved"]
    later = project.add(table([15], first=28, heading="score"), "%", direction=["lower"])
    assert later.added == 1 and "Kept the direction" in later.notes[-1]
    assert project.standings()[0].direction == "higher"


def test_a_replacement_keeps_the_exclusion_of_a_figure_that_it_does_not_change(project):
    file = "name,commit,date,fwd,bwd (ms)\nstep,c0,2026-03-20,1.5,2"
    project.add(file, "s")
    triage.set_excluded(project.database, project.points()[0].id, True, None, "grace")
    project.add(file, "ms", replace=True)
    assert [(point.metric, point.value) for point in project.points()] == [("fwd", 0.0015)]


def test_the_command_offers_to_replace_and_the_api_lists_and_undoes(sqlite_server, tmp_path):
    (file := tmp_path / "runs.csv").write_text(table([15]))
    server, path = sqlite_server, "projects/corrected/imports"

    def run(*flags):
        return run_cli("import", file, "--project=corrected", *flags, stdin="", **server.client_settings)

    wrong = server.api("POST", path, content=file.read_text(), params={"unit": "s"})["id"]
    refused = run("--unit=ms")
    assert refused.returncode == 2 and "--replace or --keep-both" in refused.stderr
    assert f"Replaced import {wrong}" in run("--unit=ms", "--replace").stdout
    right, replaced = server.items("corrected", "imports")
    assert (right["name"], right["units"], replaced["status"]) == ("runs.csv", {"time": "ms"}, "replaced")
    assert server.api("DELETE", f"{path}/{right['id']}?dry_run=true")["status"] == "stored"
    assert server.api("DELETE", f"{path}/{right['id']}")["undo_until"]
    assert server.items("corrected", "history") == []
    assert [one["kind"] for one in server.items("corrected", "actions")] == [
        "undid_import",
        "replaced_import",
    ]
    server.add_points("elsewhere", [{"benchmark": "b", "commit": "c", "metrics": {"wall": 1}}])
    server.api("POST", f"projects/elsewhere/imports/{right['id']}/restore", 404)
