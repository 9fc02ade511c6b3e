"""Judges whether a trial's results are close enough to the unchanged code's, call by call.

An error is the norm of a difference over that of the values. It may be what the precision usually causes, or
a few times the unchanged code's own error when its inputs and weights are moved by one rounding. A network
that amplifies rounding excuses that much and no more: the yardstick is never that of the lower precision.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from syncpoint.contract.tuning import ResultError
from syncpoint.protocol.tuning import CHECKED_CALLS, Difference, Role
from syncpoint.report.tuning import error_text
from syncpoint.report.units import joined

# From the finest to the coarsest, the errors that the first call may always have. Gradients get more than
# outputs, since rounding can flip a ReLU, and updates more again, since Adam follows a gradient's sign.
_USUAL: dict[str, dict[Role, float]] = {
    "float64": {"outputs": 1e-9, "gradients": 1e-6, "weights": 1e-4, "buffers": 1e-9},
    "float32": {"outputs": 1e-4, "gradients": 3e-3, "weights": 2e-2, "buffers": 1e-3},
    "TF32": {"outputs": 1e-2, "gradients": 8e-2, "weights": 0.3, "buffers": 5e-2},
    "float16": {"outputs": 1e-2, "gradients": 8e-2, "weights": 0.3, "buffers": 5e-2},
    "bfloat16": {"outputs": 5e-2, "gradients": 0.2, "weights": 0.5, "buffers": 0.2},
}
# Once weights have been updated, the two no longer start a call from quite the same state.
_GROWTH_PER_CALL = 0.5
_OWN_RATIO = 3
# Once the unchanged code's updates differ from themselves by this much, its later calls are largely chance.
_DIVERGED = 0.1
# What differs from itself by more than the first says nothing. Unrelated values have an error of 141%.
_MOST_OWN, _HIGHEST_LIMIT = 0.5, 0.75
# A gradient or a buffer is judged alone too. One that is under this share of them all may be mostly rounding,
# so it must be further off than unrelated values are, while its own error is under that share.
_MINOR_SHARE, _MINOR_LIMIT = 0.01, 1.5
_LARGEST_ERROR = 1e9
_PROBLEMS = {
    "missing": "{} is missing after call {}.",
    "shape": "{} has another shape or type after call {}.",
    "non_finite": "{} has NaN or infinity after call {}.",
    "written": "{} is overwritten by call {}.",
}
_NOTHING = "The calls leave no result that could be compared."
_DIVERGES = "This training amplifies rounding so much that after call {} only a gross error would show."
_MOST_NAMED = 3


class Verdict(NamedTuple):
    # None if the results are close enough.
    problem: str | None
    errors: list[ResultError]
    # What rounding or chance alone changes so much that it could not be compared.
    unchecked: str | None = None


class _Part(NamedTuple):
    """One tensor, or all of a role's if it has no path."""

    call: int
    role: Role
    path: str | None
    is_minor: bool = False

    @property
    def is_one_of_many(self) -> bool:
        return self.role != "outputs" and self.path is not None

    @property
    def label(self) -> str:
        if self.path is None:
            return "the updates of the weights" if self.role == "weights" else f"the {self.role}"
        return f"`{self.path.replace('<result>', 'result')}`"


def coarser(*precisions: str | None) -> str:
    return max(filter(None, precisions), key=list(_USUAL).index)


def judge(
    found: Sequence[Difference],
    own: Sequence[Difference] | None,
    arithmetic: str,
    lowered_to: str | None = None,
    has_tolerances: bool = False,
) -> Verdict:
    """`own` are the unchanged code's differences from itself. `arithmetic` is the precision that it has."""
    own_errors = dict(_errors(own or ()))
    noisy = {
        part for part, error in own_errors.items() if error > (_MINOR_SHARE if part.is_minor else _MOST_OWN)
    }
    noisy |= {_part_of(one) for one in own or () if one.problem}
    # What is wrong with each part, in the order in which it is best named.
    wrong = {
        _part_of(one): _PROBLEMS[one.problem].format(_part_of(one).label, one.call + 1)
        for one in found
        if one.problem
    }
    noisy -= {_part_of(one) for one in found if one.problem == "non_finite"}
    usual, trains = _USUAL[coarser(arithmetic, lowered_to)], any(one.role == "weights" for one in found)
    worst: dict[Role, tuple[float, ResultError]] = {}
    last_alike, errors = _last_call_from_the_same_state(own_errors), dict(_errors(found))
    for part, error in errors.items():
        drift = errors.get(_Part(part.call - 1, "weights", None), 0) if part.role == "gradients" else 0
        own_error = 0 if part in noisy else own_errors.get(part, 0)
        limit = _limit(part, usual[part.role], trains, drift, own_error)
        if part.call > last_alike:
            if part.role != "outputs":
                continue
            limit = _HIGHEST_LIMIT
        if error > limit and not has_tolerances:
            figures = f"{error_text(error)} in call {part.call + 1}, where {error_text(limit)} is allowed"
            wrong[part] = f"The error of {part.label} is {figures}."
        is_shown = part not in noisy if error > limit else not part.is_one_of_many
        if is_shown and error / limit >= worst.get(part.role, (0,))[0]:
            allowed = None if has_tolerances else limit
            worst[part.role] = (
                error / limit,
                ResultError(of=part.role, error=error, own=own_errors.get(part), limit=allowed),
            )
    for one in found if has_tolerances else ():
        if one.beyond:
            wrong[_part_of(one)] = f"{_part_of(one).label} is beyond rtol and atol after call {one.call + 1}."
    problems = [problem for part, problem in wrong.items() if part not in noisy]
    # Training amplifies any difference, so later calls often drop out, and only the first call's are named.
    excused = [part for part in wrong if part in noisy and not (part.call or part.is_one_of_many)]
    unchecked = _unchecked(excused)
    if not worst or (unchecked and (lowered_to or worst.keys() == {"buffers"})):
        problems.append(unchecked or _NOTHING)
    if last_alike < CHECKED_CALLS - 1:
        unchecked = f"{unchecked or ''} {_DIVERGES.format(last_alike + 1)}".lstrip()
    shown = {
        part.role: ResultError(of=part.role, error=errors[part], own=own_errors.get(part))
        for part in excused
        if part in errors
    } | {role: error for role, (_, error) in worst.items()}
    return Verdict(
        problems[0] if problems else None, [shown[role] for role in usual if role in shown], unchecked
    )


def _last_call_from_the_same_state(own_errors: Mapping[_Part, float]) -> int:
    updates = (part for part, error in own_errors.items() if part.role == "weights" and error > _DIVERGED)
    return min((part.call for part in updates), default=CHECKED_CALLS)


def _part_of(difference: Difference) -> _Part:
    return _Part(difference.call, difference.role, difference.path)


def _limit(part: _Part, usual: float, trains: bool, drift: float, own: float) -> float:
    """For gradients, `drift` is the error of the updates that came before them."""
    if part.is_minor:
        return _MINOR_LIMIT
    usual *= 1 + _GROWTH_PER_CALL * part.call * trains
    # Drifted weights flip a share of the ReLUs, and a norm goes with the square root of that share.
    usual += math.sqrt(drift)
    # Single tensors vary widely, so only a gross error counts.
    usual *= _OWN_RATIO if part.is_one_of_many else 1
    return min(max(usual, _OWN_RATIO * own), _HIGHEST_LIMIT)


def _errors(differences: Iterable[Difference]) -> Iterator[tuple[_Part, float]]:
    """Yields them by call, and within a call the outputs first, since the others follow from those."""
    groups = defaultdict[_Part, list[Difference]](list)
    for one in differences:
        if not one.problem:
            groups[_Part(one.call, one.role, one.path if one.role == "outputs" else None)].append(one)
    for part in sorted(groups, key=lambda part: (part.call, list(_USUAL["float32"]).index(part.role))):
        members = groups[part]
        size = math.hypot(*(one.size for one in members))
        yield part, _quotient(math.hypot(*(one.distance for one in members)), size)
        for one in members if part.role in ("gradients", "buffers") else ():
            is_minor = one.size <= _MINOR_SHARE * size
            # Later in training, a small one may be passing through zero.
            if one.size and not (is_minor and part.call):
                yield part._replace(path=one.path, is_minor=is_minor), _quotient(one.distance, one.size)


def _quotient(distance: float, size: float) -> float:
    return min(distance / size, _LARGEST_ERROR) if size else _LARGEST_ERROR if distance else 0.0


def _unchecked(parts: Iterable[_Part]) -> str | None:
    if not (labels := sorted({part.label for part in parts})):
        return None
    return (
        f"Rounding or chance alone changes {joined(labels[:_MOST_NAMED])} of the unchanged code by over "
        f"{error_text(_MOST_OWN)}, so that could not be compared."
    )
