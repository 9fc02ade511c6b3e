"""Runs the processes that compare two sides' outputs. `syncpoint.measure.outputs` explains the method."""

from collections.abc import Sequence
from pathlib import Path

from syncpoint.contract.comparison import OutputCheck
from syncpoint.protocol.messages import OutputsChecked
from syncpoint.protocol.requests import CheckOutputs, Rerun, Variation
from syncpoint.protocol.text import storable
from syncpoint.runner.job_context import CANDIDATE, JobContext, Side
from syncpoint.runner.process.child import ChildError
from syncpoint.runner.process.server import ForkServer

_SIDES = ("baseline", "candidate")


class OutputChecker:
    def __init__(
        self, job: JobContext, sides: Sequence[Side], servers: Sequence[ForkServer], folder: Path
    ) -> None:
        self._job, self._sides, self._servers, self._folder = job, sides, servers, folder
        self._old, self._new = (side.case for side in sides)
        # For each side that has made its first call: why its outputs were not saved, or None.
        self._errors: dict[int, str | None] = {}

    @property
    def is_possible(self) -> bool:
        """Two models, or one in two modes, are not meant to compute the same."""
        old, new = self._old.benchmark, self._new.benchmark
        return not self._has_script and (old.model, old.mode, old.pretrained) == (
            new.model,
            new.mode,
            new.pretrained,
        )

    @property
    def _has_script(self) -> bool:
        return bool(self._old.benchmark.script or self._new.benchmark.script)

    def file_to_save(self, side: int) -> str | None:
        """Only a side's first process saves its outputs."""
        return self._file(_SIDES[side]) if self.is_possible and side not in self._errors else None

    def saved(self, side: int, error: str | None) -> None:
        self._errors.setdefault(side, error)

    def check(self) -> OutputCheck:
        if self._has_script:
            message = "Outputs were not compared: a script's step returns nothing."
            return OutputCheck(
                agree=None, message=message, incomplete=bool(self._new.benchmark.check_outputs)
            )
        if not self.is_possible:
            return OutputCheck(
                agree=None, message="Outputs were not compared: the sides differ in model or mode."
            )
        if len(self._errors) < len(_SIDES):
            return _not_compared("the job's timeout left no time for it")
        if reason := next(filter(None, self._errors.values()), None):
            return _not_compared(reason)
        files: dict[str, str | None] = {name: self._file(name) for name in _SIDES}
        try:
            while (found := self._compare(files)).reruns:
                label = self._sides[CANDIDATE].label
                self._job.say(
                    f"{label}: the outputs differ, so checking whether randomness or rounding explains it"
                )
                files |= {name: self._rerun(name, variation) for name, variation in found.reruns.items()}
        except ChildError as error:
            return _not_compared(error.failure.message)
        is_wanted = self._new.benchmark.check_outputs
        return OutputCheck(
            agree=found.agree,
            message=storable(found.message),
            checked=found.checked,
            non_finite=found.non_finite,
            # A user who asked for the check must be told that there was nothing to check.
            incomplete=found.incomplete or (found.agree is None and bool(is_wanted)),
            fails=found.non_finite or (found.agree is False and is_wanted is not False),
        )

    def _compare(self, files: dict[str, str | None]) -> OutputsChecked:
        old, new, benchmark = self._old.params, self._new.params, self._new.benchmark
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
        with self._job.spending_time(), self._job.child(self._servers[CANDIDATE], task) as child:
            return child.result(OutputsChecked)

    def _rerun(self, name: str, variation: Variation) -> str | None:
        """Returns the outputs' file, or None if the run failed, as when the code refuses a nudged input."""
        job, index = self._job, _SIDES.index(variation.side)
        side = self._sides[index]
        task = Rerun(side.benchmark(job.device), variation, self._file(name))
        with job.spending_time(), job.child(self._servers[index], task, side.tree, side.extensions) as child:
            return None if child.finish().failure else task.outputs_file

    def _file(self, name: str) -> str:
        return str(self._folder / f"{name}.pt")


def _not_compared(reason: str) -> OutputCheck:
    message = f"Outputs could not be compared: {storable(reason).rstrip('.')}."
    return OutputCheck(agree=None, message=message, incomplete=True)
