"""Pairs the lines of two versions of some code. Lines move between commits, so their numbers never decide."""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

# An edited line keeps at least this share of its tokens.
_LEAST_SIMILARITY = 0.6
_MOST_TOKENS = 100


class SourceLine(NamedTuple):
    # A row for memory with no line has no file and no number.
    file: str | None
    number: int | None
    code: str
    # The bytes that it holds, which tell copies of a line apart.
    size: int

    @property
    def text(self) -> str:
        return " ".join(self.code.split())


def match(old: Sequence[SourceLine], new: Sequence[SourceLine]) -> dict[SourceLine, SourceLine]:
    """Maps each new line to the old one that it was, if any. The surest evidence is used first."""
    matcher = _Matcher(old, new)
    matcher.pair_by(lambda line: (line.file, line.text), only_if_equally_many=True)
    # A copy of a line was added or removed. The copies that hold as much as before are the old ones.
    matcher.pair_by(lambda line: (line.file, line.text, line.size))
    matcher.pair_by(lambda line: (line.file, line.text))
    # Moved to another file.
    matcher.pair_by(lambda line: line.text)
    matcher.pair_similar()
    matcher.pair_replaced()
    return matcher.pairs


class _Matcher:
    def __init__(self, old: Sequence[SourceLine], new: Sequence[SourceLine]) -> None:
        # The lines that have no partner yet, in the order of the source.
        self._old, self._new = (dict.fromkeys(sorted(side, key=_position)) for side in (old, new))
        self.pairs: dict[SourceLine, SourceLine] = {}

    def pair_by(self, key: Callable[[SourceLine], Hashable], only_if_equally_many: bool = False) -> None:
        for old, new in self._groups(key, key):
            if len(old) == len(new) or not only_if_equally_many:
                for before, after in zip(old, new, strict=False):
                    self._pair(before, after)

    def pair_similar(self) -> None:
        scored = [
            (similarity, before, after)
            for old, new in self._groups(_file, _file)
            for before in old
            for after in new
            if before.file and (before.size or after.size)
            if (similarity := _similarity(before.code, after.code)) >= _LEAST_SIMILARITY
        ]
        for _, before, after in sorted(scored, key=lambda one: -one[0]):
            if before in self._old and after in self._new:
                self._pair(before, after)

    def pair_replaced(self) -> None:
        """Pairs a line that was rewritten in place: it is the only one left after the same paired line."""
        old_gaps = _gaps(list(self._old), {old: old for old in self.pairs.values()})
        new_gaps = _gaps(list(self._new), self.pairs)
        for old, new in self._groups(old_gaps.__getitem__, new_gaps.__getitem__):
            if len(old) == len(new) == 1 and old[0].file:
                self._pair(old[0], new[0])

    def _groups(
        self, old_key: Callable[[SourceLine], Hashable], new_key: Callable[[SourceLine], Hashable]
    ) -> Iterator[tuple[list[SourceLine], list[SourceLine]]]:
        groups = defaultdict[Hashable, tuple[list[SourceLine], list[SourceLine]]](lambda: ([], []))
        for side, (lines, key) in enumerate(((self._old, old_key), (self._new, new_key))):
            for line in lines:
                groups[key(line)][side].append(line)
        return iter(groups.values())

    def _pair(self, old: SourceLine, new: SourceLine) -> None:
        self.pairs[new] = old
        del self._old[old], self._new[new]


def _gaps(unpaired: list[SourceLine], paired: dict[SourceLine, SourceLine]) -> dict[SourceLine, Hashable]:
    """Gives each unpaired line its file, and the old version of the paired line before it."""
    gaps: dict[SourceLine, Hashable] = {}
    previous: dict[str | None, SourceLine] = {}
    for line in sorted([*unpaired, *paired], key=_position):
        if line in paired:
            previous[line.file] = paired[line]
        else:
            gaps[line] = line.file, previous.get(line.file)
    return gaps


def _file(line: SourceLine) -> str | None:
    return line.file


def _position(line: SourceLine) -> tuple[str, int]:
    return line.file or "", line.number or 0


def _similarity(old: str, new: str) -> float:
    """Compares names and numbers only, since any two calls share their punctuation."""
    before, after = (re.findall(r"\w+", code)[:_MOST_TOKENS] for code in (old, new))
    return difflib.SequenceMatcher(None, before, after).ratio() if set(before) & set(after) else 0.0
