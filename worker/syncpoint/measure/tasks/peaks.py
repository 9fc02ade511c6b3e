"""Measures the most that the GPU can do, so that no table of cards is needed."""

import contextlib
from collections.abc import Callable

import torch

from syncpoint.measure.timers.gpu_call import GpuCall
from syncpoint.measure.timers.kernel_trace import KernelTracer
from syncpoint.protocol.peaks import Peaks

_DTYPES = ("float64", "float32", "tf32", "float16", "bfloat16", "float8_e4m3fn")
_SIDES = (1024, 2048, 4096, 8192)
# A matmul this long has reached the peak, and the next would take eight times as long.
_LONG_MATMUL_SECONDS = 0.004
_CALLS = 3
_COOLDOWN_SECONDS = 0.005
_LARGEST_BUFFER_BYTES = 2**30
_TRANSFER_BYTES = 2**25


def run() -> Peaks:
    cache_bytes = torch.cuda.get_device_properties(0).L2_cache_size
    one = torch.ones(1, device="cuda")
    shortest = _busy(one.zero_)
    pinned = torch.empty(_TRANSFER_BYTES, dtype=torch.uint8, pin_memory=True)
    on_gpu = pinned.cuda()
    copies = (lambda: on_gpu.copy_(pinned), lambda: pinned.copy_(on_gpu))
    return Peaks(
        flops=_matmul_peaks(torch.randn),
        flops_on_zeros=_matmul_peaks(torch.zeros),
        memory=_bandwidth(min(_LARGEST_BUFFER_BYTES, torch.cuda.mem_get_info()[0] // 8), shortest),
        cache=_bandwidth(cache_bytes // 6, shortest),
        transfer=_TRANSFER_BYTES / min(map(_busy, copies)),
        cache_bytes=cache_bytes,
        shortest_kernel_seconds=shortest,
    )


def _busy(call: Callable[[], object]) -> float:
    """Times it as `busy` is timed, and takes the best."""
    call()
    return min(one.busy for one in KernelTracer(GpuCall(call, None, _COOLDOWN_SECONDS)).trace(_CALLS))


def _bandwidth(buffer_bytes: int, shortest: float) -> float:
    """Reading, writing and a mix of them differ by several percent, so it takes the best of the three."""
    a, b, c = (torch.randn(buffer_bytes // 4, device="cuda") for _ in range(3))
    passes = ((3, lambda: torch.add(a, b, out=c)), (1, a.sum), (1, lambda: c.fill_(1.5)))
    times = [(buffers, _busy(call)) for buffers, call in passes]
    return max(buffers * buffer_bytes / max(time - shortest, time / 2) for buffers, time in times)


def _matmul_peaks(make: Callable[..., torch.Tensor]) -> dict[str, float]:
    peaks: dict[str, float] = {}
    for dtype in _DTYPES:
        torch.set_float32_matmul_precision("high" if dtype == "tf32" else "highest")
        # An older card lacks some of these dtypes. Where memory runs out, the smaller sides are no peak.
        with contextlib.suppress(RuntimeError):
            peaks[dtype] = _matmul_peak(make, dtype)
    return peaks


def _matmul_peak(make: Callable[..., torch.Tensor], dtype: str) -> float:
    peak = 0.0
    for side in _SIDES:
        seconds = _busy(_matmul(make, side, dtype))
        peak = max(peak, 2 * side**3 / seconds)
        if seconds > _LONG_MATMUL_SECONDS:
            break
    return peak


def _matmul(make: Callable[..., torch.Tensor], side: int, name: str) -> Callable[[], object]:
    dtype = torch.float32 if name == "tf32" else getattr(torch, name)
    a, b = (make(side, side, device="cuda").to(dtype) for _ in range(2))
    if dtype.itemsize > 1:
        return lambda: a @ b.T
    scale = torch.ones((), device="cuda")
    return lambda: torch._scaled_mm(a, b.T, scale, scale, out_dtype=torch.bfloat16, use_fast_accum=True)
