"""Makes the workload of the function and the arguments that a test hands to the `benchmark` fixture."""

import contextlib
import dataclasses
import inspect
import keyword
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import torch

from syncpoint.measure.workloads import base, suite
from syncpoint.measure.workloads.checkout import Checkout


@dataclass
class Call:
    target: Callable[..., object]
    args: Sequence[object]
    kwargs: Mapping[str, object]
    # These two are pedantic's, and run around each call.
    setup: Callable[[], Any] | None = None
    teardown: Callable[..., object] | None = None
    is_pedantic: bool = False


class Rounds:
    """Runs `setup` and `teardown` between the calls, and keeps the next call's arguments in `scope`."""

    def __init__(self, call: Call) -> None:
        self._call, self._is_unused = call, True
        self._stream = torch.cuda.current_stream() if torch.cuda.is_initialized() else None
        self.scope: dict[str, Any] = {"call": call.target}
        # At once, since a check of the outputs reads the arguments before it makes the call.
        self._set_up()

    def prepare(self) -> None:
        if self._is_unused:
            self._is_unused = False
            return
        # The kernel trace prepares on a stream of its own, where autograd would then run the backward pass.
        with torch.cuda.stream(self._stream) if self._stream else contextlib.nullcontext():
            self.tear_down()
            self._set_up()
        if self._stream:
            torch.cuda.synchronize()

    def tear_down(self) -> None:
        if self._call.teardown:
            self._call.teardown(*self.scope["args"], **self.scope["kwargs"])

    def _set_up(self) -> None:
        call = self._call
        # The last call's arguments go first, or two sets would count in the peak memory.
        self.scope.update(args=call.args, kwargs=call.kwargs)
        if call.setup and (made := call.setup()):
            if call.args or call.kwargs:
                raise TypeError("pedantic takes args and kwargs, or a setup that returns them, but not both")
            self.scope["args"], self.scope["kwargs"] = made


def workload_of(call: Call, rounds: Rounds | None, checkout: Checkout) -> base.Workload:
    target = call.target
    is_users = isinstance(target, FunctionType) and checkout.name_of(target.__code__.co_filename)
    text, scope = ("call(*args, **kwargs)", rounds.scope) if rounds else _spelled_out(call)
    # Not the arguments of a round, which this would keep alive.
    arguments = {} if rounds else {name: value for name, value in scope.items() if value is not target}
    if rounds or call.args or call.kwargs or not is_users:
        timed = suite.at_line(text, scope, *_users_line(checkout))
    else:
        timed = target
    workload = base.of_checkout(timed, checkout, suite.named_by(target) | arguments)
    if not rounds:
        return workload

    def evaluate() -> object:
        rounds.prepare()
        return timed()

    observable = dataclasses.replace(workload.observable, evaluate=evaluate)
    return dataclasses.replace(workload, prepare=rounds.prepare, observable=observable)


def _spelled_out(call: Call) -> tuple[str, dict[str, Any]]:
    """Returns the call as code, with its variables. Outputs, models and memory are named after those."""
    target = call.target
    function, signed = ("model", target.forward) if isinstance(target, torch.nn.Module) else ("call", target)
    names: list[str] = []
    with contextlib.suppress(TypeError, ValueError):
        parameters = inspect.signature(signed).parameters
        names = [one.name for one in parameters.values() if one.kind <= one.POSITIONAL_OR_KEYWORD]
    names = names[: len(call.args)]
    names += [f"argument{number}" for number in range(len(names) + 1, len(call.args) + 1)]
    every = [function, *names, *call.kwargs]
    if len(set(every)) < len(every) or not all(map(_is_a_variable, every)):
        return "call(*args, **kwargs)", {"call": target, "args": call.args, "kwargs": call.kwargs}
    listed = ", ".join([*names, *(f"{name}={name}" for name in call.kwargs)])
    values = (target, *call.args, *call.kwargs.values())
    return f"{function}({listed})", dict(zip(every, values, strict=True))


def _is_a_variable(name: str) -> bool:
    return name.isidentifier() and name.isascii() and not keyword.iskeyword(name) and name[:2] != "__"


def _users_line(checkout: Checkout) -> tuple[str, int]:
    """Returns the line that called the fixture."""
    lines = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(sys._getframe())]
    return next((one for one in lines if checkout.name_of(one[0])), lines[0])
