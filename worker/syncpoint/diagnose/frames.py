"""Picks out of a stack, and out of a chain of operators, the parts that tell a reader something."""

import re
from collections.abc import Sequence

from syncpoint.contract.diagnosis import Frame
from syncpoint.diagnose.observation import Place

_PLUMBING_FILE = re.compile(
    r"torch/(_tensor|_ops|_jit_internal|_compile|nn/modules/(module|container)|utils/_contextlib"
    r"|autograd/(__init__|graph|function))\.py|torch/(_dynamo|_functorch|_inductor|fx)/|contextlib\.py"
)
_PLUMBING_FUNCTION = re.compile(r"<locals>\.(\w*wrap\w*|inner|decorate\w*)$")
_PLUMBING_OPERATORS = {
    f"aten::{name}" for name in ("_local_scalar_dense", "item", "is_nonzero", "to", "_to_copy", "copy_")
}


def _telling_stack(place: Place | None) -> list[Place]:
    return [
        frame
        for frame in (place.stack if place else [])
        if frame.is_users
        or not (_PLUMBING_FILE.match(frame.file) or _PLUMBING_FUNCTION.search(frame.function))
    ]


def shown_stack(place: Place | None) -> list[Frame]:
    return [frame.frame() for frame in _telling_stack(place)]


def library_frames(place: Place | None) -> list[Place]:
    """Beneath the user's innermost line."""
    stack = _telling_stack(place)
    return stack[max((index + 1 for index, frame in enumerate(stack) if frame.is_users), default=0) :]


def library_frame(place: Place | None) -> Place | None:
    """The innermost, but another library's before torch's own: that is the code which could change."""
    frames = library_frames(place)
    return next(
        (frame for frame in frames[::-1] if not frame.file.startswith("torch/")),
        frames[-1] if frames else None,
    )


def operator_label(operators: Sequence[str], in_backward: bool = False) -> str | None:
    """The operator called and, if it tells more, the one within: `aten::index > aten::nonzero`."""
    named = [name for name in operators if "::" in name and not name.startswith("torch::autograd")]
    nodes = [name for name in operators if in_backward and ("Backward" in name or "autograd::" in name)]
    inner = [name for name in named[1:] if name not in _PLUMBING_OPERATORS and "::_" not in name]
    parts = [*nodes[:1], *named[:1], *inner[-1:]] or operators[-1:]
    return " > ".join(dict.fromkeys(parts)) or None
