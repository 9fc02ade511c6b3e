"""Makes the contract's points from settled drafts, quickly enough for a hundred thousand."""

from collections.abc import Hashable, Mapping
from datetime import datetime

from pydantic import TypeAdapter, ValidationError

from syncpoint.contract.fields import Name
from syncpoint.contract.parsing import field_error
from syncpoint.contract.points import ImportChoices, NewPoint
from syncpoint.imports.copying import Copier
from syncpoint.imports.drafts import Draft
from syncpoint.imports.errors import UnreadableError, quoted
from syncpoint.imports.units import Converted, as_reading

_NAME = TypeAdapter[str](Name)


class Builder:
    """Validates a series' first point, and copies that for the rest, whose figures and dates are checked."""

    def __init__(self, choices: ImportChoices) -> None:
        self._choices = choices
        # Holding the draft keeps the ids in the key from being used again.
        self._firsts: dict[Hashable, tuple[Copier[NewPoint], Draft]] = {}
        self._commits: set[str] = set()

    def point(self, draft: Draft, metrics: Mapping[str, Converted]) -> NewPoint:
        commit, time = self._commit_and_time(draft)
        key = (
            draft.benchmark,
            draft.branch,
            draft.device,
            id(draft.params) if draft.params else None,
            id(draft.environment) if draft.environment else None,
            *metrics,
        )
        try:
            if (first := self._firsts.get(key)) is None:
                point = self._validated(draft, metrics, commit, time)
                self._firsts[key] = Copier(point), draft
                return point
            if commit and commit not in self._commits:
                self._commits.add(_NAME.validate_python(commit))
        except ValidationError as error:
            detail = error.errors()[0]
            problem = field_error({**detail, "loc": detail["loc"][:1] or ["commit"]}, NewPoint)
            raise UnreadableError(
                f"{draft.place}: {quoted(detail['input'])} cannot be the {problem.field}: {problem.message}"
            ) from None
        readings = {name: as_reading(fields) for name, fields in metrics.items()}
        return first[0].copy({"commit": commit, "time": time, "metrics": readings})

    def _validated(
        self, draft: Draft, metrics: Mapping[str, Converted], commit: str | None, time: datetime | None
    ) -> NewPoint:
        fields = {
            "benchmark": draft.benchmark,
            "commit": commit,
            "branch": self._choices.branch or draft.branch,
            "time": time,
            "params": draft.params or None,
            "device": self._choices.device or draft.device,
            "metrics": metrics,
            "environment": draft.environment or None,
        }
        return NewPoint.model_validate(fields)

    def _commit_and_time(self, draft: Draft) -> tuple[str | None, datetime | None]:
        commit, commit_time = draft.commit, draft.commit_time
        if chosen := self._choices.commit:
            commit_time = commit_time if not commit or _same_commit(commit, chosen) else None
            commit = chosen
        time = self._choices.time or commit_time or draft.run_time
        if not (commit or time):
            raise UnreadableError(f"{draft.place} has neither a commit nor a date; give the commit", "commit")
        return commit, time


def _same_commit(one: str, other: str) -> bool:
    short, long = sorted((one.lower(), other.lower()), key=len)
    return short == long or (len(short) >= 7 and long.startswith(short) and long.isalnum())
