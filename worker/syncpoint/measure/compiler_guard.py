"""Keeps torch.compile away from our hooks.

Within a compiled function it compiles every frame that starts, a trace function's included.
`torch.compiler.disable` would import the compiler, which takes seconds.
"""

from collections.abc import Callable
from types import CodeType, FunctionType

from syncpoint.measure.torch_versions import skip_compiling


def hide_from_compiler(*classes: type) -> None:
    """Hides their methods, and all that those call."""
    members = [member for owner in classes for member in vars(owner).values()]
    codes = [member.__code__ for member in members if isinstance(member, FunctionType)]
    while codes:
        code = codes.pop()
        skip_compiling(code, with_callees=True)
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]


def hide_wrapper_from_compiler(wrapper: Callable[..., object]) -> None:
    """What it calls is compiled as it would be without the wrapper."""
    skip_compiling(wrapper.__code__, with_callees=False)
