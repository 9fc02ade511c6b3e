"""Collects the warnings of kineto, the library behind torch's profiler.

When CUPTI refuses to trace, the profiler raises nothing: it logs the error and returns an empty trace.
No log level shows warnings without a few routine lines for each session, so its log is taken out of
standard error here, and stays out of the benchmark's output.
"""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator

# For KINETO_LOG_LEVEL. CUPTI's errors are logged as warnings.
WARNING_LEVEL = "2"

_LINE = re.compile(rb"(VERBOSE|INFO|WARNING|STAGE|ERROR|USDT):\d{4}-\d\d-\d\d [\d:]+ \d+:\d+ \S+\] (.*)\n")
# torch says this of any host tensor that is older than a session which records memory.
_UNKNOWN_BLOCK = re.compile(rb"\[W[^\]]*CPUAllocator\.cpp:\d+\] Memory block of unknown size.*\n")
_MOST_KEPT = 20

# Kept for the whole process, since a failure to start CUPTI is logged only for the first session.
warnings: list[str] = []


@contextlib.contextmanager
def captured() -> Iterator[None]:
    """Takes kineto's log out of standard error. Anything else written there is passed on afterwards."""
    with tempfile.TemporaryFile() as log, os.fdopen(os.dup(2), "wb") as standard_error:
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(standard_error.fileno(), 2)
            log.seek(0)
            standard_error.write(_UNKNOWN_BLOCK.sub(b"", _LINE.sub(_keep_warning, log.read())))


def _keep_warning(line: re.Match[bytes]) -> bytes:
    message = line[2].decode(errors="replace")
    if line[1] in (b"WARNING", b"ERROR") and message not in warnings and len(warnings) < _MOST_KEPT:
        warnings.append(message)
    return b""
