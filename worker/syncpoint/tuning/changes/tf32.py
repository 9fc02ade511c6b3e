"""Lets float32 matmuls use tensor cores, which round the factors to ten bits."""

from syncpoint.tuning.changes import Change, Facts

_LINE = 'torch.set_float32_matmul_precision("high")'


def offer(facts: Facts) -> list[Change]:
    # TF32 and bfloat16 both came with Ampere.
    if not (facts.on_gpu and facts.survey.has_bfloat16 and "float32" in facts.survey.matmuls):
        return []
    return [Change("tf32", lambda program: program.set(_LINE), "gpu", precision="TF32")]
