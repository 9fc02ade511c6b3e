"""Empties the GPU's L2 cache of a benchmark's data."""

import torch

# The cache does not evict strictly in order, so writing just its size leaves some lines behind.
_CACHE_SIZES = 4


class L2Flush:
    def __init__(self) -> None:
        before = torch.cuda.memory_allocated()
        cache_bytes = torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size
        self._buffer = torch.empty(_CACHE_SIZES * cache_bytes // 4, dtype=torch.int32, device="cuda")
        self.allocated_bytes = torch.cuda.memory_allocated() - before
        self.address = self._buffer.data_ptr()

    def __call__(self) -> None:
        self._buffer.zero_()
