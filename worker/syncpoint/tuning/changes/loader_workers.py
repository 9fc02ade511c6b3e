"""Gives a DataLoader enough worker processes to keep up with the calls."""

import math

from syncpoint.protocol.tuning import Made
from syncpoint.tuning.changes import Change, Facts, UnsuitableError
from syncpoint.tuning.program import Program

_NOTABLE_SHARE = 0.05
# Workers share the cores' caches, so each is slower than the loader was alone.
_MARGIN = 1.5
_FEWEST, _MOST = 2, 16
_RISK = "Each worker has its own copy of the dataset, with its own random numbers, and needs a free core."


def offer(facts: Facts) -> list[Change]:
    loaders = [one for one in facts.survey.loaders if facts.program.can_pass_arguments(one)]
    wait, loop = (facts.result.metrics.get(name) for name in ("input_wait", "loop"))
    # Only a script's wait is a metric. Without it, half of a call is assumed.
    waiting = wait.median / loop.median if wait and loop else 0.5
    if not loaders or waiting < _NOTABLE_SHARE:
        return []
    if not (loaders := [one for one in loaders if not one.is_iterable]):
        raise UnsuitableError(
            "Each worker would go through the whole IterableDataset, and repeat its samples."
        )
    cores = facts.result.environment.get("cpu_count")
    most = min(_MOST, max(_FEWEST, cores - 1)) if isinstance(cores, int) else _FEWEST

    def workers(loader: Made) -> int:
        present = loader.arguments["num_workers"]
        needed = (present + waiting * (not present)) / max(1 - waiting, 0.01)
        return min(most, max(_FEWEST, math.ceil(needed * _MARGIN), 2 * present))

    def apply(program: Program) -> None:
        for loader in loaders:
            # A snippet's call may be an epoch, and workers that persist shuffle the next one differently.
            persistent = {"persistent_workers": True} if facts.result.script else {}
            program.pass_arguments(loader, num_workers=workers(loader), **persistent)

    if not (loaders := [one for one in loaders if workers(one) > one.arguments["num_workers"]]):
        raise UnsuitableError("There are no free cores for more workers.")
    return [Change("loader_workers", apply, "input", risk=_RISK)]
