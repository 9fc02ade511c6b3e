"""Imports that are undone, restored or being stored while their histories are joined, merged or deleted."""

from datetime import timedelta

import pytest
from sqlalchemy import select, update

from syncpoint.contract.corrections import Merge, Rename
from syncpoint.contract.imports import DirectionChange
from syncpoint.contract.mapping import RefusedFileError
from syncpoint.contract.parsing import InvalidInputError
from syncpoint.store import projects
from syncpoint.store.tables import ImportRow, RunRow, now
from syncpoint.store.write_steps import Steps
from syncpoint.trends import (
    benchmarks,
    deletions,
    directions,
    history,
    import_effects,
    import_upkeep,
    import_writing,
    project_changes,
    triage,
)
from tests.support.histories import noisy
from tests.support.imports import Killed, Project, die, table, write_in_steps


@pytest.fixture
def project(database):
    return Project(database)


@pytest.fixture
def in_steps(monkeypatch):
    write_in_steps(monkeypatch)


def join(project, old="old", new="step"):
    benchmarks.rename(project.database, "p", Rename.model_validate({"from": old, "to": new}), "grace")


def first_do(monkeypatch, owner, name, action):
    """Runs the action before the next call of the function, as another request may."""
    original = getattr(owner, name)

    def interrupted(*arguments):
        monkeypatch.setattr(owner, name, original)
        action()
        return original(*arguments)

    monkeypatch.setattr(owner, name, interrupted)


def test_a_figure_that_two_merged_projects_imported_counts_once_and_outlasts_either_import(project):
    misspelt = Project(project.database, "q")
    first, second = misspelt.add(table([10, 20])), project.add(table([10, 20]))
    project_changes.merge(project.database, "q", Merge(into="p"), "grace")
    assert [(point.value, point.runs) for point in project.points()] == [(0.01, 1), (0.02, 1)]
    for stored in (first, second):
        project.undo(stored)
        assert project.values() == [0.01, 0.02]
        project.restore(stored.id)


def test_the_old_name_gives_way_only_while_the_new_name_has_the_commit(project):
    project.add(table([1, 1], name="old"), "s")
    new = project.add(table([4, 4], first=1))
    join(project)
    project.add(table([1, 1], name="old"), replace=True)
    shared = project.points()[1].id
    for excluded in (True, False):
        triage.set_excluded(project.database, shared, excluded, None, "grace")
    assert project.values() == [0.001, 0.004, 0.004]
    project.undo(new)
    assert project.values() == [0.001, 0.001]
    project.restore(new.id)
    [old_run] = [run for run in history.point(project.database, shared).each_run if run.excluded]
    assert triage.set_excluded(project.database, shared, False, old_run.run, "grace").value == 0.0025


def test_an_undone_unit_does_not_stop_a_join_and_is_not_restored_as_another(project):
    wrong = project.add(table([2, 3], heading="copy", name="old"))
    project.undo(wrong)
    right = project.add(table([5], first=2, heading="copy"), "GB/s")
    join(project)
    with pytest.raises(InvalidInputError, match="copy in seconds"):
        project.restore(wrong.id)
    project.undo(right)
    deletion = deletions.delete_benchmark(project.database, "p", "step", "grace")
    project.restore(wrong.id)
    deletions.undo(project.database, deletion.id, None, "grace")
    assert [(one.value, one.unit) for one in project.standings()] == [(0.003, "seconds")]


def test_a_chosen_direction_follows_a_join(project):
    project.add(table([1], heading="score", name="old"), "%", direction=["lower"])
    directions.change(project.database, "p", DirectionChange(metric="score", direction="higher"), "grace")
    project.add(table([2], first=1, heading="score"), "%", direction=["higher"])
    join(project)
    assert project.add(table([3], first=2, heading="score", name="old"), "%", direction=["lower"]).added == 1
    assert project.standings()[0].direction == "higher"


def test_a_rename_keeps_a_series_listed_by_its_metric_that_has_points(project):
    project.add(table([2, 3], heading="value", name="old"))
    project.add(table([2, 3], heading="value", name="old"), "img/s", replace=True)
    project.undo(project.add(table([1], name="junk")))
    join(project)
    assert [(one.benchmark, one.metric) for one in project.standings()] == [("step", "throughput")]
    assert [one.name for one in benchmarks.listed(project.database, "p")] == ["step"]


def test_the_alert_at_a_join_follows_the_import_that_shows_it(project):
    project.add(table(noisy((10, 20)), name="old"))
    slower = project.add(table(noisy((14, 8)), first=20))
    join(project)
    assert project.alerts() == ["open"]
    project.undo(slower)
    assert project.alerts() == ["withdrawn"]
    project.restore(slower.id)
    assert project.alerts() == ["open"]


def test_further_runs_do_not_stop_a_restore_but_a_correction_does(project):
    first = project.add(table([10, 20]))
    project.undo(first)
    project.add(table([12]))
    project.restore(first.id)
    assert project.values() == [0.011, 0.02]
    project.undo(first)
    project.add(table([20, 30], first=1), "us")
    with pytest.raises(InvalidInputError, match="blend"):
        project.restore(first.id)


def test_a_history_is_not_moved_from_under_an_import(project, in_steps, monkeypatch):
    (
        project.add(table([1], name="old")),
        project.add(table([1])),
        Project(project.database, "q").add(table([1])),
    )

    def try_to_move():
        for move in (
            lambda: join(project),
            lambda: deletions.delete_benchmark(project.database, "p", "old", "grace"),
            lambda: deletions.delete_project(project.database, "p", "grace"),
            lambda: project_changes.merge(project.database, "p", Merge(into="q"), "grace"),
        ):
            with pytest.raises(InvalidInputError, match="try again"):
                move()

    first_do(monkeypatch, import_writing.Writer, "_write", try_to_move)
    project.add(table([2, 3, 4], first=1, name="old"))
    # This join comes after the file has been read, and before any of it is stored.
    first_do(monkeypatch, import_writing, "begin", lambda: join(project))
    project.add(table([5, 6, 7], first=4, name="old"))
    assert [(one.benchmark, one.points) for one in project.standings()] == [("step", 7)]


def test_a_replacement_leaves_the_imports_of_a_project_that_was_deleted_meanwhile(project, monkeypatch):
    project.add(table([1]), "s")
    first_do(
        monkeypatch, import_writing, "begin", lambda: deletions.delete_project(project.database, "p", "grace")
    )
    assert project.add(table([1]), replace=True).replaces == [] and project.values() == [0.001]


def test_two_imports_at_once_never_share_a_history_in_two_units(project, in_steps, monkeypatch):
    other = table([7], first=5, heading="copy")
    first_do(monkeypatch, import_writing.Writer, "_show", lambda: project.add(other, "img/s"))
    with pytest.raises(RefusedFileError, match="cannot also have"):
        project.add(table([1, 2, 3], heading="copy"))
    assert [(point.value, point.unit) for point in project.points()] == [(7, "img/s")]


def test_two_imports_at_once_count_their_common_rows_once(project, in_steps, monkeypatch):
    first_do(monkeypatch, import_writing.Writer, "_show", lambda: project.add(table([1, 2, 3, 4])))
    project.add(table([1, 2, 3]))
    assert [point.runs for point in project.points()] == [1] * 4


def test_a_join_during_a_purge_brings_no_undone_figure_back(project, monkeypatch):
    project.add(table([1]))
    project.undo(project.add(table([500, 600], name="old")))
    project.write(update(ImportRow).values(changed_at=now() - timedelta(days=8)))
    groups = import_effects.trends_in_steps

    def join_once_they_are_read(*arguments):
        found = list(groups(*arguments))
        monkeypatch.setattr(import_effects, "trends_in_steps", groups)
        join(project)
        return found

    monkeypatch.setattr(import_effects, "trends_in_steps", join_once_they_are_read)
    import_upkeep.run(project.database), import_upkeep.run(project.database)
    assert project.read(select(RunRow.value)) == project.values() == [0.001]


def test_an_undo_during_another_imports_last_steps_is_not_written_over(project, in_steps, monkeypatch):
    first = project.add(table([10, 10, 10]))

    def undo():
        # Its own last step is still to come.
        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(import_effects, "_follow", die)
            project.undo(first)

    # The first write of the last steps comes just after their runs were read.
    first_do(monkeypatch, import_effects, "settle", lambda: first_do(monkeypatch, Steps, "writing", undo))
    project.add(table([20, 20, 20]))
    assert project.values() == [0.02] * 3


@pytest.mark.parametrize("step", ["__init__", "_show"])
def test_a_killed_first_import_leaves_no_project(project, in_steps, monkeypatch, step):
    monkeypatch.setattr(import_writing.Writer, step, die)
    with pytest.raises(Killed):
        project.add(table([1, 2, 3]))
    monkeypatch.setattr(import_upkeep, "LONGEST_SILENCE", timedelta(0))
    import_upkeep.run(project.database)
    assert not projects.exists(project.database, "p")
