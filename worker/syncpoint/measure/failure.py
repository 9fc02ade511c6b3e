"""Converts an exception to a `Failure`, whose message names the cause and the benchmark's own line."""

import os
import platform
import sys
import traceback
from pathlib import Path

import torch

from syncpoint.measure.script.users_files import UsersFiles
from syncpoint.measure.workloads.checkout import Checkout
from syncpoint.protocol.failures import BenchmarkError, Failure, FailureKind, SkippedError, causes_of
from syncpoint.snippets.pasted import SOURCE_NAMES

_OUR_FRAMES = (str(Path(__file__).parents[1]) + "/", "<frozen importlib", "<frozen runpy")
_MAX_MESSAGE_CHARACTERS = 1_000
_MAX_TRACEBACK_CHARACTERS = 20_000

_LATE_REPORT = (
    "The GPU reports errors late, so an earlier line may be the cause. "
    "Set CUDA_LAUNCH_BLOCKING=1 in env to find it."
)
_NO_GPU = "This worker has no GPU. Use `device` in place of CUDA-only calls, or start a GPU worker."
_HINTS = {
    "illegal memory access": _LATE_REPORT,
    "device-side assert": _LATE_REPORT,
    "invalid device ordinal": 'A benchmark sees one GPU, which is "cuda" or "cuda:0".',
}
_CPU_HINTS = {
    "not compiled with CUDA": _NO_GPU,
    "No CUDA GPUs are available": _NO_GPU,
    "Found no NVIDIA driver": _NO_GPU,
    "dummy base class": _NO_GPU,
}
_SNIPPET_HINTS = {
    "' is not defined": "Only torch, device and the parameters are given: import the rest in the set-up.",
}
# Where pip knows a module by another name.
_PACKAGES = {
    "PIL": "pillow",
    "cv2": "opencv-python",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}


def describe(error: BaseException, checkout: Checkout | None = None) -> Failure:
    if isinstance(error, SkippedError):
        return Failure("skipped", str(error))
    if isinstance(error, BenchmarkError):
        return Failure("invalid", str(error), causes=causes_of(str(error)))
    report = traceback.TracebackException.from_exception(error)
    _hide_our_frames(report)
    kind, cause = _cause(error, is_script=isinstance(checkout, UsersFiles))
    on_gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "").startswith("GPU-")
    hints = _HINTS | ({} if on_gpu else _CPU_HINTS) | ({} if checkout else _SNIPPET_HINTS)
    hint = next((hint for sign, hint in hints.items() if sign in str(report)), "")
    if (
        isinstance(error, ModuleNotFoundError)
        and error.name
        and error.name.partition(".")[0] not in sys.modules
    ):
        hint = _how_to_get(error.name.partition(".")[0], checkout)
    message = f"{cause[:_MAX_MESSAGE_CHARACTERS]}{_location(error, report, checkout)}" + (
        hint and f". {hint}"
    )
    root = f"{checkout.root}/" if checkout else ""
    formatted = "".join(report.format()).replace(root, "")[-_MAX_TRACEBACK_CHARACTERS:]
    return Failure(kind, message.replace(root, ""), formatted, causes_of(cause))


def _how_to_get(module: str, checkout: Checkout | None) -> str:
    if checkout and (folder := checkout.folder_with(module)):
        return f'The repository has it: add "{folder}" to import-roots in [tool.syncpoint].'
    is_a_suite = checkout and not isinstance(checkout, UsersFiles)
    other_way = (
        "list it in the file that `requirements` names in [tool.syncpoint]"
        if is_a_suite
        else "start that worker with --python and an environment that has it"
    )
    return (
        f"Install it on the worker's host, {platform.node()}, with: {sys.executable} -m pip install "
        f"{_PACKAGES.get(module, module)}. Or {other_way}."
    )


def _cause(error: BaseException, is_script: bool) -> tuple[FailureKind, str]:
    name = type(error).__name__
    if isinstance(error, SyntaxError):
        return "syntax", f"{name}: {error.msg}"
    if isinstance(error, SystemExit) and is_script:
        how = (
            f"with status {error.code}" if isinstance(error.code, int) else f"with the message: {error.code}"
        )
        return "exit", f"The script exited {how}"
    if isinstance(error, SystemExit):
        return "exit", f"SystemExit: the code called sys.exit({error.code!r})"
    if isinstance(error, StopIteration) and not is_script:
        return "exception", "StopIteration: the statements run many times, and an iterator ran out"
    text = str(error).strip()
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in text:
        return "out_of_memory", f"Out of memory. {name}: {_first_sentences(text, 3)}".rstrip(": ")
    if text.startswith("CUDA error"):
        return "cuda", f"{name}: {text.splitlines()[0]}"
    return "exception", f"{name}: {text}" if text else name


def _first_sentences(text: str, count: int) -> str:
    return ". ".join(text.split(". ")[:count])


def _location(error: BaseException, report: traceback.TracebackException, checkout: Checkout | None) -> str:
    locations = [(frame.filename, frame.lineno) for frame in report.stack]
    if isinstance(error, SyntaxError):
        locations.append((error.filename or "", error.lineno))
    for filename, line in reversed(locations):
        if filename in SOURCE_NAMES:
            return f" ({filename.strip('<>')}, line {line})"
        if checkout and (name := checkout.name_of(filename)):
            return f" ({name}:{line})"
    return ""


def _hide_our_frames(report: traceback.TracebackException) -> None:
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_OUR_FRAMES)]
    for earlier in (report.__cause__, report.__context__):
        if earlier is not None:
            _hide_our_frames(earlier)
