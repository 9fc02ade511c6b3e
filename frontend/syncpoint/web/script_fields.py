"""Converts between a script and the submit form's fields for it."""

import re
import shlex
from collections.abc import Mapping
from typing import Any

from syncpoint.contract.fields import MAX_CODE_CHARACTERS
from syncpoint.contract.script_text import decoded
from syncpoint.snippets import pasted

# Each has the prefix script_, or against_script_.
NAMES = ("code", "file", "args", "step", "steps")
_MODULE = re.compile(r"-m\s+(.*)")


def written(script: Mapping[str, Any]) -> dict[str, Any]:
    fields = {name: script.get(name, "") for name in NAMES} | {"args": shlex.join(script.get("args", []))}
    return fields | ({"file": f"-m {script['module']}"} if "module" in script else {})


def document(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Takes the fields that are filled, and leaves their checks to the job's own validation."""
    script = dict(fields)
    if found := _MODULE.fullmatch(script.get("file") or ""):
        script |= {"file": None, "module": found[1]}
    return script


def arguments(text: str) -> str:
    if re.match(r"\s*(\S*/)?(python[\d.]*|torchrun)\s", text):
        raise ValueError("should be only what follows the script's name, such as --epochs 1")
    return text


def code(text: str) -> str:
    """Returns valid Python as it is, and otherwise without prompts, fences or a common indentation."""
    return pasted.parse(text, "<form>")[1]


def of_upload(name: str, content: bytes) -> str:
    """Returns the file's code. Raises ValueError."""
    if name.lower().endswith(".ipynb"):
        raise ValueError("is a notebook. Export it first: jupyter nbconvert --to script NOTEBOOK")
    text = decoded(content)
    if "\0" in text:
        raise ValueError("is not Python source in UTF-8, since it has NUL characters")
    if not text.strip():
        raise ValueError("is empty")
    if len(text) > MAX_CODE_CHARACTERS:
        raise ValueError(f"has more than the limit of {MAX_CODE_CHARACTERS:,} characters")
    return text
