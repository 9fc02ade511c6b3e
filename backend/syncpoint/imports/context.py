"""Keeps the state of one import: the user's answers, and the questions and notes to report back."""

import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import get_args

from syncpoint.contract.mapping import Mapped, Question, Role
from syncpoint.contract.metrics import Direction
from syncpoint.contract.points import MAX_POINTS, MAX_TRENDS, ImportChoices
from syncpoint.imports.errors import UnreadableError, quoted
from syncpoint.report.units import joined, plural, printable

TOO_MANY_POINTS = f"the file has more than {MAX_POINTS:,} points; import it in parts"
TOO_MANY_TRENDS = (
    f"the file has more than {MAX_TRENDS:,} histories, counting each metric of each benchmark, "
    "parameter, branch and device; import it in parts"
)
_MOST_LISTED = 4
# A wrong unit would hide among "5 others".
_MOST_USES_LISTED = 40
_DIRECTIONS: dict[str, Direction] = {
    **dict.fromkeys(("lower", "smaller", "less", "down", "min"), "lower"),
    **dict.fromkeys(("higher", "bigger", "larger", "more", "up", "max"), "higher"),
}
_ROLES: dict[str, Role] = {role: role for role in get_args(Role)} | {"param": "parameter"}


def direction_in(text: str | None) -> Direction | None:
    """Parses a direction, also from text such as "Lower is better" and "biggerIsBetter"."""
    return _DIRECTIONS.get("".join(filter(str.isalpha, text or "")).lower().removesuffix("isbetter"))


def role_in(text: str | None) -> Role | None:
    return _ROLES.get((text or "").strip().lower().replace("-", "_"))


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


class Answers:
    """The values of one option, such as --unit: a default for the whole file, or NAME=VALUE."""

    def __init__(self, field: Question, entries: Iterable[str]) -> None:
        self.field = field
        self._values: dict[str, str] = {}
        # Why each answer has not been used. If any remains at the end, the file is refused.
        self.unused: dict[str, str] = {}
        subject = "column" if field == "column" else "metric or benchmark"
        for entry in entries:
            # A benchmark's name may contain "=", but a value does not.
            name, _, value = (part.strip() for part in entry.rpartition("="))
            if value in ("", "?"):
                raise UnreadableError(f"{quoted(entry)} lacks the answer after its '='", field)
            if field == "direction" and not direction_in(value):
                raise UnreadableError(f"{quoted(value)} is not a direction; give lower or higher", field)
            roles = get_args(Role) if name else ("figure", "parameter", "ignore")
            if field == "column" and role_in(value) not in roles:
                raise UnreadableError(f"{quoted(value)} is not a role; give {joined(roles, 'or')}", field)
            if (other := self._values.setdefault(_key(name), value)) != value:
                both = f"both {quoted(other)} and {quoted(value)} are given for {name or 'the whole file'}"
                raise UnreadableError(f"{both}; give each as NAME=VALUE, with a name of its own", field)
            if name:
                self.unused[_key(name)] = f"no {subject} in the file is called {quoted(name)}"
        self.general = self._values.pop("", None)

    def find(self, *names: str) -> str | None:
        """Returns the value for the first of these names that has one."""
        keys = map(_key, names) if self._values else ()
        return next((self._values[key] for key in keys if key in self._values), None)

    def use(self, *names: str) -> str | None:
        """Works like `find`, and marks the answers as used."""
        for name in names if self.unused else ():
            self.unused.pop(_key(name), None)
        return self.find(*names)

    def contradict(self, names: Iterable[str], reason: str) -> None:
        self.unused |= dict.fromkeys(self.unused.keys() & map(_key, names), reason)


class ImportContext:
    def __init__(self, choices: ImportChoices) -> None:
        self.choices = choices
        # These two roles may be given as units too.
        roles = [each for each in choices.unit if role_in(each.split("=")[-1]) in ("parameter", "ignore")]
        self.roles = Answers("column", choices.column + roles)
        self.units = Answers("unit", [each for each in choices.unit if each not in roles])
        self.directions = Answers("direction", choices.direction)
        # By whether it is a column, and its name.
        self.mapping: dict[tuple[bool, str], Mapped] = {}
        # By the field that answers each. Reading goes on past a question, so that all are asked at once.
        self.questions: dict[str, str] = {}
        self.ask = self.questions.setdefault
        # How dates such as 01/02/2026 were read, if the file has any.
        self.date_order: str | None = None
        # How many subjects of each note came after those that are kept.
        self._further = Counter[str]()
        self._notes: dict[str, dict[str, None]] = {}
        self._uses: dict[Answers, dict[str, None]] = {}

    def note(self, statement: str, *subjects: str) -> None:
        """Adds a note. Each statement appears once, with all the rows that it applies to."""
        kept = self._notes.setdefault(statement, {})
        if len(kept) < MAX_POINTS:
            kept.update(dict.fromkeys(subjects))
        else:
            self._further[statement] += sum(subject not in kept for subject in subjects)

    def note_use(self, answers: Answers, name: str) -> None:
        """Notes that the default for the whole file was applied to this column, metric or benchmark."""
        self._uses.setdefault(answers, {})[name] = None

    def notes(self) -> list[str]:
        notes = [
            f"{text}: {listing(names, further=self._further[text])}." if names else f"{text}."
            for text, names in self._notes.items()
        ]
        for answers, names in self._uses.items():
            uses = listing(map(quoted, names), _MOST_USES_LISTED)
            notes.append(
                f"Applied the {answers.field} {answers.general} to {uses}. "
                f"Any that differs needs an answer of its own, as NAME={answers.field.upper()}."
            )
        return list(map(printable, notes))


def listing(names: Iterable[str], most: int = _MOST_LISTED, further: int = 0) -> str:
    names = list(names)
    if len(names) > most:
        names = [*names[: most - 1], plural(len(names) + further - most + 1, "other")]
    return joined(names)
