"""Picks the informative parts out of a stack, and out of a chain of operators."""

import re
from collections.abc import Sequence

from syncpoint.contract.diagnosis import Frame
from syncpoint.protocol.trace import StackFrame

_PLUMBING_FILE = re.compile(
    r"torch/(_tensor|_ops|_jit_internal|_compile|nn/modules/(module|container)|utils/_contextlib"
    r"|autograd/(__init__|graph|function))\.py|torch/(_dynamo|_functorch|_inductor|fx)/|contextlib\.py"
)
_PLUMBING_FUNCTION = re.compile(r"<locals>\.(\w*wrap\w*|inner|decorate\w*)$")
_PLUMBING_OPERATORS = {
    f"aten::{name}" for name in ("_local_scalar_dense", "item", "is_nonzero", "to", "_to_copy", "copy_")
}


def _without_plumbing(innermost: StackFrame | None) -> list[StackFrame]:
    return [
        frame
        for frame in (innermost.stack if innermost else [])
        if frame.is_users
        or not (_PLUMBING_FILE.match(frame.file) or _PLUMBING_FUNCTION.search(frame.function))
    ]


def shown_stack(innermost: StackFrame | None) -> list[Frame]:
    return [_shown(frame) for frame in _without_plumbing(innermost)]


def shown_library_frame(innermost: StackFrame | None) -> Frame | None:
    return _shown(frame) if (frame := library_frame(innermost)) else None


def _shown(frame: StackFrame) -> Frame:
    return Frame.model_validate(frame, from_attributes=True)


def library_frames(innermost: StackFrame | None) -> list[StackFrame]:
    """Returns the frames beneath the user's innermost line."""
    stack = _without_plumbing(innermost)
    return stack[max((index + 1 for index, frame in enumerate(stack) if frame.is_users), default=0) :]


def library_frame(innermost: StackFrame | None) -> StackFrame | None:
    """Returns the innermost one, preferring another library's to torch's, since that code could change."""
    frames = library_frames(innermost)
    return next(
        (frame for frame in frames[::-1] if not frame.file.startswith("torch/")),
        frames[-1] if frames else None,
    )


def is_autotuning(operators: Sequence[str], frame: StackFrame | None) -> bool:
    """Takes those of a synchronize."""
    return any("convolution" in operator for operator in operators) or is_in_tritons_autotuner(frame)


def is_in_tritons_autotuner(frame: StackFrame | None) -> bool:
    return any(one.file == "triton/runtime/autotuner.py" for one in (frame.stack if frame else ()))


def is_compiled(operators: Sequence[str]) -> bool:
    return any("Compiled" in operator for operator in operators)


def operator_label(operators: Sequence[str], in_backward: bool = False) -> str | None:
    """Names the operator called and, if it says more, the one within: `aten::index > aten::nonzero`."""
    named = [name for name in operators if "::" in name and not name.startswith("torch::autograd")]
    nodes = [name for name in operators if in_backward and ("Backward" in name or "autograd::" in name)]
    inner = [name for name in named[1:] if name not in _PLUMBING_OPERATORS and "::_" not in name]
    parts = [*nodes[:1], *named[:1], *inner[-1:]] or operators[-1:]
    return " > ".join(dict.fromkeys(parts)) or None
