"""Turns a combination of changes into its code, and into the request that runs that code."""

import dataclasses
from collections.abc import Sequence

from syncpoint.contract.benchmark import SuiteBenchmark
from syncpoint.protocol import requests
from syncpoint.protocol.device import Device
from syncpoint.protocol.tuning import Check, Edits, Survey
from syncpoint.runner.job_context import Side
from syncpoint.tuning.changes import Change
from syncpoint.tuning.program import Program, ScriptProgram
from syncpoint.tuning.search import Combination
from syncpoint.tuning.snippet import SnippetProgram


class Editor:
    def __init__(self, side: Side, device: Device) -> None:
        self._side, self._device = side, device
        # Both are known once the unchanged code has been recorded.
        self.survey = Survey()
        self.changes: Sequence[Change] = ()

    def chosen(self, names: Combination) -> list[Change]:
        """Returns them in the order in which they are applied."""
        return [change for change in self.changes if change.name in names]

    def has_graph(self, names: Combination) -> bool:
        return any("graph" in change.groups for change in self.chosen(names))

    def program(self, names: Combination) -> Program:
        benchmark, survey = self._side.case.benchmark, self.survey
        if benchmark.script:
            program: Program = ScriptProgram(survey, "At the script's start")
        elif isinstance(benchmark, SuiteBenchmark) and benchmark.is_a_test:
            program = Program(survey, f"In {benchmark.name} of {benchmark.file}, before it calls benchmark")
        elif isinstance(benchmark, SuiteBenchmark):
            program = Program(survey, f"In {benchmark.function}() of {benchmark.file}, before it returns")
        elif benchmark.model:
            program = Program(survey, "Once the model is on its device")
        else:
            params = self._side.case.params
            program = SnippetProgram(survey, benchmark.setup, benchmark.stmt or "", params, self._device.type)
        for change in self.chosen(names):
            change.apply(program)
        return program

    def task(self, names: Combination, check: Check | None) -> requests.Trial:
        benchmark = self._side.benchmark(self._device)
        if not names:
            return requests.Trial(benchmark, Edits(), check)
        if isinstance(program := self.program(names), SnippetProgram):
            rewritten = dataclasses.replace(benchmark, code=requests.Snippet(*program.texts()))
            return requests.Trial(rewritten, Edits(), check)
        return requests.Trial(benchmark, program.edits(), check)

    def workers(self, names: Combination) -> int:
        """Returns the most that any of its DataLoaders has."""
        given = [values.get("num_workers", 0) for _, values in self.program(names).edits().arguments]
        return max([0, *given, *(made.arguments["num_workers"] for made in self.survey.loaders)])
