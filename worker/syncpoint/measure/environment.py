"""Records what a result depends on besides its code. This follows the set-up, which may change flags."""

import contextlib
import os
import platform
import sys
from typing import Any

import torch

from syncpoint.measure import METHOD_VERSION
from syncpoint.measure.host import cpu_name
from syncpoint.measure.torch_versions import uses_tf32
from syncpoint.protocol.observations import Environment

_LIBRARIES = ("timm", "torchvision", "transformers", "triton")


def describe(device: torch.device, seed: int) -> Environment:
    cudnn: Any = torch.backends.cudnn
    facts: Environment = {
        "method": METHOD_VERSION,
        "torch": str(torch.__version__),
        "python": platform.python_version(),
        "host": platform.node(),
        "cpu": cpu_name(),
        "cpu_count": os.cpu_count(),
        "threads": torch.get_num_threads(),
        "seed": seed,
        "tf32_matmul": uses_tf32("matmul"),
        "tf32_cudnn": uses_tf32("convolution"),
        "cudnn_enabled": bool(cudnn.enabled),
        "cudnn_benchmark": bool(cudnn.benchmark),
        "cudnn_deterministic": bool(cudnn.deterministic),
        "libraries": {
            name: str(getattr(sys.modules[name], "__version__", "unknown"))
            for name in _LIBRARIES
            if name in sys.modules
        },
    }
    if device.type == "cuda":
        facts |= {"cuda": torch.version.cuda, "cudnn": None}
        # A cuDNN that does not match torch raises here, and most benchmarks never use it.
        with contextlib.suppress(RuntimeError):
            facts["cudnn"] = cudnn.version()
    return facts
