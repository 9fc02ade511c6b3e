"""Imports small files into a project, with no server."""

import pytest
from sqlalchemy import select, update

from syncpoint.contract.mapping import RefusedFileError
from syncpoint.contract.points import ImportChoices
from syncpoint.store import write_steps
from syncpoint.store.tables import AlertRow, ImportRow, PointRow, RunRow
from syncpoint.trends import (
    analysis,
    dashboard,
    history,
    import_effects,
    import_layout,
    imports,
    ingestion,
)


def table(values, first=0, heading="time", name="step"):
    """All rows have one date, so only the order of their points keeps them in order."""
    rows = [f"{name},c{number},2026-03-20,{value:.4f}" for number, value in enumerate(values, first)]
    return "\n".join([f"name,commit,date,{heading}", *rows])


class Project:
    def __init__(self, database, name="p"):
        self.database, self.name = database, name

    def add(self, text, unit="ms", **choices):
        given = ImportChoices(unit=[unit], **choices)
        return ingestion.add_file(self.database, self.name, text.encode(), given, "ada")

    def offered(self, text, unit="ms", **choices):
        before = self.points()
        with pytest.raises(RefusedFileError, match="replace the earlier") as refusal:
            self.add(text, unit, **choices)
        assert self.points() == before
        return [
            (one.earlier and one.earlier.id, one.corrections, one.figures) for one in refusal.value.replaces
        ]

    def undo(self, stored):
        return imports.undo(self.database, self.name, stored.id, "grace")

    def restore(self, import_id):
        return imports.restore(self.database, self.name, import_id, "grace")

    def points(self):
        return history.page(self.database, self.name, history.Filters(), None, 1_000).items

    def values(self):
        return [point.value for point in self.points()]

    def standings(self):
        while analysis.analyse_due(self.database):
            pass
        return dashboard.standings(self.database, self.name, dashboard.View(), 0, 100)

    def alerts(self):
        self.standings()
        return self.read(select(AlertRow.status))

    def read(self, query):
        with self.database.reading() as session:
            return session.scalars(query).all()

    def write(self, *statements):
        with self.database.transaction() as session:
            for statement in statements:
                session.execute(statement)

    def forget_imports(self):
        """Leaves the figures as a release before the list of imports stored them."""
        unowned = (update(row).values(import_id=None) for row in (RunRow, PointRow))
        self.write(*unowned, ImportRow.__table__.delete())


class Killed(BaseException):
    """Gives the code no chance to clean up."""


def die(*_):
    raise Killed


def write_in_steps(monkeypatch):
    """Makes every import take the path of a large one."""
    monkeypatch.setattr(write_steps, "_PAUSE_SECONDS", 0)
    for module, size in ((write_steps, -1), (import_layout, 2), (import_effects, 2)):
        monkeypatch.setattr(module, "FIGURES_A_STEP", size)
