"""Stops autograd from recording a graph that no backward pass uses."""

from syncpoint.tuning.changes import Change, Facts
from syncpoint.tuning.program import Program

_RISK = "In inference mode the results have no gradient, so it must not cover code that trains."


def offer(facts: Facts) -> list[Change]:
    survey = facts.survey
    if not survey.builds_unused_graph or survey.optimizers:
        return []
    if not (survey.models or facts.program.can_enclose_forward):
        return []
    return [Change("inference_mode", _apply, "host", risk=_RISK)]


def _apply(program: Program) -> None:
    if program.can_enclose_forward:
        program.enclose_forward("torch.inference_mode()")
    else:
        program.wrap_forward("torch.inference_mode()({forward})")
