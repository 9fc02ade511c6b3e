"""Fewer points that draw the same outline."""

import itertools
from collections.abc import Iterable, Sequence


def kept(values: Sequence[float], most: int, always: Iterable[int] = ()) -> list[int]:
    """The indexes of both ends, of `always`, and of each stretch's lowest and highest: no spike is lost."""
    if len(values) <= most:
        return list(range(len(values)))
    stretches = most // 2 - 1
    edges = [len(values) * number // stretches for number in range(stretches + 1)]
    indexes = {0, len(values) - 1, *(index for index in always if 0 <= index < len(values))}
    for start, end in itertools.pairwise(edges):
        stretch = values[start:end]
        indexes |= {start + stretch.index(min(stretch)), start + stretch.index(max(stretch))}
    return sorted(indexes)
