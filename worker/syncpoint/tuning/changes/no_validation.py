"""Stops torch.distributions from checking its arguments, which waits for the GPU each time."""

from syncpoint.tuning.changes import Change, Facts

_LINE = "torch.distributions.Distribution.set_default_validate_args(False)"
_RISK = "Without validation, a NaN or a negative scale no longer raises an error."


def offer(facts: Facts) -> list[Change]:
    if not facts.survey.validates_distributions:
        return []
    return [Change("no_validation", lambda program: program.set(_LINE), "host", risk=_RISK)]
