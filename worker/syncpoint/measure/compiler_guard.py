"""Keeps torch.compile away from our hooks.

Within a compiled function it compiles every frame that starts, a trace function's included.
`torch.compiler.disable` would import the compiler, which takes seconds.
"""

from collections.abc import Callable
from types import CodeType, FunctionType

import torch


def hide_from_compiler(*classes: type) -> None:
    """Hides their methods, and all that those call."""
    members = [member for owner in classes for member in vars(owner).values()]
    codes = [member.__code__ for member in members if isinstance(member, FunctionType)]
    while codes:
        code = codes.pop()
        _skip(code, with_callees=True)
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def hide_wrapper_from_compiler(wrapper: Callable[..., object]) -> None:
    """What it calls is compiled as it would be without the wrapper."""
    _skip(wrapper.__code__, with_callees=False)


def _skip(code: CodeType, with_callees: bool) -> None:
    frames = torch._C._dynamo.eval_frame
    skip, default = frames._FrameAction.SKIP, frames._FrameAction.DEFAULT
    frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip if with_callees else default))
