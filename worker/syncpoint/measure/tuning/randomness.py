"""Makes random layers and datasets comparable between two processes, for a check and never for a timing.

One seed does not give the same dropout mask in another dtype, layout or attention kernel. So a check turns
dropout off, and has compiled code and a DataLoader's workers draw what the plain code would.
"""

import functools
import random
import sys
import zlib
from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional
from torch.utils.data._utils import fetch

_DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout")
# The position of dropout_p among the arguments of scaled_dot_product_attention.
_DROPOUT_POSITION = 4


class Derandomizer:
    def __init__(self) -> None:
        # Whether the code is any different for it, in which case this process cannot be timed.
        self.has_changed_anything = False

    def install(self, will_compile: bool) -> None:
        for name in _DROPOUTS:
            setattr(functional, name, self._dropout)
        attend = functional.scaled_dot_product_attention

        def attend_without_dropout(*args: Any, **kwargs: Any) -> torch.Tensor:
            if len(args) > _DROPOUT_POSITION:
                self._note(args[_DROPOUT_POSITION])
                args = (*args[:_DROPOUT_POSITION], 0.0, *args[_DROPOUT_POSITION + 1 :])
            self._note(kwargs.pop("dropout_p", 0))
            return attend(*args, **kwargs)

        functional.scaled_dot_product_attention = attend_without_dropout
        fetcher: Any = fetch._MapDatasetFetcher
        fetcher.fetch = self._seeded_by_index(fetcher.fetch)
        if will_compile:
            from torch._inductor import config

            config.fallback_random = True

    def _dropout(
        self, input: torch.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
    ) -> torch.Tensor:
        self._note(p and training)
        return input

    def _note(self, is_random: object) -> None:
        if is_random and not torch.compiler.is_compiling():
            self.has_changed_anything = True

    def _seeded_by_index(self, fetch_batch: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        @functools.wraps(fetch_batch)
        def fetching(fetcher: Any, indices: Any) -> Any:
            # Seeding takes time, so no process with a DataLoader is both checked and timed.
            self.has_changed_anything = True
            generators = [(random.getstate(), random.setstate, random.seed)]
            own: Any = torch.default_generator
            generators.append((own.get_state(), own.set_state, own.manual_seed))
            if numpy := sys.modules.get("numpy"):
                generators.append((numpy.random.get_state(), numpy.random.set_state, numpy.random.seed))
            for _, _, seed in generators:
                seed(zlib.crc32(repr(indices).encode()))
            try:
                return fetch_batch(fetcher, indices)
            finally:
                for state, restore, _ in generators:
                    restore(state)

        return fetching
