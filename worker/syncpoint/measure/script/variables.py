"""Lists a paused script's variables, by which modules and leaks are named."""

import ctypes
import inspect
import sys
from collections.abc import Iterable
from types import FrameType, FunctionType, ModuleType

from syncpoint.measure.script.users_files import UsersFiles
from syncpoint.measure.workloads.checkout import loaded_files


def of_script(frames: Iterable[FrameType], files: UsersFiles) -> dict[str, object]:
    """Returns those of its running functions, its globals, and those of its own modules, as `module.name`."""
    found: dict[str, object] = {}
    for frame in reversed([one for one in frames if files.name_of(one.f_code.co_filename)]):
        found = _locals(frame) | found
    found |= {name: value for name, value in vars(sys.modules["__main__"]).items() if name not in found}
    for module, file in loaded_files().items():
        if files.name_of(file):
            found |= {f"{module}.{name}": value for name, value in vars(sys.modules[module]).items()}
    return {
        name: value
        for name, value in found.items()
        if not (name.endswith("__") or issubclass(type(value), ModuleType | FunctionType | type))
    }


def _locals(frame: FrameType) -> dict[str, object]:
    variables = dict(snapshot := frame.f_locals)
    if sys.version_info < (3, 13) and frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        # Python has copied them into a dict on the frame, which would keep this step's tensors alive. It
        # would also copy them again at each traced line, until it is told that they have been written back.
        snapshot.clear()
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), 0)
    return variables
