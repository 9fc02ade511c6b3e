"""Checks a benchmark's grid of parameters."""

import json
import keyword
from typing import Any

from syncpoint.contract.fields import canonical_json

MAX_COMBINATIONS = 1_000


def check_grid_size(combinations: int) -> None:
    if combinations > MAX_COMBINATIONS:
        raise ValueError(
            f"{f'{combinations:,}' if combinations < 10**18 else 'so many'} combinations are more than "
            f"the limit of {MAX_COMBINATIONS:,} a job"
        )


def check_parameter(name: str, values: list[Any]) -> None:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise ValueError(f"{name!r} becomes a variable, so it must be a Python name")
    if name in ("torch", "device"):
        raise ValueError(f"{name!r} is already in scope; choose another name")
    if not values:
        raise ValueError(f"{name} needs at least one value")
    try:
        json.dumps(values, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:
        raise ValueError(f"{name} must hold finite numbers and valid text") from None
    if len(set(map(canonical_json, values))) < len(values):
        raise ValueError(f"{name} has the same value twice")
