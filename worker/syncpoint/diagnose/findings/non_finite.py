"""Reports tensors that were finite after the first call, and hold infinities or NaN after the last."""

from syncpoint.contract.diagnosis import Finding
from syncpoint.diagnose.findings import Context, located
from syncpoint.report.units import joined, plural

_MOST_NAMED = 3


def detect(context: Context) -> list[Finding]:
    first, last = context.observed.kept_at_first, context.observed.kept_at_last
    if not ((analysis := context.analysis) and first and last):
        return []
    # A GradScaler lets gradients overflow now and then, on purpose.
    finite = {
        one.path for one in first.tensors if one.values != "non_finite" and not one.path.endswith(".grad")
    }
    spoiled = [one for one in last.tensors if one.values == "non_finite" and one.path in finite]
    addresses = {one.address for one in spoiled}
    # Only what calls build on can get worse. An output of torch.empty may hold anything.
    writers = [run for run in analysis.runs if any(tensor.address in addresses for tensor in run.tensors)]
    if not spoiled or not (writers or not all(run.operator for run in analysis.runs)):
        return []
    names = [
        f"`{path}`" for path in sorted({one.path for one in spoiled}, key=lambda path: (len(path), path))
    ]
    names[_MOST_NAMED:] = [plural(len(names) - _MOST_NAMED, "more tensor")] * (len(names) > _MOST_NAMED)
    in_place = next((run for run in writers if run.is_in_place), None)
    return [
        Finding(
            kind="non_finite",
            message=f"{joined(names)} went from finite values to infinities or NaN over the calls. Such "
            "values draw less power and can take other branches, so later calls were not timed on real data.",
            **located(in_place.line if in_place else None),
            fix="Keep each call from building on the last: write to another tensor, restore it first, or, in "
            "training, use a far smaller learning rate.",
            risk="Restoring a tensor within the call is timed too.",
        )
    ]
