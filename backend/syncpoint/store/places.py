"""What the runs of one point share. A whole hash and its abbreviations name one commit, and so one place."""

import json
import re
from collections.abc import Collection
from functools import cache

from sqlalchemy import JSON, Executable, Text, bindparam, cast, column, func, select
from sqlalchemy.orm import Session

from syncpoint.store.tables import PointRow, TrendRow

_OF_A_COMMIT = "commit "
# As git abbreviates.
_SHORT = range(7, 13)
_WHOLE = (40, 64)
_HEX = re.compile("[0-9a-f]+")
# A place with this after it sorts behind all that start with it.
_PAST_HEX = "g"
# With a join instead, a database may rather read all of the project's points.
_ITS_PROJECT = select(TrendRow.project_id).where(TrendRow.id == PointRow.trend_id).scalar_subquery()
_STORED = (
    select(PointRow.place, PointRow.commit)
    .where(bindparam("project_id") == _ITS_PROJECT)
    .where(
        PointRow.place.in_(bindparam("shorter"))
        | PointRow.place.between(bindparam("place"), bindparam("place", type_=Text) + _PAST_HEX)
    )
    .distinct()
)


def of_run(name: str) -> str:
    return f"run {name}"


def as_written(commit: str) -> str:
    return _OF_A_COMMIT + commit


def is_of_a_commit(place: str) -> bool:
    return place.startswith(_OF_A_COMMIT)


def of_commit(session: Session, project_id: int, commit: str) -> str:
    return of_commits(session, project_id, [commit])[commit]


def of_commits(session: Session, project_id: int, commits: Collection[str]) -> dict[str, str]:
    """A commit keeps the place that it got first. An abbreviation of two commits is a place of its own."""
    places = {commit: as_written(commit) for commit in commits}
    hashes = [one for one in places if (len(one) in _SHORT or len(one) in _WHOLE) and _HEX.fullmatch(one)]
    if not hashes:
        return places
    settled, taken = set(), set()
    for commit in _spelt_otherwise_too(session, hashes):
        names = _stored_names(session, project_id, commit)
        same = [place for place, name in names.items() if _are_one(commit, name)]
        if places[commit] in names:
            settled.add(commit)
        elif len(same) == 1 and same[0] not in taken:
            settled.add(commit)
            places[commit] = same[0]
            if len(commit) in _WHOLE:
                taken.add(same[0])
    wholes: dict[str, list[str]] = {}
    for commit in hashes:
        if len(commit) in _WHOLE:
            wholes.setdefault(commit[: _SHORT[0]], []).append(commit)
    for commit in hashes:
        if len(commit) in _SHORT and commit not in settled:
            its = [whole for whole in wholes.get(commit[: _SHORT[0]], ()) if whole.startswith(commit)]
            if len(its) == 1:
                places[commit] = places[its[0]]
    return places


def _are_one(one: str, other: str) -> bool:
    short, whole = sorted((one, other), key=len)
    return len(whole) in _WHOLE and whole.startswith(short)


def _spelt_otherwise_too(session: Session, hashes: list[str]) -> list[str]:
    """In any project. It takes two looks into an index for each, and seldom finds one."""
    connection, its_places = session.connection(), json.dumps(list(map(as_written, hashes)))
    return [
        place.removeprefix(_OF_A_COMMIT)
        for place, before, after in connection.execute(
            _neighbours(connection.dialect.name), {"all": its_places}
        )
        if after or (before and place.startswith(before))
    ]


@cache
def _neighbours(dialect: str) -> Executable:
    listed = bindparam("all", type_=Text)
    each = (
        func.json_each(listed) if dialect == "sqlite" else func.json_array_elements_text(cast(listed, JSON))
    )
    place = each.table_valued(column("value", Text)).c.value
    first, shortest = select(func.min(PointRow.place)), func.substr(place, 1, len(_OF_A_COMMIT) + _SHORT[0])
    return select(
        place,
        first.where(PointRow.place >= shortest, PointRow.place < place).scalar_subquery(),
        first.where(PointRow.place > place, PointRow.place < place + _PAST_HEX).scalar_subquery(),
    )


def _stored_names(session: Session, project_id: int, commit: str) -> dict[str, str]:
    """The longest that is known for each place which may be this commit's."""
    shorter = [as_written(commit[:length]) for length in _SHORT]
    given = {"project_id": project_id, "place": as_written(commit), "shorter": shorter}
    rows = session.connection().execute(_STORED, given)
    return {row.place: row.commit for row in sorted(rows, key=lambda row: len(row.commit))}
