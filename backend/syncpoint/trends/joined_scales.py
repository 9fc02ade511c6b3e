"""Gives trends that are joined one unit and direction. An undone import keeps its own, for a restore."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from sqlalchemy import select
from sqlalchemy.orm import Session

from syncpoint.contract.parsing import invalid
from syncpoint.store import bulk_insert
from syncpoint.store.database import chunks
from syncpoint.store.series import Scale
from syncpoint.store.tables import ChosenDirectionRow, ImportRow, RunRow, TrendRow
from syncpoint.trends import import_effects


class JoinedScales:
    def __init__(
        self,
        session: Session,
        pairs: Sequence[tuple[TrendRow, TrendRow]],
        subject: Callable[[TrendRow], str],
        field: str,
    ) -> None:
        """Takes each trend that goes with the one that is kept. Writes nothing, and refuses unlike ones."""
        self._session, self._subject, self._field = session, subject, field
        self._kept = {old.id: kept for old, kept in pairs}
        groups: dict[TrendRow, list[TrendRow]] = {}
        for old, kept in pairs:
            groups.setdefault(kept, [kept]).append(old)
        self._scales = {kept: self._of_group(kept, trends) for kept, trends in groups.items()}
        self._of_undone: dict[ImportRow, dict[TrendRow, Scale]] = {}
        trends = {trend.id: trend for group in groups.values() for trend in group}
        project_ids = {trend.project_id for trend in trends.values()}
        undone = select(ImportRow).where(ImportRow.project_id.in_(project_ids), ImportRow.state == "undone")
        for row in session.scalars(undone).all():
            own = defaultdict[TrendRow, list[Scale]](list)
            for ids in chunks(trends):
                for one in session.scalars(import_effects.trends_of(row.id).where(RunRow.trend_id.in_(ids))):
                    scale = Scale(*row.scales.get(str(one), _scale_of(trends[one])))
                    own[self._kept.get(one, trends[one])].append(scale)
            self._of_undone[row] = {kept: self._joined(kept, scales) for kept, scales in own.items()}

    def _of_group(self, kept: TrendRow, trends: Sequence[TrendRow]) -> Scale:
        """A trend whose imports were all undone has no say."""
        if len(set(map(_scale_of, trends))) > 1:
            trends = [one for one in trends if import_effects.has_other_runs(self._session, one.id, ())]
        return self._joined(kept, map(_scale_of, trends or [kept]))

    def _joined(self, kept: TrendRow, scales: Iterable[Scale]) -> Scale:
        known = Scale(None, None)
        for scale in scales:
            for name, there, here in zip(Scale._fields, known, scale, strict=True):
                if there and here and there != here:
                    clash = f"{self._subject(kept)} has the {name} {there!r} there, and {here!r} here"
                    raise invalid(self._field, f"cannot be joined: {clash}")
            known = Scale(known.unit or scale.unit, known.direction or scale.direction)
        return known

    def apply(self) -> None:
        for kept, scale in self._scales.items():
            kept.unit, kept.direction = scale
        joined_ids = {str(one) for old_id, kept in self._kept.items() for one in (old_id, kept.id)}
        for row, own in self._of_undone.items():
            row.scales = {one: scale for one, scale in row.scales.items() if one not in joined_ids} | {
                str(kept.id): list(scale) for kept, scale in own.items() if scale != self._scales[kept]
            }
        for ids in chunks(self._kept):
            chosen = select(ChosenDirectionRow.trend_id).where(ChosenDirectionRow.trend_id.in_(ids))
            marks = [(self._kept[old_id].id,) for old_id in self._session.scalars(chosen)]
            bulk_insert.insert(
                self._session, ChosenDirectionRow, ["trend_id"], marks, "ON CONFLICT DO NOTHING"
            )


def _scale_of(trend: TrendRow) -> Scale:
    return Scale(trend.unit, trend.direction)
