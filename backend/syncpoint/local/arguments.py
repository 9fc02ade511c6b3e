"""Checks the arguments of `measure` and `compare`, by the rules for a job's benchmark."""

import functools
import inspect
import numbers
import sys
from collections.abc import Callable, Mapping

from syncpoint.contract.benchmark import BenchmarkSpec
from syncpoint.contract.parsing import validate
from syncpoint.contract.work import WORK_FIELDS
from syncpoint.measure.workloads import live
from syncpoint.measure.workloads.base import Workload

_EXAMPLE = "as in `lambda: model(x)`"


def workload_of(call: Callable[[], object], role: str) -> Workload:
    """Must be called directly by the function that the user called."""
    if not callable(call):
        raise TypeError(
            f"{role} should be a call to time, {_EXAMPLE}, but is {_kind_of(call)}. Was it called already?"
        )
    try:
        # A decorator may supply the arguments of the function that it wraps.
        inspect.signature(call, follow_wrapped=False).bind()
    except TypeError as error:
        raise TypeError(f"{role} is called with no arguments, but is {error}. Wrap it, {_EXAMPLE}.") from None
    except ValueError:
        # Most of torch's functions have no signature.
        pass
    caller = sys._getframe(2)
    return live.build(call, (caller.f_code.co_filename, caller.f_lineno))


def spec_of(call: Callable[[], object], name: str | None, **options: object) -> BenchmarkSpec:
    for field in WORK_FIELDS:
        amount = options[field]
        if isinstance(amount, numbers.Real) and not isinstance(amount, bool) and float(amount) > 0:
            options[field] = int(amount) if isinstance(amount, numbers.Integral) else float(amount)
        elif amount is not None:
            raise ValueError(f"{field}: should be a number above 0, but is {amount!r}")
    options = {field: dict(one) if isinstance(one, Mapping) else one for field, one in options.items()}
    # A spec must have code, which nothing reads here.
    return validate(
        BenchmarkSpec, {"name": name_of(call) if name is None else name, "stmt": "call()", **options}
    )


def name_of(call: Callable[[], object]) -> str:
    while isinstance(call, functools.partial):
        call = call.func
    name = getattr(call, "__name__", None)
    return name.strip("<>") if isinstance(name, str) else type(call).__name__


def _kind_of(value: object) -> str:
    return "None" if value is None else f"of the type {type(value).__name__}"
