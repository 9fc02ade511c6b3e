"""Runs the processes that compare two sides' outputs. `syncpoint.measure.outputs` explains the method."""

from collections.abc import Sequence
from pathlib import Path

from syncpoint.contract.comparison import OutputCheck
from syncpoint.protocol.messages import OutputsChecked
from syncpoint.protocol.requests import CheckOutputs, Rerun, Variation
from syncpoint.protocol.text import storable
from syncpoint.runner.job_context import JobContext, Side
from syncpoint.runner.process.child import ChildError
from syncpoint.runner.process.server import ForkServer


def are_comparable(old: Side, new: Side) -> bool:
    """Two models, or one in two modes, are not meant to compute the same."""
    kinds = {(one.model, one.mode, one.pretrained) for one in (old.case.benchmark, new.case.benchmark)}
    return len(kinds) == 1 and not _has_script(old, new)


def _has_script(*sides: Side) -> bool:
    return any(side.case.benchmark.script for side in sides)


class OutputChecker:
    """Keeps the sides' saved outputs and their reruns, so that any two can be compared."""

    def __init__(
        self, job: JobContext, sides: Sequence[Side], servers: Sequence[ForkServer], folder: Path
    ) -> None:
        self._job, self._sides, self._servers, self._folder = job, sides, servers, folder
        # For each side that has made its first call: why its outputs were not saved, or None.
        self._errors: dict[int, str | None] = {}
        self._reruns: dict[tuple[int, Variation], str | None] = {}

    def is_wanted(self, side: Side) -> bool:
        """Says whether its outputs are still to be saved. Only a side's first process does that."""
        has_a_match = any(are_comparable(side, other) for other in self._sides if other is not side)
        return has_a_match and self._index(side) not in self._errors

    def file_to_save(self, side: Side) -> str | None:
        return self._file(side) if self.is_wanted(side) else None

    def saved(self, side: Side, error: str | None) -> None:
        self._errors.setdefault(self._index(side), error)

    def has_saved(self, side: Side) -> bool:
        return self._errors.get(self._index(side), "not yet") is None

    def check(self, old: Side, new: Side) -> OutputCheck:
        is_wanted = new.case.benchmark.check_outputs
        if _has_script(old, new):
            message = "Outputs were not compared: a script's step returns nothing."
            return OutputCheck(agree=None, message=message, incomplete=bool(is_wanted))
        if not are_comparable(old, new):
            return OutputCheck(
                agree=None, message="Outputs were not compared: the sides differ in model or mode."
            )
        indices = (self._index(old), self._index(new))
        if not self._errors.keys() >= set(indices):
            return not_compared("the job's timeout left no time for it")
        if reason := next(filter(None, map(self._errors.get, indices)), None):
            return not_compared(reason)
        sides = {"baseline": old, "candidate": new}
        files: dict[str, str | None] = {name: self._file(side) for name, side in sides.items()}
        try:
            while (found := self._compare(files, old, new)).reruns:
                self._job.say(
                    f"{new.label}: the outputs differ, so checking whether randomness or rounding explains it"
                )
                files |= {name: self._rerun(sides[how.side], how) for name, how in found.reruns.items()}
        except ChildError as error:
            return not_compared(error.failure.message)
        return OutputCheck(
            agree=found.agree,
            message=storable(found.message),
            checked=found.checked,
            non_finite=found.non_finite,
            # A user who asked for the check must be told that there was nothing to check.
            incomplete=found.incomplete or (found.agree is None and bool(is_wanted)),
            fails=found.non_finite or (found.agree is False and is_wanted is not False),
        )

    def _compare(self, files: dict[str, str | None], baseline: Side, candidate: Side) -> OutputsChecked:
        old, new, benchmark = baseline.case.params, candidate.case.params, candidate.case.benchmark
        changed = [
            new.get(name, old.get(name)) for name in old.keys() | new if old.get(name) != new.get(name)
        ]
        task = CheckOutputs(
            files,
            benchmark.rtol,
            benchmark.atol,
            sizes_may_differ=any(type(value) in (int, list) for value in changed),
            precision=str(new["dtype"]) if benchmark.model and "dtype" in new else None,
        )
        with self._job.spending_time(), self._job.child(self._servers[self._index(candidate)], task) as child:
            return child.result(OutputsChecked)

    def _rerun(self, side: Side, variation: Variation) -> str | None:
        """Returns the outputs' file, or None if the run failed, as when the code refuses a nudged input."""
        job, index = self._job, self._index(side)
        if (index, variation) not in self._reruns:
            file = str(self._folder / f"rerun-{len(self._reruns)}.pt")
            task, server = Rerun(side.benchmark(job.device), variation, file), self._servers[index]
            with job.spending_time(), job.child(server, task, side.tree, side.extensions) as child:
                self._reruns[index, variation] = None if child.finish().failure else file
        return self._reruns[index, variation]

    def _index(self, side: Side) -> int:
        # By identity, since a side may be compared with its equal.
        return next(index for index, one in enumerate(self._sides) if one is side)

    def _file(self, side: Side) -> str:
        return str(self._folder / f"side-{self._index(side)}.pt")


def not_compared(reason: str) -> OutputCheck:
    message = f"Outputs could not be compared: {storable(reason).rstrip('.')}."
    return OutputCheck(agree=None, message=message, incomplete=True)
