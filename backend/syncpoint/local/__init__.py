"""Measures and compares live callables in the caller's own process. It needs torch, and no server.

    result = measure(lambda: model(x))
    verdict = compare(new, baseline).verdict

In IPython, `%load_ext syncpoint.local` adds the cell magic `%%syncpoint`.
"""

from typing import Any

from syncpoint.local.comparing import compare
from syncpoint.local.measuring import measure

__all__ = ["compare", "measure"]


def load_ipython_extension(shell: Any) -> None:
    # Imported here, since IPython is optional.
    from syncpoint.local.magic import SyncpointMagics

    shell.register_magics(SyncpointMagics)
