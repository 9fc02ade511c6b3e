"""Holds every difference between the versions of torch that can measure. Importing it refuses an older one.

docs/versions.md lists them for users.
"""

import ctypes
import functools
import re
import sys
import traceback
from types import CodeType
from typing import Any, Literal

import torch

# A nightly has the number of the release that it leads to, so a feature is looked for wherever it can be.
_RELEASE = tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))
if _RELEASE < (2, 6):
    raise ImportError(
        f"Measuring needs torch 2.6 or later, and this is {torch.__version__}. "
        f"Run `{sys.executable} -m pip install --upgrade torch`."
    )

# In the reason why the compiler gave up on a function. torch 2.6 uses the second name.
RECOMPILE_LIMIT = re.compile(r"recompile.limit|cache_size_limit", re.IGNORECASE)

# Up to 2.10 the reason for skipping CUDA graphs goes to this logger, which passes nothing to its parents.
HIDDEN_CUDA_GRAPH_LOGGER = "torch._inductor.cudagraph_utils.__perf_hints"

# Why the profiler has no record of a launch that waits for room in the queue, if it has none.
FULL_QUEUE_UNSEEN = (
    f"the profiler of torch {torch.__version__} does not record it (torch 2.7 with CUDA 12 does)"
    if _RELEASE < (2, 7) or (torch.version.cuda or "").startswith("11.")
    else None
)

# From torch/csrc/dynamo/extra_state.h of 2.6.
_SKIP_CODE, _SKIP_CODE_RECURSIVE = 1, 2
_MOST_CODE_SLOTS = 255


def uses_tf32(kind: Literal["matmul", "convolution"]) -> bool:
    """Says whether the settings let CUDA do this kind of float32 operator in TF32."""
    backends: Any = torch.backends
    if not hasattr(backends, "fp32_precision"):
        # Before 2.9.
        return bool((backends.cuda.matmul if kind == "matmul" else backends.cudnn).allow_tf32)
    # `allow_tf32` raises once a benchmark has set the newer flags; these can always be read.
    own = (backends.cuda.matmul,) if kind == "matmul" else (backends.cudnn.conv, backends.cudnn)
    precisions = (backend.fp32_precision for backend in (*own, backends))
    return next((precision for precision in precisions if precision != "none"), "ieee") == "tf32"


def is_dynamo_compilation(callback_arguments: tuple[Any, ...]) -> bool:
    """Is for the compiler's start callback, which also runs for a backward graph or a CUDA graph."""
    if callback_arguments:
        return bool(callback_arguments[0].callback_trigger.name == "DYNAMO")
    # Before 2.8 a callback is told nothing.
    return any(frame.f_code.co_name == "compile_inner" for frame, _ in traceback.walk_stack(sys._getframe()))


def skip_compiling(code: CodeType, with_callees: bool) -> None:
    """Has torch.compile run the code as it is, without importing the compiler."""
    frames: Any = torch._C._dynamo.eval_frame
    if hasattr(frames, "set_code_exec_strategy"):
        skip, default = frames._FrameAction.SKIP, frames._FrameAction.DEFAULT
        frames.set_code_exec_strategy(
            code, frames._FrameExecStrategy(skip, skip if with_callees else default)
        )
    elif with_callees:
        # torch 2.6 has a mark for that, which it keeps in a slot of the code object, but no call to set it.
        _code_slot_function("Set")(
            ctypes.py_object(code), _dynamos_slot(), ctypes.c_void_p(_SKIP_CODE_RECURSIVE)
        )
    else:
        frames.skip_code(code)


@functools.cache
def _dynamos_slot() -> ctypes.c_ssize_t:
    """Finds it by marking a new code object. A debugger may have taken other slots first."""
    frames: Any = torch._C._dynamo.eval_frame
    frames.skip_code(probe := compile("", "<probe>", "exec"))
    mark, read = ctypes.c_void_p(), _code_slot_function("Get")
    for slot in map(ctypes.c_ssize_t, range(_MOST_CODE_SLOTS)):
        read(ctypes.py_object(probe), slot, ctypes.byref(mark))
        if mark.value == _SKIP_CODE:
            return slot
    raise RuntimeError(f"torch {torch.__version__} has no known way to keep code from its compiler.")


def _code_slot_function(verb: Literal["Get", "Set"]) -> Any:
    prefix = "PyUnstable_Code" if sys.version_info >= (3, 12) else "_PyCode"
    return ctypes.pythonapi[f"{prefix}_{verb}Extra"]
