"""Puts the outcome of an output check into words: what differs, what was checked and what was not."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from syncpoint.measure.outputs.closeness import Errors, Tolerance
from syncpoint.measure.outputs.pairing import Pair, Pairing
from syncpoint.measure.outputs.saved import RESULT, SavedCall
from syncpoint.protocol.messages import OutputsChecked

Outcome = Literal[
    "agrees", "agrees_in_rounding",
    "non_finite", "shape", "missing", "skipped", "values",
    "unrepeatable", "random", "random_inputs", "ill_conditioned", "all_nan",
]  # fmt: skip

_DIFFERENCES = ("non_finite", "shape", "missing", "skipped", "values")
_NOT_COMPARED = {
    "unrepeatable": "the baseline gives other values on each run",
    "random": "the values are random, and the two sides may draw them differently",
    "random_inputs": "the two set-ups draw different random numbers, so the inputs differ",
    "ill_conditioned": "rounding alone changes the baseline's values by over 10%",
    "all_nan": "every value is NaN on both sides",
}
_NO_OUTPUTS = (
    "Outputs were not compared, since none was found. To have them checked, end the call with its output: "
    "return it from a function, or make it a snippet's last statement."
)
_MOST_NAMED, _LONGEST_NAME = 6, 100
# Up to this share, a difference may be a lower precision that the user means to accept.
_SMALL_DIFFERENCE = 0.05


@dataclass(frozen=True)
class Judged:
    pair: Pair
    outcome: Outcome
    errors: Errors | None = None
    # The precision whose rounding explains its errors.
    precision: str | None = None

    @property
    def differs(self) -> bool:
        return self.outcome in _DIFFERENCES

    @property
    def agrees(self) -> bool:
        return self.outcome in ("agrees", "agrees_in_rounding")


def of_check(
    judged: list[Judged],
    pairing: Pairing,
    old: SavedCall,
    new: SavedCall,
    tolerance: Tolerance,
    is_unconfirmed: bool,
) -> OutputsChecked:
    differing = sorted((one for one in judged if one.differs), key=lambda one: one.outcome != "non_finite")
    if pairing.is_of_unchanged and not differing:
        return OutputsChecked(message=_NO_OUTPUTS)
    agreeing = [one for one in judged if one.agrees and not pairing.is_of_unchanged]
    left_out = [one for one in judged if one.outcome in _NOT_COMPARED]
    # Timers aside, which are single numbers.
    is_partial = len(agreeing) <= sum(one.pair.old.size > 1 for one in left_out)
    is_partial |= any(one.pair.old.variable == RESULT for one in left_out)
    # As when the new code stops before the baseline's last line.
    is_partial |= all(one.pair.old.is_intermediate for one in agreeing) and any(
        old.outputs[path].size > 1 and not old.outputs[path].is_intermediate
        for path in pairing.only_old
        if path in old.outputs
    )
    if differing:
        said = [*_differences(differing, old, new, tolerance, is_unconfirmed)]
        said += [f"These agree: {listed(one.pair.path for one in agreeing)}."] if agreeing else []
        agree: bool | None = False
    elif not is_partial:
        said = [f"The outputs agree {_within(agreeing, tolerance)}.", _checked(agreeing)]
        agree = True
    else:
        said = ["Outputs were compared only in part." if agreeing else "No output could be compared."]
        said += [f"These agree: {listed(one.pair.path for one in agreeing)}."] if agreeing else []
        agree = None
    return OutputsChecked(
        agree=agree,
        message=" ".join(said + _what_was_left_out(left_out, pairing, old.unread + new.unread)),
        checked=_names(one.pair.path for one in (*differing, *agreeing)),
        non_finite=any(one.outcome == "non_finite" for one in differing),
        incomplete=agree is None,
    )


def of_other_sizes(pair: Pair) -> OutputsChecked:
    difference = _difference(Judged(pair, "shape"))
    return OutputsChecked(message=f"Outputs were not compared, since the parameters differ: {difference}.")


def _differences(
    differing: list[Judged], old: SavedCall, new: SavedCall, tolerance: Tolerance, is_unconfirmed: bool
) -> Iterable[str]:
    first, others = differing[0], [one.pair.path for one in differing[1:]]
    yield f"The outputs differ: {_difference(first)}."
    if others:
        yield f"These differ too: {listed(others)}."
    if first.outcome == "skipped" and first.pair.new and not first.pair.new.is_used:
        yield "If it is only a scratch buffer, take it out of the new set-up."
    if all(one.pair.old.is_intermediate for one in differing):
        yield "If it is only a temporary with another meaning on each side, give it another name on one."
    inputs = [
        path
        for path, checksum in old.inputs.items()
        if new.inputs.get(path, checksum) != checksum
        and all(path in call.outputs and not call.outputs[path].is_written for call in (old, new))
        and old.outputs[path].is_used
        and path not in {one.pair.path for one in differing}
    ]
    if inputs:
        yield f"The set-ups already differ, in {listed(inputs)}."
    elif not set(old.inputs.values()) <= set(new.inputs.values()) and old.inputs.keys() != new.inputs.keys():
        yield "The set-ups make different tensors, so the inputs may differ."
    shares = [one.errors.noise if one.errors and one.outcome == "values" else 1 for one in differing]
    if max(shares) < _SMALL_DIFFERENCE and not tolerance.is_given:
        yield f"The typical difference is up to {_percent(max(shares))}."
        yield "If that is acceptable, set rtol or atol."
    if is_unconfirmed:
        yield "The baseline could not be run again, so randomness has not been ruled out."


def _difference(one: Judged) -> str:
    (path, old, new), found = one.pair, one.errors
    name = _name(path)
    if new is None:
        return f"the new code has no {name}".replace("no the ", "no ")
    if one.outcome == "non_finite":
        size = new.size if new.is_written else len(new.values)
        kind = "infinite" if not new.nans else "NaN or infinite" if new.infinities else "NaN"
        return (
            f"in {name}, {new.nans + new.infinities:,} of {size:,} "
            f"values are {kind}, against {old.nans + old.infinities or 'none'} in the baseline"
        )
    if one.outcome == "shape" or not found:
        return f"{name} has the shape {new.shape}, and the baseline's {old.shape}"
    if one.outcome == "skipped" or (not new.is_changed and old.is_changed):
        return f"the baseline changes {name}, and the new code leaves it as it was"
    if not old.is_changed and new.is_changed and not old.is_written:
        return f"the new code changes {name}, and the baseline leaves it as it was"
    expected, actual = (f"{value:{'d' if isinstance(value, int) else '.9g'}}" for value in found.worst)
    if old.size == 1:
        return f"{name} is {actual}, where the baseline has {expected}"
    sampled = " sampled" if found.compared < old.size else ""
    return (
        f"in {name}, {found.wrong:,} of {found.compared:,}{sampled} values differ. "
        f"The worst is {actual}, where the baseline has {expected}"
    )


def _within(agreeing: list[Judged], tolerance: Tolerance) -> str:
    errors = [one.errors for one in agreeing if one.errors]
    if rounded := [one for one in agreeing if one.precision and one.errors]:
        usual = _percent(max(one.errors.usual_share for one in rounded if one.errors))
        return (
            f"to within rounding: the typical difference is up to {usual}, and rounding in "
            f"{rounded[0].precision} moves the baseline's own about as far"
        )
    if not (worst := max(found.worst_share for found in errors)):
        return "exactly"
    given = " and ".join(
        f"{name}={value:g}" for name, value in tolerance._asdict().items() if value is not None
    )
    return f"to within {given or _percent(worst)}"


def _checked(agreeing: list[Judged]) -> str:
    # Equal checksums vouch for the values that a sample leaves out.
    sampled = [
        (one.errors.compared, old.size)
        for one in agreeing
        for old, new in [one.pair[1:]]
        if one.errors
        and one.errors.compared < old.size
        and not (new and old.checksum == new.checksum is not None)
    ]
    kept, size = (sum(part) for part in zip(*sampled, strict=True)) if sampled else (0, 0)
    sample = f" Of the largest, {kept:,} of {size:,} values were sampled." if sampled else ""
    return f"Checked: {listed(one.pair.path for one in agreeing)}.{sample}"


def _what_was_left_out(left_out: list[Judged], pairing: Pairing, unread: list[str]) -> list[str]:
    said = [
        f"Left out, since {reason}: {listed(paths)}."
        for outcome, reason in _NOT_COMPARED.items()
        if (paths := [one.pair.path for one in left_out if one.outcome == outcome])
    ]
    for heading, paths in (
        ("Only the baseline produces", pairing.only_old),
        ("Only the new code produces", pairing.only_new),
        ("Could not be read in full:", list(dict.fromkeys(unread))),
    ):
        said += [f"{heading} {listed(paths)}."] if paths else []
    return said


def _names(paths: Iterable[str]) -> list[str]:
    """Names each variable: by its path if it has only one, or else with counts of tensors and gradients."""
    by_variable: dict[str, list[str]] = {}
    for path in paths:
        by_variable.setdefault(re.split(r"[.[]", path)[0], []).append(path)
    names = []
    for variable, own in by_variable.items():
        kinds = Counter("gradient" if path.endswith(".grad") else "tensor" for path in own)
        counts = ", ".join(f"{count:,} {kind}{'s' * (count > 1)}" for kind, count in kinds.items())
        names.append(_name(own[0]) if len(own) == 1 else f"{_name(variable)} ({counts})")
    return names


def listed(paths: Iterable[str]) -> str:
    names: Sequence[str] = _names(paths)
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1:,} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def _name(path: str) -> str:
    return ("the result" if path == RESULT else path.replace(RESULT, "result", 1))[:_LONGEST_NAME]


def _percent(fraction: float) -> str:
    return f"{float(f'{fraction * 100:.2g}'):.12f}".rstrip("0").rstrip(".") + "%"
