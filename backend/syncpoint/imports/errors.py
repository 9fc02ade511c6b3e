"""The one error that reading a file ends in."""

from syncpoint.report.units import printable

_LONGEST_QUOTE = 120


class UnreadableError(ValueError):
    """`field` is "file", or the field of ImportChoices that would settle the matter."""

    def __init__(self, message: str, field: str = "file") -> None:
        super().__init__(printable(message))
        self.field = field


def quoted(value: object) -> str:
    """A piece of the file, on one line and short enough for a message."""
    text = " ".join(str(value).split())
    return f"'{text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + '…'}'"
