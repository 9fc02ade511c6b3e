"""A table of results, in long or wide form."""

from collections.abc import Iterator

from syncpoint.imports.drafts import Draft
from syncpoint.imports.errors import UnreadableError
from syncpoint.imports.request import Request


def drafts(text: str, request: Request) -> Iterator[Draft]:
    raise UnreadableError("the file is not JSON")
