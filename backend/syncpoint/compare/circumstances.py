"""What, besides the code, could explain a difference between two results."""

from syncpoint.contract.result import Result
from syncpoint.report.environment import setup_rows
from syncpoint.report.units import joined

_SIDES = ("baseline", "candidate")


def warnings(baseline: Result, candidate: Result) -> list[str]:
    old, new = ({"Device": one.device, **dict(setup_rows(one.environment))} for one in (baseline, candidate))
    for facts in (old, new):
        facts.pop("GPU", None)
    differences = [
        f"{label} ({old[label]}, then {new[label]})"
        for label in old
        if new.get(label, old[label]) != old[label]
    ]
    found = [f"The environments differ: {'; '.join(differences)}."] if differences else []
    for kind, problem in (
        ("shared_gpu", "Another process had the GPU open while the {} ran."),
        ("unsettled", "The time of a call never settled in the {}."),
    ):
        sides = [
            side
            for side, result in zip(_SIDES, (baseline, candidate), strict=True)
            if kind in [finding.kind for finding in result.findings] + [note.kind for note in result.notes]
        ]
        found += [problem.format(joined(sides, "and the"))] if sides else []
    return found
