"""A benchmark as it is submitted, with its baselines, and the cases that its grid gives."""

from syncpoint.contract.benchmark.baselines import Against, Implementation
from syncpoint.contract.benchmark.cases import Case, cases_of, expanded_size
from syncpoint.contract.benchmark.grid import MAX_COMBINATIONS, check_grid_size
from syncpoint.contract.benchmark.in_suite import SuiteBenchmark, check_listed_scripts
from syncpoint.contract.benchmark.spec import MAX_BASELINES, SUBMITTED, UPLOADED, BenchmarkSpec

__all__ = [
    "MAX_BASELINES",
    "MAX_COMBINATIONS",
    "SUBMITTED",
    "UPLOADED",
    "Against",
    "BenchmarkSpec",
    "Case",
    "Implementation",
    "SuiteBenchmark",
    "cases_of",
    "check_grid_size",
    "check_listed_scripts",
    "expanded_size",
]
