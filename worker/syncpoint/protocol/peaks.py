"""The most that a GPU was measured to do."""

from dataclasses import dataclass

from syncpoint.protocol.codec import Tagged


@dataclass(frozen=True)
class Peaks(Tagged):
    # FLOPs a second in a matmul of random values, by dtype. "tf32" is float32 on tensor cores.
    flops: dict[str, float]
    # The same for zeros, which draw less power and so can run at a higher frequency.
    flops_on_zeros: dict[str, float]
    # Bytes a second: of the GPU's memory, of its L2 cache, and between it and pinned host memory.
    memory: float
    cache: float
    transfer: float
    cache_bytes: int
    shortest_kernel_seconds: float
