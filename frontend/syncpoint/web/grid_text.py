"""Parameters and environment variables as people type them: `name = values`, one to a line."""

import ast
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

_WORDS = {"true": True, "false": False, "null": None}
_BARE_TEXT = re.compile(r"[A-Za-z_][\w.:/-]*")


def read_params(text: str) -> dict[str, list[Any]]:
    return {name: read_values(values) for name, values in _assignments(text, "n = 128, 512")}


def read_env(text: str) -> dict[str, str]:
    pairs = _assignments(re.sub(r"(?m)^[ \t]*export +", "", text), "CUDA_LAUNCH_BLOCKING=1")
    return {name: _unquoted(value) for name, value in pairs}


def read_values(text: str) -> list[Any]:
    """Values with commas between them, in Python's or JSON's spelling. A word needs no quotes."""
    if match := re.search(r"(?<![\w\"'])torch\.(\w+)", text):
        raise ValueError(f"values are plain data: write {match[1]}, and use getattr(torch, name) in the code")
    try:
        values = json.loads(f"[{text}]")
    except (ValueError, RecursionError):
        values = _python_values(text)
    # As in a job file, one list is the list of values.
    return list(
        values[0] if len(values) == 1 and isinstance(values[0], list) and text.strip()[0] == "[" else values
    )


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
    return value.isprintable() and value == _unquoted(value.strip())


def _assignments(text: str, example: str) -> Iterator[tuple[str, str]]:
    seen = set()
    for number, line in enumerate(text.split("\n"), 1):
        name, equals, value = (part.strip() for part in line.partition("="))
        if not (name or equals) or name.startswith("#"):
            continue
        if not equals:
            raise ValueError(f"line {number} should look like {example}")
        if name in seen:
            raise ValueError(f"line {number} gives {name} a second time")
        seen.add(name)
        yield name, value


def _unquoted(value: str) -> str:
    if len(value) < 2 or value[0] != value[-1] or value[0] not in "\"'":
        return value
    try:
        return str(json.loads(value))
    except ValueError:
        return value[1:-1]


def _python_values(text: str) -> list[Any]:
    try:
        return list(_value(ast.parse(f"[{text}]", mode="eval").body))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise ValueError(
            f"cannot read {text[:80]!r}: put commas between values, and quotes around text"
        ) from None


def _value(node: ast.expr) -> Any:
    if isinstance(node, ast.List | ast.Tuple):
        return [_value(item) for item in node.elts]
    if not isinstance(node, ast.Constant) and _BARE_TEXT.fullmatch(
        word := ast.unparse(node).replace(" - ", "-")
    ):
        return _WORDS.get(word.lower(), word)
    return json.loads(json.dumps(ast.literal_eval(node)))
