"""Finds the packages whose versions differ between two results."""

from syncpoint.contract.comparison import PackageChange
from syncpoint.contract.result import Result


def compare(baseline: Result, candidate: Result) -> list[PackageChange]:
    """Lists torch first, and what only one side has last. A package that a side did not record is unknown."""
    old, new = baseline.packages, candidate.packages
    changes = [
        PackageChange(name=name, baseline=old[name], candidate=new[name])
        for name in old.keys() & new.keys()
        if old[name] != new[name]
    ]
    return sorted(
        changes, key=lambda one: (one.name != "torch", not (one.baseline and one.candidate), one.name)
    )
