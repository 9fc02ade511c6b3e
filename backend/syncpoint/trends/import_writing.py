"""Stores an import completely or not at all, without keeping other writers waiting.

Its runs are written in steps, and count nowhere until one last step changes the import's state.
"""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress

from sqlalchemy import select, update
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from syncpoint.contract.imports import MOST_BENCHMARKS_NAMED, Replaceable
from syncpoint.contract.parsing import FieldError, InvalidInputError, invalid
from syncpoint.imports.batch import PackedPoint
from syncpoint.report import imports as words
from syncpoint.store import audit_log, points, projects
from syncpoint.store.database import changed_rows, chunks
from syncpoint.store.series import Scale
from syncpoint.store.tables import ImportRow, RunRow, now
from syncpoint.store.write_steps import FIGURES_A_STEP, Steps
from syncpoint.trends import import_effects, import_upkeep, imports
from syncpoint.trends.import_layout import Layout, PointRuns
from syncpoint.trends.rereading import Rereading

_ADVICE = {
    "unit": "give it another name, or undo the imports that stored it",
    "direction": "to correct that, change the direction on its history's page",
}


def begin(
    steps: Steps, name: str, given: Sequence[PackedPoint], row: ImportRow, earlier: Layout | None
) -> Layout | None:
    """Adds the import's row, and its project if need be. Returns a layout that holds until the import ends.

    None means that the caller must start again. That is so if a correction in the project has outdated the
    `earlier` layout, and after waiting for the same file to be stored, as when a client tries again.
    """

    def is_being_stored(session: Session) -> bool:
        same = select(ImportRow.id).filter_by(project_id=row.project_id, digest=row.digest, state="storing")
        is_alive = ImportRow.working_at > now() - import_upkeep.LONGEST_SILENCE
        return not steps.is_one_transaction and session.scalar(same.where(is_alive).limit(1)) is not None

    with steps.writing(None) as session:
        if earlier and earlier.project_id and not projects.named(session, name):
            return None
        project = projects.find_or_create_and_lock(session, name, given[0].branch if given else None)
        row.project_id, latest_action = project.id, audit_log.latest_id(session, project.id)
        # A layout for a project that did not exist has the id 0.
        if earlier and (earlier.project_id not in (0, project.id) or earlier.latest_action != latest_action):
            return None
        if is_first := not is_being_stored(session):
            row.state, row.working_at = "storing", now()
            session.add(row)
    if is_first and earlier and earlier.project_id and not steps.is_one_transaction:
        return earlier
    if is_first:
        with steps.reading() as session:
            return Layout(session, project, given)
    while True:
        time.sleep(1)
        with steps.reading() as session:
            if not is_being_stored(session):
                return None


class Writer:
    def __init__(
        self, steps: Steps, layout: Layout, row: ImportRow, replaced: Sequence[Replaceable], submitter: str
    ) -> None:
        self._steps, self._layout, self._row, self._submitter = steps, layout, row, submitter
        self._replaced = [offer.earlier.id for offer in replaced if offer.earlier]
        self._offers = replaced
        self._rereading = Rereading(layout, row.date_order) if len(replaced) > len(self._replaced) else None
        # Stands for the replaced runs that belong to no import, so that they can be restored like any.
        self._unrecorded: int | None = None
        self._added = 0
        self._series: dict[str, None] = {}

    def store(self, figures: int) -> ImportRow:
        """The import must have begun. Returns its row as it is stored."""
        try:
            if not self._rereading:
                with self._steps.reading() as session:
                    self._new_scales(session)
            self._create_trends()
            for step in self._layout.runs_in_steps(self._row.id):
                self._write(step)
            row = self._show(figures)
        except Exception:
            self._abandon()
            raise
        import_effects.settle(self._steps, row.project_id, [row.id, *self._replaced])
        return row

    @contextlib.contextmanager
    def _writing(self) -> Iterator[Session]:
        with self._steps.writing(self._row.project_id) as session:
            self._renew(session)
            yield session

    def _renew(self, session: Session) -> None:
        own = update(ImportRow).filter_by(id=self._row.id, state="storing")
        if not changed_rows(session, own.values(working_at=now())):
            raise invalid("file", "was not stored, since the server stalled on it; send it again")

    def _abandon(self) -> None:
        # Otherwise its silence has the same effect.
        with contextlib.suppress(SQLAlchemyError):
            if not self._steps.is_one_transaction:
                with self._steps.writing(None) as session:
                    own = update(ImportRow).filter_by(id=self._row.id, state="storing")
                    session.execute(own.values(state="abandoned", working_at=None))

    def _create_trends(self) -> None:
        layout = self._layout
        for keys in layout.series_in_steps():
            with self._writing() as session:
                layout.create_trends(session, keys, self._submitter)
        # Sorted, so that concurrent imports insert them in one order and cannot deadlock.
        for some in chunks(sorted(filter(None, layout.environments))):
            with self._writing() as session:
                layout.environments |= {one: points.environment_id(session, dict(one)) or "" for one in some}

    def _write(self, step: Sequence[PointRuns]) -> None:
        if self._rereading:
            self._claim_unrecorded(self._rereading, step)
        with self._steps.reading() as session:
            results = self._with_superseded_marked(session, step)
            plan = points.plan(session, results, self._layout.arrived, self._replaced)
        self._added += len(plan.new) + len(plan.redated)
        with_news = {run.trend_id for run in (*plan.new, *plan.redated)}
        self._series |= {
            row.series_id: None for row in step if any(run.trend_id in with_news for run in row.runs)
        }
        # Only a point with thousands of runs makes more than one part.
        size = 2 * FIGURES_A_STEP
        *parts, last = (plan.new[start : start + size] for start in range(0, len(plan.new) or 1, size))
        for part in parts:
            with self._writing() as session:
                points.insert_runs(session, part)
        with self._writing() as session:
            points.insert_runs(session, last)
            points.insert_hidden_points(session, plan.new_points)
            points.redate(session, plan.redated)

    def _with_superseded_marked(
        self, session: Session, step: Sequence[PointRuns]
    ) -> list[list[points.NewRun]]:
        """Where a join made an old name's runs give way, so do its further or corrected ones."""
        series = self._layout.series
        is_former = [row.point.benchmark != series[row.series_id].benchmark for row in step]
        stored = points.runs_of(session, {run.point for row in compress(step, is_former) for run in row.runs})
        places = {
            run.point for by_point in stored for runs in by_point.values() for run in runs if run.superseded
        }
        return [
            [run._replace(superseded=run.point in places) for run in row.runs]
            if places and former
            else row.runs
            for row, former in zip(step, is_former, strict=True)
        ]

    def _claim_unrecorded(self, rereading: Rereading, step: Sequence[PointRuns]) -> None:
        with self._steps.reading() as session:
            runs = [run for run in rereading.find(session, step) if run.import_id is None]
        by_run = defaultdict[tuple[str, str], list[int]](list)
        for run in runs:
            by_run[run.point_key, run.key].append(run.trend_id)
        for some in chunks(by_run.items()):
            with self._writing() as session:
                if not self._unrecorded:
                    session.add(
                        row := ImportRow(project_id=self._row.project_id, state="stored", source="unrecorded")
                    )
                    session.flush()
                    self._unrecorded = row.id
                    self._replaced.append(row.id)
                for (point_key, key), trend_ids in some:
                    own = update(RunRow).filter_by(point_key=point_key, key=key, import_id=None)
                    own = own.where(RunRow.trend_id.in_(trend_ids)).values(import_id=self._unrecorded)
                    session.get_one(ImportRow, self._unrecorded).added += changed_rows(session, own)

    def _new_scales(self, session: Session) -> dict[int, tuple[Scale, Scale]]:
        """Returns each changing trend's old and new scale. Only an emptied one may be contradicted."""
        layout, scales = self._layout, {}
        if not self._steps.is_one_transaction:
            # Another import may have changed them.
            layout.read_trends(session)
        for name, stored in layout.stored_scales.items():
            trend_id, stated = layout.trend_ids[name], layout.scales[name]
            if stated != stored and import_effects.has_other_runs(session, trend_id, self._replaced):
                try:
                    stated = stored.joined(stated, layout.subject(name))
                except InvalidInputError as error:
                    [problem] = error.fields
                    message = f"{problem.message}; {_ADVICE[problem.field]}"
                    raise InvalidInputError([FieldError(field=problem.field, message=message)]) from None
            if stated != stored:
                scales[trend_id] = stored, stated
        return scales

    def _show(self, figures: int) -> ImportRow:
        author = self._row.created_by or self._submitter
        benchmarks = list(dict.fromkeys(self._layout.series[one].benchmark for one in self._series))
        with self._steps.writing_after(self._row.project_id, self._new_scales) as (session, scales):
            self._renew(session)
            row = session.get_one(ImportRow, self._row.id)
            row.added, row.already_there = self._added, figures - self._added
            row.series, row.benchmarks = len(self._series), benchmarks[:MOST_BENCHMARKS_NAMED]
            for earlier in (session.get_one(ImportRow, import_id) for import_id in self._replaced):
                if earlier.id == self._unrecorded:
                    earlier.series, earlier.benchmarks = row.series, row.benchmarks
                imports.hide(earlier, author, row.id)
            row.state, row.changed_at = "stored", now()
            import_effects.set_scales(session, row.project_id, scales)
            points.mark_changed(session, scales)
            if self._offers:
                detail = f"{words.replaced(self._offers)} Import {row.id} took its place."
                audit_log.record(session, row.project_id, author, "replaced_import", None, detail)
        return row
