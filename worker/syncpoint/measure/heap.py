"""Keeps the luck of the host's memory layout out of a comparison."""

import ctypes
import os
import random

# Of two, in bytes.
_PADDING_POWERS, _PADDING_BLOCKS = (4, 16), 500
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# The largest that glibc takes for each.
_NEVER_TRIM, _LARGEST_HEAP_BLOCK = 2**31 - 1, 32 * 2**20


def scatter() -> list[bytearray]:
    """Forks of one parent have one layout, which could favour a side in every round. Keep what it returns."""
    chance = random.Random()
    blocks = [bytearray(round(2 ** chance.uniform(*_PADDING_POWERS))) for _ in range(_PADDING_BLOCKS)]
    return chance.sample(blocks, len(blocks) // 2)


def keep_freed_memory() -> None:
    """glibc hands freed tensors back to the kernel only if they happen to lie at the top of its heap.

    Faulting them in again made one process of a CPU training step 40% slower than the next.
    """
    is_tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if not is_tuned and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_TRIM_THRESHOLD, _NEVER_TRIM)
        mallopt(_M_MMAP_THRESHOLD, _LARGEST_HEAP_BLOCK)
