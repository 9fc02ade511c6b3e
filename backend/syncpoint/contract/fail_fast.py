"""Validates a large document only up to the first mistake in each list or object.

pydantic otherwise keeps every error, and a million empty objects in a list then take gigabytes.
"""

from functools import cache
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import SchemaValidator


@cache
def validator(kind: type) -> SchemaValidator:
    """A field's validator that validates a part by itself must use this too."""
    schema = _failing_fast(TypeAdapter[Any](kind).core_schema)
    # A nested model's own validator would ignore the changed schema, and no public option turns that off.
    # pydantic's `FailFast` would also stop a small document at its first mistake.
    return SchemaValidator(schema, {"title": kind.__name__}, _use_prebuilt=False)


def _failing_fast(schema: Any) -> Any:
    if type(schema) in (list, tuple):
        return type(schema)(map(_failing_fast, schema))
    if not isinstance(schema, dict):
        return schema
    copy = {name: part if name == "default" else _failing_fast(part) for name, part in schema.items()}
    return copy | {"fail_fast": True} if schema.get("type") in ("list", "dict", "tuple", "set") else copy
