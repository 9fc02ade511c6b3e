"""Has a DataLoader put its batches in pinned memory, from which an upload is faster."""

from syncpoint.tuning.changes import Change, Facts
from syncpoint.tuning.program import Program


def offer(facts: Facts) -> list[Change]:
    loaders = [
        one
        for one in facts.survey.loaders
        if facts.program.can_pass_arguments(one) and not one.arguments["pin_memory"]
    ]

    def apply(program: Program) -> None:
        for loader in loaders:
            program.pass_arguments(loader, pin_memory=True)

    return [Change("pin_memory", apply, "input", "possible")] if facts.on_gpu and loaders else []
