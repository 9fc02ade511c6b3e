"""Describes why a benchmark gave no result."""

import re
from dataclasses import dataclass
from typing import Literal

# A result's `error_kind`.
FailureKind = Literal[
    "syntax", "exception", "invalid", "out_of_memory", "memory", "cuda", "crash", "exit", "timeout", "output",
    "worker", "skipped",
]  # fmt: skip
Cause = Literal[
    "contention", "gpu_occupied", "gpu_unreachable", "old_driver", "driver_mismatch", "no_fabric_manager",
    "no_kernel_image",
]  # fmt: skip

# torch, CUDA's libraries and the operating system tell these apart only in an exception's text.
_CAUSES: dict[Cause, str] = {
    "gpu_unreachable": (
        r"No CUDA GPUs are available|no CUDA-capable device|Found no NVIDIA driver|CUDA unknown error"
        r"|CUDA error: unknown error|CUDA driver initialization failed|Error (101|304):"
    ),
    "driver_mismatch": r"Error 80[34]:",
    "no_fabric_manager": r"Error 802:",
    "gpu_occupied": r"(?i)out of memory|busy or unavailable",
    "old_driver": r"driver on your system is too old|driver version is insufficient|Error 804:",
    "no_kernel_image": r"no kernel image is available",
    # A second process can cause these. Any other failure is the benchmark's own, however rare.
    "contention": (
        r"(?i)out of memory|SIGKILL|ALLOC_FAILED|CUDNN_STATUS_|CUBLAS_STATUS_NOT_INITIALIZED"
        r"|unable to find an engine|busy or unavailable|already in use|EADDRINUSE"
    ),
}


@dataclass(frozen=True)
class Failure:
    kind: FailureKind
    message: str
    traceback: str | None = None
    # Causes outside the benchmark that it may have. They are set where the exception or the exit is seen.
    causes: tuple[Cause, ...] = ()

    @property
    def is_gpu_lost(self) -> bool:
        """Whether only a new process or container could get the GPU back."""
        return "gpu_unreachable" in self.causes or "driver_mismatch" in self.causes


def causes_of(exception_text: str) -> tuple[Cause, ...]:
    return tuple(cause for cause, pattern in _CAUSES.items() if re.search(pattern, exception_text))


class BenchmarkError(Exception):
    """Reports a mistake in a benchmark's description. It is shown without a traceback."""


class SkippedError(BenchmarkError):
    """Says why a pytest test gave nothing to measure. That fails no job."""
