"""Keeps a cell that prints, and is run thousands of times, from flooding its notebook."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any, TextIO, cast

from syncpoint.report.units import plural

_MOST_LINES = 10


@contextlib.contextmanager
def first_lines_only() -> Iterator[None]:
    stream = _FirstLines(sys.stdout)
    try:
        with contextlib.redirect_stdout(cast(TextIO, stream)):
            yield
    finally:
        hidden, stream.most = stream.hidden, sys.maxsize
        if hidden:
            print(f"Not shown: {plural(hidden, 'more line')} from the cell's many calls.")


class _FirstLines:
    """Whatever has kept this stream, as a logging handler may, prints freely once `most` is raised."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self.most = stream, _MOST_LINES
        self._shown = self.hidden = 0

    def write(self, text: str) -> int:
        if self._shown >= self.most:
            self.hidden += text.count("\n")
            return len(text)
        self._shown += text.count("\n")
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
