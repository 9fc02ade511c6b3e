"""Has an optimizer update all its parameters in one pass."""

from syncpoint.tuning.changes import Change, Facts
from syncpoint.tuning.program import Program


def offer(facts: Facts) -> list[Change]:
    optimizers = [
        one
        for one in facts.survey.optimizers
        if not one.arguments.get("fused", True) and facts.program.can_pass_arguments(one)
    ]

    def apply(program: Program) -> None:
        for optimizer in optimizers:
            program.pass_arguments(optimizer, fused=True)

    return [Change("fused_optimizer", apply, "host")] if optimizers else []
