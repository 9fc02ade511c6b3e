"""Reads and writes parameters and variables as people type them: `name = values`, one to a line."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from syncpoint.contract.benchmark import check_grid_size
from syncpoint.web.grid_values import STRING, unquoted_names
from syncpoint.web.grid_values import read_values as read_values

Value = TypeVar("Value")

# As in a shell, a comment starts at a # that follows a space and is outside quotes.
_VARIABLE = re.compile(rf"({STRING}|.*?)(?:(?<!\s)\s++#.*)?")


def read_params(text: str) -> dict[str, list[Any]]:
    params, combinations = {}, 1
    for name, values in _assignments(text, "n = 128, 512", read_values):
        params[name] = values
        # Each line may make a thousand values, so stop early. The job's own check is the exact one.
        if (combinations := combinations * (len(values) or 1)) > 10**12:
            check_grid_size(combinations)
    for name, words in _assignments(text, "n = 128, 512", unquoted_names):
        if word := next((word for word in words if word != name and word in params), None):
            raise ValueError(
                f"{name} cannot refer to the parameter {word}. "
                "Compute it in the set-up, or put quotes around it if it is text"
            )
    return params


def read_env(text: str) -> dict[str, str]:
    return dict(_assignments(re.sub(r"(?m)^[ \t]*export +", "", text), "CUDA_LAUNCH_BLOCKING=1", _variable))


def write_params(params: Mapping[str, list[Any]]) -> str:
    return "\n".join(f"{name} = {write_values(values)}" for name, values in params.items())


def write_values(values: list[Any]) -> str:
    text = json.dumps(values, ensure_ascii=False)
    return text if len(values) == 1 and isinstance(values[0], list) else text[1:-1]


def write_env(env: Mapping[str, str]) -> str:
    return "\n".join(
        f"{name}={value if _is_plain(value) else json.dumps(value)}" for name, value in env.items()
    )


def _is_plain(value: str) -> bool:
    return value.isprintable() and not re.search(r"[\s\"']", value)


def _assignments(text: str, example: str, read: Callable[[str], Value]) -> Iterator[tuple[str, Value]]:
    seen = set()
    for number, line in enumerate(text.removeprefix("\ufeff").split("\n"), 1):
        name, equals, typed = (part.strip() for part in line.partition("="))
        if not (name or equals) or name.startswith("#"):
            continue
        if not equals:
            raise ValueError(f"line {number} should look like {example}")
        if name in seen:
            raise ValueError(f"line {number} gives {name} a second time")
        seen.add(name)
        try:
            yield name, read(typed)
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None


def _variable(typed: str) -> str:
    value = match[1] if (match := _VARIABLE.fullmatch(typed)) else typed
    if second := re.search(r"\s([A-Z_][A-Z0-9_]*+)=", re.sub(STRING, "", value)):
        raise ValueError(f"put {second[1]} on a line of its own, or put quotes around the whole value")
    if len(value) < 2 or value[0] != value[-1] or value[0] not in "\"'":
        return value
    try:
        return str(json.loads(value))
    except ValueError:
        return value[1:-1]
