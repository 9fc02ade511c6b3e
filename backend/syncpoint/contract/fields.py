"""Defines the base model and the validated field types of submitted documents."""

import json
import re
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    StringConstraints,
    model_validator,
)

MAX_CODE_CHARACTERS = 200_000
MAX_TIMEOUT_SECONDS = 86_400
# Far below the depths at which pydantic, Postgres or a page would give up.
MAX_NESTING = 32

_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False)
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _null_means_default(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and None in fields.values():
            return {name: value for name, value in fields.items() if value is not None}
        return fields


def canonical_json(value: Any) -> str:
    return _CANONICAL.encode(value)


def is_too_deep(document: Any) -> bool:
    level = [document] if type(document) in (dict, list) else []
    for _ in range(MAX_NESTING):
        if not level:
            break
        level = [
            inner
            for outer in level
            for inner in (outer.values() if type(outer) is dict else outer)
            if type(inner) in (dict, list)
        ]
    return bool(level)


def one_line(text: str) -> str:
    if _CONTROL.search(text):
        raise ValueError("must be one line, without control characters")
    return text


def not_a_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _in_seconds(value: Any) -> Any:
    """Reads a time with its unit, such as "50 ms". A bare number is seconds, as everywhere else."""
    if not isinstance(value, str):
        return value
    found = re.fullmatch(r"\s*(\d*\.?\d+(?:e-?\d{1,3})?)\s*(|s|ms|[uµμ]s)\s*", value, re.ASCII)
    if not found:
        raise ValueError('should be a number of seconds, or have its unit, as in "50 ms"')
    return float(found[1]) / {"": 1, "s": 1, "ms": 1e3}.get(found[2], 1e6)


def listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _one_value_is_a_list_of_one(params: Any) -> Any:
    if isinstance(params, dict):
        return {name: values if isinstance(values, list) else [values] for name, values in params.items()}
    return params


def _numbers_as_text(env: Any) -> Any:
    if isinstance(env, dict):
        return {name: str(value) if type(value) in (int, float) else value for name, value in env.items()}
    return env


def _checked_env(env: dict[str, str]) -> dict[str, str]:
    for name, value in env.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise ValueError(f"{name!r} is not the name of an environment variable")
        if name == "CUDA_VISIBLE_DEVICES":
            raise ValueError("cannot set CUDA_VISIBLE_DEVICES, which pins the worker to its GPU")
        if "\0" in value or len(value.encode()) > 10_000:
            raise ValueError(f"{name} must be at most 10,000 bytes, without NUL characters")
    return env


def _checked_tree_path(text: str) -> str:
    path = PurePosixPath(one_line(text))
    if path.is_absolute() or ".." in path.parts:
        raise ValueError(f"{text!r} must lie within the repository, and be given relative to it")
    return str(path)


def _in_utc(time: datetime) -> datetime:
    # Digits alone are read as Unix time, which would put 20261201 in 1970.
    time = time if time.tzinfo else time.replace(tzinfo=UTC)
    if not datetime(1980, 1, 1, tzinfo=UTC) <= time <= datetime(9000, 12, 31, tzinfo=UTC):
        raise ValueError("must be a date from 1980 on, written like 2026-12-01T09:30:00Z")
    return time.astimezone(UTC)


def _without_controls(text: str) -> str:
    if re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]", text):
        raise ValueError("must not contain control characters")
    return text.replace("\r\n", "\n")


def _checked_url(text: str) -> str:
    try:
        parts = urlsplit(text)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_whole = False
    if not is_whole or re.search(r"[\x00-\x20\x7f]", text):
        raise ValueError("should be a whole address that starts with https:// or http://")
    return text


def _checked_repository(text: str) -> str:
    plain = text.rstrip("/").removesuffix(".git")
    if text and "@" in urlsplit(_checked_url(plain)).netloc:
        raise ValueError("is shown in links, so it must not contain a user name or a password")
    return plain


_Text = Annotated[str, StringConstraints(strip_whitespace=True, max_length=2_000)]
Comment = Annotated[_Text, StringConstraints(min_length=1), AfterValidator(_without_controls)]
Address = Annotated[_Text, AfterValidator(_checked_url)]
Repository = Annotated[_Text, AfterValidator(_checked_repository)]
Moment = Annotated[datetime, AfterValidator(_in_utc)]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200), AfterValidator(one_line)
]
Code = Annotated[str, StringConstraints(max_length=MAX_CODE_CHARACTERS)]
Seconds = Annotated[float, Field(gt=0, le=MAX_TIMEOUT_SECONDS), BeforeValidator(not_a_boolean)]
Latency = Annotated[Seconds, BeforeValidator(_in_seconds)]
Env = Annotated[dict[str, str], BeforeValidator(_numbers_as_text), AfterValidator(_checked_env)]
Grid = Annotated[dict[str, list[JsonValue]], BeforeValidator(_one_value_is_a_list_of_one)]
TreePath = Annotated[
    str, StringConstraints(min_length=1, max_length=1_000), AfterValidator(_checked_tree_path)
]
