"""Words how near the code comes to the card's peak, in the same way for a page and for a terminal."""

from collections import defaultdict
from collections.abc import Sequence

from syncpoint.contract.diagnosis import Bound, Cost, Diagnosis, KernelCost, OperatorCost
from syncpoint.report.units import share

NO_MODEL = "no model"

_BOUNDS: dict[Bound, str] = {
    "compute": "arithmetic",
    "memory": "memory traffic",
    "transfer": "host transfers",
    "latency": "tiny kernels",
}
# A limit, or else a precision, stands for the whole call if it applies to this share of the GPU's time.
_MAIN_LIMIT_SHARE, _MAIN_PRECISION_SHARE = 0.8, 0.5
_NOTABLE_SHARE = 0.01

Measured = Cost | KernelCost | OperatorCost


def percent(fraction: float) -> str:
    """Is short enough for a table's cell, and never rounds to zero."""
    return f"{fraction:.0%}" if fraction >= 0.01 else "<1%"


def of_peak(cost: Measured) -> str:
    """Is empty for a row with no GPU time, or one that only sums up the rest of its table."""
    if cost.efficiency is not None:
        return percent(cost.efficiency)
    return "" if not cost.gpu or (isinstance(cost, KernelCost) and cost.is_remainder) else NO_MODEL


def left_out(cost: Measured) -> float:
    """Returns the share of a row's GPU time that its share of peak does not cover, if that is notable."""
    if not (isinstance(cost, Cost) and cost.efficiency is not None and cost.unmodelled and cost.gpu):
        return 0
    part = min(1, cost.unmodelled / cost.gpu)
    return part if part >= _NOTABLE_SHARE else 0


def limit(operator: OperatorCost) -> str:
    """Names the peak that an operator is measured against."""
    if operator.bound == "compute" and operator.precision:
        return f"{operator.precision} arithmetic"
    return _BOUNDS[operator.bound] if operator.bound else ""


def peak_name(diagnosis: Diagnosis | None) -> str:
    """Says which peak, if one dominates: code at float32's peak can still be far from the card's best."""
    operators = diagnosis.operators if diagnosis else []
    if main := _dominant([(limit(one), one.gpu) for one in operators], _MAIN_LIMIT_SHARE):
        return f"the card's peak for {main}"
    main = _dominant([(one.precision or "", one.gpu) for one in operators], _MAIN_PRECISION_SHARE)
    return f"the card's peak in {main}" if main else "the card's peak"


def _dominant(times: Sequence[tuple[str, float]], least_share: float) -> str:
    totals = defaultdict[str, float](float)
    for name, time in times:
        totals[name] += time
    return next((name for name in totals if name and totals[name] >= least_share * sum(totals.values())), "")


def coverage(diagnosis: Diagnosis) -> str:
    total = diagnosis.total
    if not (total.unmodelled and total.gpu):
        return "All of the GPU's time has a model of its FLOPs and bytes."
    part = share(min(1, total.unmodelled / total.gpu)).capitalize()
    return (
        f"{part} of the GPU's time has no model of its FLOPs and bytes, as with custom or compiled kernels. "
        "That work is unknown, and is not counted as zero."
    )


def without_arithmetic(diagnosis: Diagnosis) -> float:
    """Returns the share of the GPU's time in operators that have a model and no FLOPs, such as copies."""
    time = sum(operator.gpu for operator in diagnosis.operators if operator.flops == 0)
    return time and time / max(time, diagnosis.total.gpu)


def unlisted(diagnosis: Diagnosis) -> float:
    """Returns the share of the GPU's time that the table of operators leaves out, if that is notable."""
    missing = diagnosis.total.gpu - sum(operator.gpu for operator in diagnosis.operators)
    return missing / diagnosis.total.gpu if missing > _NOTABLE_SHARE * diagnosis.total.gpu else 0


def origin(operator: OperatorCost) -> str:
    """Says what an operator runs within. A backward node's name already says which pass that is."""
    if operator.within and (not operator.in_backward or "Backward" in operator.within):
        return f"in {operator.within}"
    return "in backward" if operator.in_backward else ""
