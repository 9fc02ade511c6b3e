"""Runs the forward pass in a 16-bit type, wherever autocast takes that to be safe."""

import functools

from syncpoint.tuning.changes import Change, Facts
from syncpoint.tuning.program import Program

# The loss is computed outside the model, and so outside autocast, where 16-bit values would stay 16-bit.
_AROUND_A_MODEL = """\
import functools

def with_autocast(forward):
    def to_float32(x):
        return x.float() if x.dtype == torch.{dtype} else x

    @functools.wraps(forward)
    def run(*args, **kwargs):
        with {context}:
            output = forward(*args, **kwargs)
        return torch.utils._pytree.tree_map_only(torch.Tensor, to_float32, output)

    return run
"""
_OVERFLOW = "float16 overflows at 65,504, which other inputs may reach."


def offer(facts: Facts) -> list[Change]:
    survey = facts.survey
    used = {*survey.matmuls, *survey.convolutions, *survey.attention}
    if not used & {"float32", "TF32"} or used & {"float16", "bfloat16"}:
        return []
    if not (survey.models or facts.program.can_enclose_forward):
        return []
    # In training, float16 would need a GradScaler in the user's loop.
    dtypes = ["bfloat16"] * survey.has_bfloat16 + ["float16"] * (facts.on_gpu and not survey.has_backward)
    return [
        Change(
            dtype,
            functools.partial(_apply, facts.result.device_type, dtype),
            "gpu",
            precision=dtype,
            groups=("autocast",),
            risk=_OVERFLOW if dtype == "float16" else None,
        )
        for dtype in dtypes
    ]


def _apply(device: str, dtype: str, program: Program) -> None:
    context = f'torch.autocast("{device}", torch.{dtype})'
    if program.can_enclose_forward:
        program.enclose_forward(context)
    else:
        program.define(_AROUND_A_MODEL.format(dtype=dtype, context=context))
        program.wrap_forward("with_autocast({forward})")
