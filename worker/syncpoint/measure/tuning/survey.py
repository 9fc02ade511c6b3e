"""Notes what one call of the unchanged code does, from its operators and from hooks that last that long."""

import contextlib
import re
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any
from unittest import mock

import torch
from torch.distributions import Distribution
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.utils.data import dataloader

from syncpoint.measure.compiler_guard import hide_from_compiler
from syncpoint.measure.outputs import rounding
from syncpoint.measure.outputs.reachable import IsUsers
from syncpoint.protocol.tuning import Survey

# As they run, and not as they are called, since autocast converts their inputs in between.
_CONVOLUTION = re.compile(r"aten::(cudnn_convolution|_convolution)")
_ATTENTION = re.compile(r"aten::_scaled_dot_product_")
_COMPILED = ("Torch-Compiled Region", "CompiledFunction")
# Built-in functions whose effect a CUDA graph would lose.
_HOST_EFFECTS = {
    "the host's clock": re.compile(r"(time|monotonic|perf_counter)(_ns)?|date(time)?\.(now|utcnow|today)"),
    "what the call prints or writes": re.compile(r"print|open|\w+(IO|IOWrapper|Writer)\.write"),
}
_RANDOM = re.compile(r"aten::(rand|normal|uniform|bernoulli|multinomial|exponential|poisson|\w*dropout)")


class Surveyor:
    def __init__(self, device: torch.device) -> None:
        hide_from_compiler(Surveyor)
        self._device = device
        self.survey = Survey(has_bfloat16=device.type != "cuda" or torch.cuda.get_device_capability()[0] >= 8)
        # The ids of the modules that were called, and of the samplers of the DataLoaders that gave batches.
        self.modules, self.samplers = set[int](), set[int]()
        self._has_saved_for_backward = False

    @contextlib.contextmanager
    def watching(self, is_users: IsUsers) -> Iterator[None]:
        iterator = dataloader._BaseDataLoaderIter
        fetch, construct = iterator.__next__, Distribution.__init__

        def fetching(batches: Any) -> Any:
            self.samplers.add(id(batches._index_sampler))
            return fetch(batches)

        def constructing(distribution: Distribution, *args: Any, **kwargs: Any) -> None:
            construct(distribution, *args, **kwargs)
            self.survey.validates_distributions |= bool(distribution._validate_args)

        profiler = torch.autograd.profiler.profile(record_shapes=True)
        with (
            mock.patch.object(iterator, "__next__", fetching),
            mock.patch.object(Distribution, "__init__", constructing),
            register_module_forward_pre_hook(self._on_module),
            profiler,
            self._watching_built_ins(is_users),
        ):
            yield
        self._read(profiler)

    @contextlib.contextmanager
    def _watching_built_ins(self, is_users: IsUsers) -> Iterator[None]:
        def on_call(frame: FrameType, event: str, function: Any) -> None:
            if event == "c_call" and is_users(frame.f_code):
                name = function.__qualname__
                self.survey.host_state += [
                    what for what, names in _HOST_EFFECTS.items() if names.fullmatch(name)
                ]

        earlier = sys.getprofile()
        sys.setprofile(on_call)
        try:
            yield
        finally:
            sys.setprofile(earlier)

    def _on_module(self, module: torch.nn.Module, _: object) -> None:
        if not torch.compiler.is_compiling():
            self.modules.add(id(module))
            self._has_saved_for_backward |= torch.is_grad_enabled() and any(
                one is not None and one.requires_grad for one in module._parameters.values()
            )

    def _read(self, profiler: Any) -> None:
        survey, used = self.survey, set(rounding.precisions(profiler, self._device))
        names = {event.name() for event in profiler.kineto_results.events()}
        survey.matmuls, survey.convolutions, survey.attention = (
            sorted({precision for name, precision in used if pattern.match(name)})
            for pattern in (rounding.MATMUL, _CONVOLUTION, _ATTENTION)
        )
        survey.arithmetic = rounding.coarsest(precision for _, precision in used)
        survey.has_backward = any(name.startswith("autograd::engine::") for name in names)
        survey.builds_unused_graph = self._has_saved_for_backward and not survey.has_backward
        survey.is_compiled = any(name.startswith(_COMPILED) for name in names)
        survey.is_random = any(map(_RANDOM.match, names))
        survey.cudnn_benchmark = torch.backends.cudnn.benchmark
