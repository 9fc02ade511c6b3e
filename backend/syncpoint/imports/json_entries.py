"""Reads values from JSON, with errors that name the entry."""

import json
import math
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from syncpoint.contract.points import MAX_POINTS
from syncpoint.imports.context import TOO_MANY_POINTS, ImportContext
from syncpoint.imports.dates import read_dates
from syncpoint.imports.errors import UnreadableError, quoted
from syncpoint.imports.numerals import NO_RESULT

_LONGEST_FACT = 200


def parsed(text: str) -> object:
    try:
        return json.loads(text, strict=False, object_pairs_hook=_reject_conflicting_keys)
    except json.JSONDecodeError as error:
        problem = f"{error.msg} at line {error.lineno}, column {error.colno}"
    except RecursionError:
        problem = "it is nested too deeply"
    except UnreadableError:
        raise
    except ValueError as error:
        problem = str(error)
    raise UnreadableError(f"the file is not valid JSON: {problem}")


def _reject_conflicting_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(pairs) > MAX_POINTS:
        raise UnreadableError(TOO_MANY_POINTS)
    fields = dict(pairs)
    # An equal repeat is harmless, and Google Benchmark writes one for a counter called "threads".
    if len(fields) < len(pairs) and (keys := [key for key, value in pairs if fields[key] != value]):
        raise ValueError(f"{quoted(keys[0])} has two values in one object")
    return fields


def has_benchmarks(document: object, top_key: str, entry_key: str) -> bool:
    """Three tools list `benchmarks`; a key beside that list, or in its first entry, tells them apart."""
    if not isinstance(document, dict) or not isinstance(entries := document.get("benchmarks"), list):
        return False
    return top_key in document or any(isinstance(entry, dict) and entry_key in entry for entry in entries[:1])


class Entry:
    """Wraps a JSON object. A null counts as a missing key."""

    def __init__(self, fields: object, location: str, is_root: bool = False) -> None:
        if not isinstance(fields, dict):
            raise UnreadableError(f"{location} should be a JSON object, but is {_shown(fields)}")
        self.fields: dict[str, Any] = fields
        self.location, self._is_root = location, is_root

    def has(self, key: str) -> bool:
        return self.fields.get(key) is not None

    def error(self, key: str, expected: str) -> UnreadableError:
        found = f"is {_shown(self.fields[key])}" if self.has(key) else "is missing"
        return UnreadableError(f"{self.location}: {key} {found}; it should be {expected}")

    def child(self, key: str) -> "Entry":
        fields = self.fields[key] if self.has(key) else {}
        if not isinstance(fields, dict):
            raise self.error(key, "a JSON object")
        return Entry(fields, self.location, self._is_root)

    def children(self, key: str, noun: str) -> Iterator["Entry"]:
        items = self.fields[key] if self.has(key) else []
        if not isinstance(items, list):
            raise self.error(key, "a list")
        within = "" if self._is_root else f"{self.location}, "
        for number, item in enumerate(items, 1):
            name = item.get("name") if isinstance(item, dict) else None
            yield Entry(item, f"{within}{noun} {number}" + (f" ({quoted(name)})" if name else ""))

    def optional_text(self, key: str) -> str | None:
        value = self.fields.get(key)
        if isinstance(value, dict | list | bool):
            raise self.error(key, "text")
        return None if value is None else " ".join(str(value).split()) or None

    def text(self, key: str) -> str:
        if (text := self.optional_text(key)) is None:
            raise self.error(key, "text")
        return text

    def optional_number(self, key: str) -> float | None:
        return self.result(key) if self.has(key) else None

    def number(self, key: str) -> float:
        if (number := self.finite(key)) is None:
            raise self.error(key, "a finite number")
        return number

    def result(self, key: str) -> float:
        """Works like `number`, but returns NaN where the tool wrote that it has no figure."""
        return math.nan if NO_RESULT.fullmatch(str(self.fields.get(key))) else self.number(key)

    def finite(self, key: str) -> float | None:
        """Returns a finite number or None. nvbench and shell scripts write their numbers as text."""
        value = self.fields.get(key)
        try:
            number = math.nan if value is None or isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            return None
        return number if math.isfinite(number) else None

    def flag(self, key: str) -> bool:
        return str(self.fields.get(key)).lower() in ("true", "1")

    def date(self, key: str, context: ImportContext) -> datetime | None:
        text = self.optional_text(key)
        # The user's time overrides the file's, which also gets past a date that cannot be parsed.
        if text is None or context.choices.time:
            return None
        return read_dates({text: self.location}, key, context)[text]

    def facts(self, **keys: str) -> dict[str, str]:
        """Reads facts for a point's environment. It skips bad ones, which are no reason to refuse a file."""
        found = {name: self.fields.get(key) for name, key in keys.items()}
        texts = {name: " ".join(value.split()) for name, value in found.items() if isinstance(value, str)}
        return {name: text[:_LONGEST_FACT] for name, text in texts.items() if text and text.isprintable()}


def _shown(value: object) -> str:
    if isinstance(value, dict | list):
        return "a list" if isinstance(value, list) else "an object"
    return quoted(value) if isinstance(value, str) else quoted(json.dumps(value))[1:-1]
