"""Defines the cell magic `%%syncpoint`."""

import contextlib
import inspect
import re
import sys
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class, no_var_expand

from syncpoint.contract.result import Note
from syncpoint.local.first_lines import first_lines_only
from syncpoint.local.measuring import measure
from syncpoint.local.results import LocalResult
from syncpoint.measure.workloads import cell as cells
from syncpoint.measure.workloads.live import cell_label

_OPTIONS = list(inspect.signature(measure).parameters)[1:]
_EXAMPLE = "as in: %%syncpoint budget=2, items=len(x)"


@magics_class
class SyncpointMagics(Magics):
    @no_var_expand
    @cell_magic
    def syncpoint(self, line: str, cell: str) -> LocalResult:
        """Runs the cell many times with the notebook's variables, and reports where its time goes.

        The first line takes the keyword arguments of `syncpoint.local.measure`:

            %%syncpoint budget=2, items=len(x)
            loss = model(x).sum()
            loss.backward()

        The result is the cell's value, so `_` has it afterwards.
        """
        # IPython leaves a frame with this variable out of tracebacks.
        __tracebackhide__ = True
        shell: Any = self.shell
        options, number = _options(line, shell.user_ns), _running_cell() or shell.execution_count
        # Lines keep the numbers that the editor shows, where the magic's own is the first.
        blank_lines = len(cell) - len(cell.lstrip())
        code = "\n" * (1 + cell[:blank_lines].count("\n")) + shell.transform_cell(cell)
        file = shell.compile.cache(code, number)
        tree = shell.compile.ast_parse(code, file)
        if not tree.body:
            raise UsageError("%%syncpoint has no code to time. Put it on the lines below.")
        with contextlib.ExitStack() as stack:
            call, restored = stack.enter_context(cells.as_callable(tree, file, shell.user_ns))
            stack.enter_context(first_lines_only())
            result = measure(call, **{"name": f"In[{number}]", **options})
        if restored:
            message = f"Each call starts with the value that {', '.join(restored)} had before this cell."
            result.notes.insert(0, Note(kind="restored", message=message))
        return result


def _options(line: str, scope: dict[str, object]) -> dict[str, Any]:
    try:
        code = compile(f"(lambda **options: options)({line}\n)", "<%%syncpoint>", "eval")
        if line.strip() and not re.match(r"\s*(\w+\s*=|\*\*|#)", line):
            raise SyntaxError
    except SyntaxError:
        raise UsageError(
            f"%%syncpoint takes keyword arguments with commas between them, {_EXAMPLE}"
        ) from None
    options: dict[str, Any] = eval(code, scope)
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise UsageError(f"%%syncpoint has no option {unknown[0]}. It has: {', '.join(_OPTIONS)}.")
    return options


def _running_cell() -> int | None:
    """Returns its number. IPython's own count is one ahead in some versions."""
    frame = sys._getframe().f_back
    while frame:
        if label := cell_label(frame.f_code.co_filename):
            return int(re.sub(r"\D", "", label) or 0)
        frame = frame.f_back
    return None
