"""Estimates the memory that reading a document takes, so that too large a one is refused unread.

Its size says little: 48 MB of `[],` makes sixteen million lists, and takes over a gigabyte.
"""

import re
from collections import Counter

MAX_READING_BYTES = 180_000_000

# What CPython allocates for the value, list, object, text or key that each mark stands for. Marks inside
# strings are counted too, which errs on the safe side, and lets `bytes.count` do the work.
_BYTES_A_MARK = {b",": 40, b"[": 90, b"{": 130, b'"': 25, b":": 150}
# A key that repeats is stored once, and then takes only its place in an object. Those that are common
# at the start are counted throughout.
_SAVED_BY_A_REPEAT, _SAMPLE_BYTES, _MOST_COMMON_KEYS = 168, 100_000, 24
_KEY = re.compile(rb'"\w{1,40}":')
# In UTF-8, the first byte of a character beyond U+FFFF.
_WIDE_STARTS = (b"\xf0", b"\xf1", b"\xf2", b"\xf3", b"\xf4")


def of_text(data: bytes) -> int:
    """Covers the decoded text and one copy. A single wide character widens every other in its string."""
    if b"\0" in data[:4]:
        # It is UTF-16 or UTF-32, at two bytes or more a character.
        return 4 * len(data)
    width = 1 if data.isascii() else 4 if any(start in data for start in _WIDE_STARTS) else 2
    return 2 * width * len(data)


def of_json(data: bytes) -> int:
    widened = 3 * len(data) if b"\\ud8" in data or b"\\uD8" in data else len(data) if b"\\u" in data else 0
    marks = sum(size * data.count(mark) for mark, size in _BYTES_A_MARK.items())
    common = Counter(_KEY.findall(data, 0, _SAMPLE_BYTES)).most_common(_MOST_COMMON_KEYS)
    # Repeats within one object save nothing, since the check for them keeps every pair.
    objects = max(data.count(b"{"), 1)
    repeats = sum(min(data.count(key), objects) - 1 for key, count in common if count > 1)
    return of_text(data) + widened + marks - repeats * _SAVED_BY_A_REPEAT


def too_costly(cost: int, limit: int = MAX_READING_BYTES) -> str:
    return (
        f"would take about {-(-cost // 10**6):,} MB of memory to read, and the limit is {limit // 10**6} MB"
    )
