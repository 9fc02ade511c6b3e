"""Times a join, a deletion, a merge and a purge of seeded histories.

python -m benchmarks.corrections [DATABASE_URL]    # an empty database; a temporary SQLite one by default
"""

import sys
import tempfile
import time
from collections.abc import Callable

from sqlalchemy import update

from syncpoint.contract.corrections import Merge, Rename
from syncpoint.contract.points import NewPoints
from syncpoint.store.database import Database
from syncpoint.store.schema import migrate
from syncpoint.store.tables import DeletionRow, now
from syncpoint.trends import benchmarks, deletions, ingestion, project_changes
from tests.support.histories import noisy, points

SERIES, POINTS = 100, 500


def fill(database: Database, project: str, benchmark: str, first: int, count: int) -> None:
    for number in range(SERIES):
        given = points(noisy((1, count)), first - 2 * POINTS, benchmark, params={"n": number})
        ingestion.add_points(database, project, NewPoints.model_validate({"points": given}).points, "ci")


def timed(what: str, action: Callable[[], object]) -> None:
    started = time.perf_counter()
    action()
    print(f"| {what} | {time.perf_counter() - started:.2f} s |", flush=True)


def main(url: str) -> None:
    migrate(database := Database(url))
    fill(database, "slip", "old", 0, POINTS)
    fill(database, "slip", "new", POINTS - 1, 10)
    fill(database, "right", "new", POINTS, 10)
    print(f"{SERIES} series of {POINTS} points")
    join = Rename.model_validate({"from": "old", "to": "new"})
    timed("Join", lambda: benchmarks.rename(database, "slip", join, "admin"))
    timed("Merge", lambda: project_changes.merge(database, "slip", Merge(into="right"), "admin"))
    timed("Delete the benchmark", lambda: deletions.delete_benchmark(database, "right", "new", "admin"))
    timed("Undo", lambda: deletions.undo(database, deletions.undoable(database)[0].id or "", None, "admin"))
    timed("Delete the project", lambda: deletions.delete_project(database, "right", "admin"))
    with database.transaction() as session:
        session.execute(update(DeletionRow).values(undo_until=now()))
    timed("Purge", lambda: deletions.purge_due(database))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1] if sys.argv[1:] else f"sqlite:///{folder}/corrections.db")
