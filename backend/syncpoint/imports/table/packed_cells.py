"""Keeps a column's cells in one string. A string for each would take ten times the size of the file."""

from array import array
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import accumulate

# No cell contains it, since a file with this character is refused.
JOINT = "\0"


class PackedCells:
    def __init__(self, cells: Iterable[str]) -> None:
        """An item may be several cells that are already joined."""
        self._text = JOINT.join(cells)

    def __iter__(self) -> Iterator[str]:
        return iter(self._text.split(JOINT))

    def __len__(self) -> int:
        return self._text.count(JOINT) + 1

    def __getitem__(self, index: int) -> str:
        return self._text[self._starts[index] : self._starts[index + 1] - 1]

    @cached_property
    def _starts(self) -> "array[int]":
        return array("I", accumulate((len(cell) + 1 for cell in self), initial=0))
