"""Gives the measuring process what Python 3.10 lacks. The rest of Syncpoint needs 3.11."""

import functools
import inspect
import linecache
import sys
import warnings
from types import CodeType
from typing import TYPE_CHECKING, NoReturn, TypeVar

__all__ = ["SAFE_PATH", "Self", "assert_never", "qualified_name"]

SAFE_PATH: bool = getattr(sys.flags, "safe_path", False)

if TYPE_CHECKING:
    from typing_extensions import Self, assert_never
else:
    Self = TypeVar("Self")

    def assert_never(value: NoReturn) -> NoReturn:
        raise AssertionError(f"This value has no case: {value!r}")


def qualified_name(code: CodeType) -> str:
    """Returns a name such as `Normal.sample`. A diagnosis recognises library code by it."""
    if sys.version_info >= (3, 11):
        return code.co_qualname
    return qualified_name_from_source(code)


def qualified_name_from_source(code: CodeType) -> str:
    """Code that has no source keeps its plain name."""
    names = _qualified_names("".join(linecache.getlines(code.co_filename)))
    return names.get((code.co_firstlineno, code.co_name), code.co_name)


@functools.cache
def _qualified_names(source: str) -> dict[tuple[int, str], str]:
    """By each function's first line and plain name."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            pending = [(compile(source, "<source>", "exec", dont_inherit=True), "")]
    except (SyntaxError, ValueError):
        return {}
    names = {}
    for outer, prefix in pending:
        for code in (one for one in outer.co_consts if isinstance(one, CodeType)):
            names[code.co_firstlineno, code.co_name] = name = prefix + code.co_name
            # A class's body has no locals of its own.
            pending.append(
                (code, f"{name}.<locals>." if code.co_flags & inspect.CO_NEWLOCALS else f"{name}.")
            )
    return names
