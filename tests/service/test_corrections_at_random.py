"""Corrects histories in random orders, and compares them with a model after each step."""

import contextlib
import os
import random
from collections import Counter
from datetime import timedelta

import pytest
from sqlalchemy import update

from syncpoint.contract.corrections import Merge, Rename
from syncpoint.contract.mapping import RefusedFileError
from syncpoint.contract.parsing import InvalidInputError
from syncpoint.contract.points import ImportChoices
from syncpoint.contract.project import ProjectUpdate
from syncpoint.store import projects, write_steps
from syncpoint.store.database import NotFoundError
from syncpoint.store.tables import DeletionRow, ImportRow, now
from syncpoint.trends import (
    analysis,
    benchmarks,
    dashboard,
    deletions,
    history,
    import_effects,
    import_upkeep,
    import_writing,
    imports,
    ingestion,
    project_changes,
)
from tests.support import history_model as model
from tests.support.imports import Killed, die, write_in_steps

# Raise it for a longer search.
SEEDS = int(os.getenv("CORRECTION_SEEDS", "1"))
STEPS = 70
PROJECTS, BENCHMARKS = ("p", "p", "q", "r"), "abc"
# The stored unit and its factor, by what a user may give.
UNITS = {"s": ("seconds", 1), "ms": ("seconds", 1e-3), "img/s": ("img/s", 1)}


class User:
    """Each step acts on the service, and then on the model unless the service refused it."""

    def __init__(self, database, seed):
        self.database, self.draw = database, random.Random(seed)
        self.projects, self.deleted = {}, {}

    def step(self):
        weights = {self.import_file: 8, self.undo: 3, self.restore: 3, self.rename: 3, self.merge: 1}
        weights |= {self.delete_benchmark: 1, self.undelete_benchmark: 2, self.rename_project: 0.5}
        weights |= {self.delete_project: 0.3, self.undelete_project: 1, self.purge: 0.5, self.get_killed: 1}
        [action] = self.draw.choices(list(weights), weights.values()) if self.projects else [self.import_file]
        name = self.pick(self.projects or PROJECTS)
        with contextlib.suppress(InvalidInputError, RefusedFileError, NotFoundError, IndexError):
            action(name, self.projects.get(name))
        return action.__name__

    def pick(self, choices):
        return self.draw.choice(list(choices))

    def send(self, name):
        """There are few values, so that files often repeat or correct each other."""
        heading, unit = self.pick(("copy", "value")), self.pick(("s", "s", "ms", "img/s"))
        benchmark, first = self.pick(BENCHMARKS), self.draw.randrange(3)
        rows = {f"c{number}": self.pick((2, 3, 7)) for number in range(first, first + 3)}
        lines = [f"{benchmark},{commit},2026-03-1{commit[1]},{value}" for commit, value in rows.items()]
        file = "\n".join([f"name,commit,date,{heading}", *lines]).encode()
        choices = ImportChoices(unit=[unit], replace=self.draw.random() < 0.7)
        answer = ingestion.add_file(self.database, name, file, choices, "ada")
        stored_unit, factor = UNITS[unit]
        metric = heading if heading == "copy" else "wall" if stored_unit == "seconds" else "throughput"
        runs = [model.Run(answer.id, metric, one, value * factor, stored_unit) for one, value in rows.items()]
        return answer, benchmark, runs

    def import_file(self, *_):
        answer, benchmark, runs = self.send(name := self.pick(PROJECTS))
        project = self.projects.setdefault(model.named(self.projects, name) or name, model.Project())
        project.imports |= {offer.earlier.id: False for offer in answer.replaces} | {answer.id: True}
        project.add(benchmark, runs)

    def get_killed(self, *_):
        with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Killed):
            patch.setattr(import_writing.Writer, self.pick(("_create_trends", "_write", "_show")), die)
            self.send(self.pick(PROJECTS))
        self.restart()

    def restart(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(import_upkeep, "LONGEST_SILENCE", timedelta(0))
            import_upkeep.run(self.database)

    def undo(self, name, project):
        import_id = self.pick(one for one, counts in project.imports.items() if counts)
        with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Killed):
            if self.draw.random() < 0.3 and write_steps.FIGURES_A_STEP < 0:
                patch.setattr(import_effects, "settle", die)
            imports.undo(self.database, name, import_id, "ada")
        project.imports[import_id] = False
        self.restart()

    def restore(self, name, project):
        import_id = self.pick(one for one, counts in project.imports.items() if not counts)
        imports.restore(self.database, name, import_id, "ada")
        project.imports[import_id] = True

    def rename(self, name, project):
        old, new = self.pick(project.benchmarks), self.pick(BENCHMARKS)
        benchmarks.rename(self.database, name, Rename.model_validate({"from": old, "to": new}), "ada")
        project.rename(old, new)

    def delete_benchmark(self, name, project):
        deletion = deletions.delete_benchmark(self.database, name, self.pick(project.benchmarks), "ada")
        project.deleted[deletion.id] = project.benchmarks.pop(deletion.benchmark)

    def undelete_benchmark(self, _, project):
        deletion_id = self.pick(project.deleted)
        restored = deletions.undo(self.database, deletion_id, self.pick((None, *BENCHMARKS)), "ada")
        project.put(restored.benchmark, project.deleted.pop(deletion_id))

    def merge(self, name, project):
        merged = project_changes.merge(self.database, name, Merge(into=self.pick(self.projects)), "ada")
        target = self.projects[merged.project]
        moves = [(model.named(target.benchmarks, own) or own, one) for own, one in project.benchmarks.items()]
        for current, benchmark in moves:
            target.put(current, benchmark)
        target.imports |= project.imports
        target.deleted |= project.deleted
        target.former_names |= {name, *self.projects.pop(name).former_names}

    def rename_project(self, name, project):
        if (new := self.pick(PROJECTS)) != name:
            project_changes.change(self.database, name, ProjectUpdate(name=new), "ada")
            self.projects[new] = self.projects.pop(name)
            project.former_names = project.former_names - {new} | {name}

    def delete_project(self, name, _):
        self.deleted[deletions.delete_project(self.database, name, "ada").id] = self.projects.pop(name)

    def undelete_project(self, *_):
        deletion_id = self.pick(self.deleted)
        restored = deletions.undo(self.database, deletion_id, self.pick((None, *PROJECTS)), "ada")
        self.projects[restored.project] = self.deleted.pop(deletion_id)

    def purge(self, *_):
        with self.database.transaction() as session:
            session.execute(update(DeletionRow).values(undo_until=now() - timedelta(seconds=1)))
            long_ago = update(ImportRow).values(changed_at=now() - timedelta(days=8))
            session.execute(long_ago.filter_by(state="undone"))
        deletions.purge_due(self.database)
        self.restart()
        self.deleted.clear()
        for project in self.projects.values():
            project.purge()

    def check(self):
        while analysis.analyse_due(self.database):
            pass
        described = projects.described(self.database)
        assert set(described) == set(self.projects)
        for name, project in self.projects.items():
            # Who gets a former name that two have had is left to the service.
            project.former_names = set(described[name].former_names)
            stored = history.page(self.database, name, history.Filters(), None, 1_000).items
            expected = project.points()
            assert {
                (one.benchmark, one.metric, one.commit): (one.value, one.runs, {one.unit}) for one in stored
            } == expected
            sizes = Counter(point[:2] for point in expected)
            listed = dashboard.standings(self.database, name, dashboard.View(), 0, 100)
            assert sorted(one.benchmark for one in listed) == sorted({benchmark for benchmark, _ in sizes})
            assert all(one.points == sizes[one.benchmark, one.metric] > 0 for one in listed)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_histories_match_the_model_after_any_corrections(database, seed):
    user = User(database, f"{database.engine.name} {seed}")
    for _ in range(STEPS):
        with pytest.MonkeyPatch.context() as patch:
            if user.draw.random() < 0.5:
                write_in_steps(patch)
            print(user.step())
        user.check()
