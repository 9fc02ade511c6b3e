"""Defines a benchmark that comes from a suite's tree."""

from typing import Self

from pydantic import JsonValue, ValidationError

from syncpoint.contract.benchmark.spec import BenchmarkSpec, first_problem
from syncpoint.contract.fields import Code
from syncpoint.contract.script import Script
from syncpoint.contract.suite import SuiteScript


class SuiteBenchmark(BenchmarkSpec):
    """A `@benchmark` function, a pytest-benchmark test or a listed script, as a worker found it.

    A function's `params` are the labels of its values.
    """

    stmt: Code | None = None
    file: str
    # Empty for a script, and FILE::NAME for a test.
    function: str
    line: int

    @classmethod
    def of_script(cls, listed: SuiteScript, file: str) -> Self:
        settings = listed.model_dump(exclude=set(Script.model_fields))
        script = listed.model_dump(include=set(Script.model_fields))
        place = {"file": file, "function": "", "line": 1}
        return cls.model_validate(settings | place | {"name": listed.benchmark_name, "script": script})

    @property
    def is_a_test(self) -> bool:
        return "::" in self.function

    @property
    def runs_unstored_code(self) -> bool:
        return False

    @property
    def may_not_fit(self) -> bool:
        """A suite is a gate, and a commit that no longer fits must not pass it."""
        return False

    def options(self) -> dict[str, JsonValue]:
        # Two files may each have a `forward`.
        return super().options() | {"file": self.file}


def check_listed_scripts(scripts: list[SuiteScript]) -> list[SuiteScript]:
    """Applies a benchmark's rules now, so that a mistake does not wait for a worker."""
    for listed in scripts:
        try:
            SuiteBenchmark.of_script(listed, listed.program)
        except ValidationError as error:
            raise ValueError(f"in {listed.benchmark_name}, {first_problem(error)}") from None
    return scripts
