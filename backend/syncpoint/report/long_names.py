"""Shortens names for a badge or a chart, and keeps what tells them apart."""

from collections.abc import Sequence
from itertools import takewhile

# Shown before the first character in which names differ.
_CONTEXT = 12


def shortened(name: str, most: int) -> str:
    """Cuts the middle, and mostly keeps the end: paths and pytest ids start alike."""
    if len(name) <= most:
        return name
    head = most // 4
    return f"{name[:head]}…{name[head + 1 - most :]}"


def distinct(names: Sequence[str], most: int) -> list[str]:
    """Shortens them all in the first way that keeps them apart. If none does, they stay whole."""
    shared = len(list(takewhile(lambda column: len(set(column)) == 1, zip(*names, strict=False))))
    start = max(shared - _CONTEXT, 0)
    for labels in (
        [shortened(name, most) for name in names],
        [
            f"{'…' * bool(start)}{name[start : start + most]}{'…' * (len(name) > start + most)}"
            for name in names
        ],
    ):
        if len(set(labels)) == len(set(names)):
            return labels
    return list(names)
