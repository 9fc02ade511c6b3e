"""Turns a script's file into the text that a job holds, which a worker saves as UTF-8."""

import re
from importlib.util import decode_source

from syncpoint.contract.script import Script

# PEP 263: a comment on the first line, or on the second if the first has no code.
_CODING = re.compile(r"\A((?:[ \t\f]*(?:#.*)?\r?\n)??[ \t\f]*#.*?coding[:=][ \t]*)([-\w.]+)", re.ASCII)


def decoded(content: bytes) -> str:
    """Reads a file as Python would. Raises ValueError for one that Python would refuse."""
    try:
        return decode_source(content)
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise ValueError(f"cannot be read as Python source ({error}). Save it as UTF-8") from None


def as_utf8(script: Script) -> Script:
    """Corrects a coding line, by which Python would misread the saved file's non-ASCII characters."""
    code = (script.code or "").removeprefix("\ufeff")
    if not (found := _CODING.match(code)) or found[2].lower() == "utf-8":
        return script
    return script.model_copy(update={"code": f"{found[1]}utf-8{code[found.end() :]}"})
