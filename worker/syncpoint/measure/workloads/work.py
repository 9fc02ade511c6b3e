"""Works out a call's FLOPs, bytes and items from what its benchmark declares."""

import math
import re
from collections.abc import Mapping

import torch

from syncpoint.measure.workloads.base import Workload
from syncpoint.measure.workloads.models import ModelWorkload
from syncpoint.protocol.observations import Work

# Beyond this a rate could overflow, and no call does so much.
_MOST = 1e30


def evaluate(declared: Mapping[str, str], workload: Workload) -> Work:
    """An expression that fails costs only its own metrics, so it gives a reason and raises nothing."""
    work = Work()
    if workload.items and "items" not in declared:
        work = Work({"items": workload.items.number}, item_name=workload.items.name)
    if isinstance(workload, ModelWorkload) and workload.generation:
        work.amounts["sequences"] = workload.generation.sequences
    for name, expression in declared.items():
        try:
            work.amounts[name] = _evaluate(expression, workload)
        except Exception as error:
            work.errors[name] = f"{name} = {expression} failed ({type(error).__name__}: {error})."
    return work


def _evaluate(expression: str, workload: Workload) -> float:
    """After `dtype = getattr(torch, dtype)`, the name can mean either value, so both are tried."""
    variables, params = workload.variables, workload.params
    names = {"torch": torch, "math": math, **workload.module_variables, **params, **variables}
    rebound = [
        name for name in re.findall(r"\w+", expression) if name in params and names[name] is not params[name]
    ]
    amounts, errors = set[float](), list[Exception]()
    for given in ({}, params) if rebound else ({},):
        try:
            amounts.add(_amount(eval(expression, {**names, **given})))
        except Exception as error:
            errors.append(error)
    if len(amounts) > 1:
        raise ValueError(
            f"the set-up changes the parameter {rebound[0]}, and its two values give different amounts. "
            "Give the new value a name of its own"
        )
    if not amounts:
        raise errors[0]
    return amounts.pop()


def _amount(value: object) -> float:
    # float() would read a text such as "512" * 2, which is what a quoted parameter gives.
    if isinstance(value, bool) or not hasattr(value, "__float__"):
        raise TypeError(f"it gives a {type(value).__name__}, and not a number")
    amount = float(value)
    if not 0 < amount <= _MOST:
        raise ValueError(f"it gives {amount:g}, and must be above 0 and at most {_MOST:g}")
    return amount
