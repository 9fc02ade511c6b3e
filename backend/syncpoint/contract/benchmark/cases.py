"""Expands a benchmark into its cases, and tells their size without making them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from pydantic import JsonValue

from syncpoint.contract import job_size
from syncpoint.contract.benchmark.baselines import Against
from syncpoint.contract.benchmark.spec import BenchmarkSpec
from syncpoint.contract.fields import canonical_json


@dataclass(frozen=True)
class Case:
    """One combination of one benchmark's parameters. It gives one result."""

    benchmark: BenchmarkSpec
    params: dict[str, JsonValue]
    baseline: "Case | None" = None
    # The other implementations, if `against` is a list. Each one's benchmark has its name.
    baselines: "tuple[Case, ...]" = ()

    @classmethod
    def of(
        cls,
        benchmark: BenchmarkSpec,
        params: dict[str, JsonValue],
        baselines: Sequence[BenchmarkSpec] | None = None,
    ) -> Self:
        """`baselines` are the benchmark's, if they are already at hand."""
        others = []
        for against, baseline in zip(
            benchmark.entries_against(), baselines or benchmark.baselines(), strict=True
        ):
            own = {name: values[0] for name, values in against.params.items()}
            others.append(cls(baseline, params | own if against.inherit_params else own))
        if isinstance(benchmark.against, Against):
            return cls(benchmark, params, others[0])
        return cls(benchmark, params, baselines=tuple(others))

    def identity(self) -> str:
        """Equal for cases that measure the same thing."""
        benchmark = self.benchmark
        return canonical_json([benchmark.name, self.params, benchmark.options(), benchmark.env])


def cases_of(benchmark: BenchmarkSpec) -> list[Case]:
    """All combinations share the baselines, each of which has a copy of the grid."""
    baselines = benchmark.baselines()
    return [Case.of(benchmark, params, baselines) for params in benchmark.combinations()]


def expanded_size(benchmark: BenchmarkSpec) -> tuple[int, int]:
    """Returns the characters of settings, and of code, over all of its combinations and baselines."""
    count = math.prod(map(len, benchmark.params.values()))
    settings = code = 0
    for side in (benchmark, *benchmark.baselines()):
        # A baseline may have one value where the grid has many, and still gets a result for each.
        repeats = count // math.prod(map(len, side.params.values()))
        others = canonical_json([side.name, side.options(), side.env])
        settings += repeats * job_size.of_grid(side.params) + count * len(others)
        code += count * len(side.setup + (side.stmt or "") + ((side.script and side.script.code) or ""))
    return settings, code
