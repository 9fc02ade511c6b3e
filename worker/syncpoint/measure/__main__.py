"""Starts the fork server. It is run as a file, by any Python that has torch: Syncpoint need not be there."""

import gc
import sys
import types

if sys.version_info < (3, 10):  # noqa: UP036 (a team's own Python runs this file)
    sys.exit("Error: measuring needs Python 3.10 or later, and this is " + sys.version.split()[0])

# Python 2 must be able to parse this file, to get as far as that message.
descriptor, folders = sys.argv[1], sys.argv[2:]
# Python put this file's folder first, where our modules would hide a benchmark's own.
if not getattr(sys.flags, "safe_path", False):
    del sys.path[0]
# Only Syncpoint comes from the worker's installation, and none of the packages beside it.
sys.modules["syncpoint"] = types.ModuleType("syncpoint")
sys.modules["syncpoint"].__path__ = folders
# Importing torch is a third quicker without it. The fork server turns it back on.
gc.disable()

# First, since it refuses a torch so old that other imports would fail without saying why.
import syncpoint.measure.torch_versions  # noqa: E402, F401
from syncpoint.measure import forkserver  # noqa: E402

forkserver.main(int(descriptor))
