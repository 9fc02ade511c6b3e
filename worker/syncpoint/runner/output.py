"""Keeps the start and the end of what a job prints."""

_HEAD_CHARACTERS = 16_000
_TAIL_CHARACTERS = 48_000


def storable(text: str) -> str:
    """Postgres holds no NUL, and JSON no half of a surrogate pair."""
    return text.replace("\0", "\ufffd").encode(errors="backslashreplace").decode()


class OutputBuffer:
    def __init__(self) -> None:
        self._head = self._tail = ""
        self._characters = 0

    def add(self, text: str) -> None:
        self._characters += len(text)
        room = _HEAD_CHARACTERS - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-_TAIL_CHARACTERS:]

    def text(self) -> str:
        dropped = self._characters - len(self._head) - len(self._tail)
        gap = f"\n[… {dropped:,} characters left out …]\n" if dropped else ""
        return storable(self._head + gap + self._tail)
