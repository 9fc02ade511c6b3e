"""Limits how far a job multiplies: each result and series repeats its parameters, variables and code."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from syncpoint.contract.fields import canonical_json

# Both are over all of a job's combinations, baselines and devices.
MAX_SETTINGS_CHARACTERS = 5_000_000
MAX_TOTAL_CODE_CHARACTERS = 50_000_000
# Each device gets a job with its own copy.
MAX_COPIED_CHARACTERS = 20_000_000


def of_grid(params: Mapping[str, Sequence[Any]]) -> int:
    """Returns the length of all combinations as JSON, without making them."""
    count = math.prod(map(len, params.values()))
    return sum(
        count * (len(name) + 3) + count // len(values) * len(canonical_json(values))
        for name, values in params.items()
        if values
    )


def check_settings(characters: int) -> None:
    _check(characters, MAX_SETTINGS_CHARACTERS, "parameters, variables and arguments", "combination")


def check_code(characters: int) -> None:
    _check(characters, MAX_TOTAL_CODE_CHARACTERS, "code", "combination")


def check_copies(characters: int) -> None:
    _check(characters, MAX_COPIED_CHARACTERS, "job", "device")


def _check(characters: int, limit: int, subject: str, each: str) -> None:
    if characters > limit:
        raise ValueError(
            f"the {subject}, counted once for each {each}, would take {characters:,} characters, and the "
            f"limit is {limit:,} a job; keep large data in a file, or split the job"
        )
