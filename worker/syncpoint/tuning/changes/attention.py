"""Leaves scaled_dot_product_attention one fused backend. What that cannot do falls to the math backend."""

import functools

from syncpoint.tuning.changes import Change, Facts
from syncpoint.tuning.program import Program

_BACKENDS = {"flash_attention": "flash", "efficient_attention": "mem_efficient", "cudnn_attention": "cudnn"}
_RISK = "With one attention backend, a shape or a mask that it refuses runs far more slowly."


def offer(facts: Facts) -> list[Change]:
    if not (facts.on_gpu and facts.survey.attention):
        return []
    # In float32 there is only one fused backend, which torch chooses by itself.
    is_half = bool({"float16", "bfloat16"} & set(facts.survey.attention))
    needs = () if is_half else ("bfloat16", "float16")
    return [
        Change(
            name,
            functools.partial(_apply, name),
            "gpu",
            "possible",
            groups=("attention",),
            needs_any=needs,
            risk=_RISK,
        )
        for name in _BACKENDS
    ]


def _apply(chosen: str, program: Program) -> None:
    for name, backend in _BACKENDS.items():
        program.set(f"torch.backends.cuda.enable_{backend}_sdp({name == chosen})")
