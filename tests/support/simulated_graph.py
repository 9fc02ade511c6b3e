"""Stand-ins that let a measuring process on a CPU capture and replay a "CUDA graph", on a virtual clock.

As a real one does, the graph replays the same operators on the same memory, and no Python. It checks the code
that is handed back and what is made of its results, and says nothing about a real card.
"""

import contextlib
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from tests.support.virtual_clock import VIRTUAL_CLOCK

exec(VIRTUAL_CLOCK, _clock := {})
sleep = _clock["sleep"]


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self._operators, self.overwritten = [], []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("CUDA error: operation not permitted when stream is capturing")
        for argument, value in zip(operator._schema.arguments, args, strict=False):
            if argument.alias_info and argument.alias_info.is_write:
                self.overwritten += [(one, one.clone()) for one in tree_leaves(value)]
        result = operator(*args, **kwargs or {})
        if operator.namespace == "aten" and not operator.is_view:
            # Detached, since autograd takes over a gradient that nothing else refers to.
            kept = [one.detach() for one in tree_leaves(result) if isinstance(one, torch.Tensor)]
            self._operators.append((operator, args, kwargs or {}, kept))
        return result

    def replay(self):
        sleep(0.001)
        with torch.inference_mode(), torch.autocast("cpu", enabled=False):
            for operator, args, kwargs, kept in self._operators:
                made = [
                    one for one in tree_leaves(operator(*args, **kwargs)) if isinstance(one, torch.Tensor)
                ]
                for old, new in zip(kept, made, strict=True):
                    old.copy_(new)


@contextlib.contextmanager
def _capture(graph, stream):
    with graph:
        yield
    # A capture runs nothing.
    with torch.inference_mode():
        for tensor, before in reversed(graph.overwritten):
            tensor.copy_(before)


def _stream():
    return SimpleNamespace(wait_stream=lambda other: None)


vars(torch.cuda).update(
    CUDAGraph=Graph, graph=_capture, Stream=_stream, current_stream=_stream, stream=contextlib.nullcontext
)
