"""The units and directions that the importer gave."""

from collections.abc import Sequence
from functools import lru_cache

from syncpoint.contract.points import Direction
from syncpoint.imports.errors import UnreadableError, quoted

_DIRECTIONS: dict[str, Direction] = {
    "lower": "lower",
    "smaller": "lower",
    "less": "lower",
    "down": "lower",
    "min": "lower",
    "higher": "higher",
    "bigger": "higher",
    "larger": "higher",
    "more": "higher",
    "up": "higher",
    "max": "higher",
}


@lru_cache(maxsize=64)
def direction_in(text: str) -> Direction | None:
    """Also from "Lower is better" and "biggerIsBetter"."""
    return _DIRECTIONS.get("".join(filter(str.isalpha, text.lower())).removesuffix("isbetter"))


class Answers:
    """The entries of one choice: a value for all that is left open, or NAME=VALUE."""

    def __init__(self, field: str, entries: Sequence[str]) -> None:
        self._field = field
        self._values: dict[str, str] = {}
        self._matched = {""}
        for entry in entries:
            # A benchmark's name may hold "=", but a value does not.
            name, _, value = (part.strip() for part in entry.rpartition("="))
            if not value:
                raise UnreadableError(f"{quoted(entry)} lacks the {field} after its '='", field)
            if field == "direction" and not direction_in(value):
                raise UnreadableError(f"{quoted(value)} is not a direction; give lower or higher", field)
            if (other := self._values.setdefault(name.casefold(), value)) != value:
                raise UnreadableError(
                    f"both {quoted(other)} and {quoted(value)} are given for {name or 'the whole file'}; "
                    "give each as NAME=VALUE, with the name of a metric or a benchmark",
                    field,
                )
        self.general = self._values.get("")

    def named(self, *names: str) -> str | None:
        """The value for the first of these names that has one."""
        if not self._values:
            return None
        found = [key for name in names if (key := name.casefold()) and key in self._values]
        self._matched.update(found)
        return self._values[found[0]] if found else None

    def check_all_matched(self, known: str) -> None:
        for name in self._values:
            if name not in self._matched:
                raise UnreadableError(
                    f"a {self._field} is given for {quoted(name)}, but no metric or benchmark in the file "
                    f"has that name; it has {known}",
                    self._field,
                )
