"""Saves and puts back the state of the global random generators, without starting CUDA."""

import random
import sys

import torch


class RandomState:
    def __init__(self) -> None:
        self._python = random.getstate()
        self._numpy = sys.modules["numpy.random"].get_state() if "numpy.random" in sys.modules else None
        self._torch = [generator.get_state() for generator in _torch_generators()]

    def restore(self) -> None:
        random.setstate(self._python)
        if self._numpy is not None:
            sys.modules["numpy.random"].set_state(self._numpy)
        generators = _torch_generators()
        for generator, state in zip(generators, self._torch, strict=False):
            generator.set_state(state)
        # CUDA has started since, so these go back to where they began.
        for generator in generators[len(self._torch) :]:
            generator.manual_seed(generator.initial_seed())

    def vary(self) -> None:
        """Sets another state, the same each time. torch.manual_seed would also seed an unstarted GPU."""
        self.restore()
        seed = random.getrandbits(32)
        for generator in _torch_generators():
            generator.manual_seed(seed)
        if self._numpy is not None:
            sys.modules["numpy.random"].seed(seed)


def _torch_generators() -> list[torch.Generator]:
    on_gpus = torch.cuda.default_generators if torch.cuda.is_initialized() else ()
    return [torch.default_generator, *on_gpus]
