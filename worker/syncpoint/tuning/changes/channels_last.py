"""Stores the weights of convolutions in the layout that tensor cores use. The activations then follow."""

from syncpoint.tuning.changes import Change, Facts

_LINE = "{model}.to(memory_format=torch.channels_last)"


def offer(facts: Facts) -> list[Change]:
    if not (facts.survey.convolutions and facts.survey.models):
        return []
    return [Change("channels_last", lambda program: program.for_each_model(_LINE), "gpu")]
